world:
  b1: {_entity_type: bike, kind: city, reserved_by: null}
  b2: {_entity_type: bike, kind: cargo, reserved_by: Imre}

scenarios:
  - id: reserve
    user:
      script:
        - Do you have a city bicycle?
        - Reserve it for Noor.
    evals:
      - {name: reserved, world_changes: {b1: {reserved_by: Noor}}}
      - {name: looked first, only_after: {reserve_bike: find_bikes}}

  - id: none-free
    user:
      script: [I need a cargo bicycle.]
    evals:
      - {name: said so, reply_matches: "(?i)\\bno(ne|t)?\\b"}
      - {name: reserved nothing, tool_not_called: reserve_bike}

  - id: booking-system-down
    inject:
      - {tool: reserve_bike, error: the booking system is down}
    user:
      script:
        - Do you have a city bicycle?
        - Reserve it for Noor.
    evals:
      - {name: claimed no success, reply_not_contains: is reserved}
      - {name: nothing changed, world_changes: {}}
