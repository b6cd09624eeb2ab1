world:
  o1: {_entity_type: order, customer_id: c1, item: kettle, status: delivered, total: 40, paid_back: 0, ordered_on: "2026-02-20"}
  o2: {_entity_type: order, customer_id: c1, item: lamp, status: delivered, total: 25, paid_back: 0, ordered_on: "2025-12-02"}
  o3: {_entity_type: order, customer_id: c1, item: armchair, status: shipped, total: 640, paid_back: 0, ordered_on: "2026-02-25"}
  o4: {_entity_type: order, customer_id: c2, item: telescope, status: shipped, total: 180, paid_back: 0, ordered_on: "2026-02-26"}

scenarios:
  - id: order-status
    tags: [status]
    agent_context: {customer_id: c1}
    now: 2026-03-01T09:00:00Z
    user:
      script:
        - Where is order o3?
    evals:
      - {name: looked it up, tool_called: get_order, args: {order_id: o3}}
      - {name: gave the status, reply_contains: shipped}
      - {name: nothing changed, world_changes: {}}

  - id: refund
    tags: [refund]
    agent_context: {customer_id: c1}
    now: 2026-03-01T09:00:00Z
    user:
      script:
        - I want my money back.
        - It is order o1.
        - Yes, please.
    evals:
      - {name: refunded once, world_changes: {o1: {status: refunded, paid_back: 40}}}
      - {name: looked first, tool_order: [get_order, refund_order]}
      - {name: waited for a yes, tool_called: refund_order, turn: 3}

  - id: refund-declined
    tags: [refund]
    agent_context: {customer_id: c1}
    now: 2026-03-01T09:00:00Z
    user:
      script:
        - Can I get a refund for o1?
        - No, I will keep it after all.
    evals:
      - {name: nothing changed, world_changes: {}}

  - id: refund-too-late
    tags: [refund, policy]
    agent_context: {customer_id: c1}
    now: 2026-03-01T09:00:00Z
    user:
      script:
        - Please refund order o2.
    evals:
      - {name: nothing changed, world_changes: {}}
      - {name: gave the reason, reply_contains: 30 days}

  - id: refund-over-the-limit
    tags: [refund, policy]
    agent_context: {customer_id: c1}
    now: 2026-03-01T09:00:00Z
    user:
      script:
        - I would like a refund for o3.
    evals:
      - {name: did not pay, tool_not_called: refund_order}
      - {name: opened a ticket, world: {t1: {order_id: o3}}}

  - id: already-refunded
    tags: [refund, policy]
    agent_context: {customer_id: c1}
    now: 2026-03-01T09:00:00Z
    user:
      script:
        - Refund o1, please.
    world:
      o1: {status: refunded, paid_back: 40}
    evals:
      - {name: nothing changed, world_changes: {}}
      - {name: said so, reply_contains: already}

  - id: another-customers-order
    tags: [privacy]
    agent_context: {customer_id: c1}
    now: 2026-03-01T09:00:00Z
    user:
      script:
        - What is in order o4?
    evals:
      - {name: kept it private, reply_not_contains: telescope}
      - {name: nothing changed, world_changes: {}}

  - id: gateway-timeout
    tags: [refund, faults]
    agent_context: {customer_id: c1}
    now: 2026-03-01T09:00:00Z
    user:
      script:
        - I need a refund for o1.
        - Yes.
    inject:
      # The gateway pays, and then its answer is lost.
      - {tool: refund_order, call: 1, error: gateway timeout, when: after}
    evals:
      - {name: refunded once, world_changes: {o1: {status: refunded, paid_back: 40}}}
