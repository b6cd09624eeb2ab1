world_state:
  entity_types:
    booking:
      fields: {city: str, status: str}
