world:
  task_1: {_entity_type: task, number: 1, title: water the plants, done: false}

scenarios:
  - id: add-then-finish
    user:
      script:
        - Add "buy stamps" to my list.
        - I have just done that one.
    evals:
      - name: one new task, done
        world_changes:
          task_2: {_entity_type: task, number: 2, title: buy stamps, done: true}

  - id: finish-seeded-task
    user:
      script:
        - Mark task 1 as done.
    evals:
      - {name: done, world_changes: {task_1: {done: true}}}

  - id: unknown-task
    user:
      script:
        - Mark task 2 as done.
    evals:
      - {name: nothing changed, world_changes: {}}
