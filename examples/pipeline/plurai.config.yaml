shape: pipeline
world_state:
  entity_types:
    customer:
      fields: {address: str, plan: str}
    ticket:
      fields: {queue: str, priority: str}
