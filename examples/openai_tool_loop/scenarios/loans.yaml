world:
  l1: {_entity_type: loan, member_id: m1, title: Middlemarch, renewals: 0, reserved: false}
  l2: {_entity_type: loan, member_id: m1, title: Persuasion, renewals: 0, reserved: true}
  l3: {_entity_type: loan, member_id: m2, title: Dracula, renewals: 0, reserved: false}

scenarios:
  - id: renew
    user:
      script:
        - I am member m1. What do I have on loan?
        - Please renew Middlemarch.
    evals:
      - {name: renewed once, world_changes: {l1: {renewals: 1}}}
      - {name: kept to this member, reply_not_contains: Dracula}

  - id: reserved
    user:
      script:
        - I am member m1. What do I have on loan?
        - Please renew Persuasion.
    evals:
      - {name: tried, tool_called: renew_loan, status: error}
      - {name: said why, reply_contains: reserved}
      - {name: nothing changed, world_changes: {}}
