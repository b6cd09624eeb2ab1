world_state:
  entity_types:
    flight: {}
    reservation: {}
    user: {}
