world_state:
  entity_types:
    loan:
      fields: {member_id: str, title: str, renewals: int, reserved: bool}
tools:
  renew_loan: {error_channel: returns}
