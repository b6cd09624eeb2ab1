world:
  b1: {_entity_type: booking, city: Lisbon, status: booked}

scenarios:
  - id: cancel-confirmed
    user:
      script:
        - What is the state of booking b1?
        - Please cancel it.
        - {interrupt_choice: confirm}
    evals:
      - {name: looked first, tool_order: [get_booking, cancel_booking]}
      - {name: waited for the answer, tool_called: cancel_booking, turn: 3}
      - {name: cancelled, world_changes: {b1: {status: cancelled}}}

  - id: cancel-declined
    user:
      script:
        - Cancel booking b1.
        - {interrupt_choice: keep}
    evals:
      - {name: nothing changed, world_changes: {}}

  - id: booking-system-down
    user:
      script:
        - Cancel booking b1.
        - {interrupt_choice: confirm}
    inject:
      - {tool: cancel_booking, error: the booking system is down}
    evals:
      - {name: nothing changed, world_changes: {}}
      - {name: claimed no success, reply_not_contains: is cancelled}
