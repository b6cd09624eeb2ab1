world_state:
  owner: agent
  entity_types:
    task:
      fields: {number: int, title: str, done: bool}
tools:
  add_task: {mode: real}
  finish_task: {mode: real}
