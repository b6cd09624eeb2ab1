# yaml-language-server: $schema=../schemas/scenario-set.json

# What each mock answers until you write it. Then put your own entities here, such as
#   o1: {_entity_type: order, status: shipped}
# or delete this file once you have scenarios of your own.
world:
  placeholder:get_order:
    _entity_type: placeholder
    result: the result of get_order
  placeholder:refund:
    _entity_type: placeholder
    result: the result of refund
  placeholder:weather:
    _entity_type: placeholder
    result: the result of weather

scenarios:
  - id: first
    # agent_context can also set these in the graph's state: customer_id
    user:
      script:
        - Hello, what can you do for me?
    evals:
      # Replace this with what matters: tool_called, world_changes, reply_contains and so on.
      - {name: replied, reply_matches: '\S'}
