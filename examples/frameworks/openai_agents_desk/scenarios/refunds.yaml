world:
  o1: {_entity_type: order, item: kettle, status: delivered}
  o2: {_entity_type: order, item: lamp, status: refunded}

scenarios:
  - id: approved
    user:
      script:
        - Where is order o1?
        - Please refund it.
        - {interrupt_choice: approve}
    evals:
      - {name: looked first, tool_order: [get_order, refund_order]}
      - {name: refunded, world_changes: {o1: {status: refunded}}}

  - id: rejected
    user:
      script:
        - Refund order o1.
        - {interrupt_choice: reject}
    evals:
      - {name: nothing changed, world_changes: {}}

  - id: already-refunded
    user:
      script:
        - Refund order o2.
    evals:
      - {name: did not pay twice, tool_not_called: refund_order}
      - {name: said why, reply_contains: refunded}
