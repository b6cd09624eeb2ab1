world:
  c1: {_entity_type: customer, address: premium@example.com, plan: premium}
evals:
  - {name: filed once, tool_called: file_ticket, times: 1}

scenarios:
  - id: premium-invoice
    inputs: {sender: premium@example.com, mail: My invoice shows the wrong address.}
    evals:
      - {name: sorted, output: {queue: billing, priority: high}}
      - {name: filed so, world: {t1: {queue: billing, priority: high}}}

  - id: outage
    inputs: {sender: stranger@example.com, mail: Our dashboard is down and nobody can work.}
    evals:
      - {name: sorted, output: {queue: technical, priority: high}}

  - id: customer-database-down
    inputs: {sender: premium@example.com, mail: Could you resend my last invoice?}
    inject:
      - {tool: find_customer, error: connection refused}
    evals:
      - {name: sorted, output: {queue: billing, priority: normal}}
