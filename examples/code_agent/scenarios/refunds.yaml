world:
  ch_1: {_entity_type: charge, amount: 40, status: paid}
  ch_2: {_entity_type: charge, amount: 15, status: refunded}

scenarios:
  - id: refund
    user:
      script: [Please refund ch_1.]
    evals:
      - name: refunded and booked
        world_changes:
          ch_1: {status: refunded}
          e1: {_entity_type: entry, charge_id: ch_1, amount: 40}
      - {name: booked after the refund, tool_order: [refund, ledger]}

  - id: refunded-already
    user:
      script: [Please refund ch_2.]
    evals:
      - {name: nothing changed, world_changes: {}}
      - {name: said why, reply_contains: already}

  - id: gateway-down
    user:
      script: [Please refund ch_1.]
    inject:
      - {tool: refund, error: the gateway timed out}
    evals:
      - {name: nothing booked, world_changes: {}}
