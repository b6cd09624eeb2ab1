world_state:
  entity_types:
    charge:
      fields: {amount: int, status: str}
    entry:
      fields: {charge_id: str, amount: int}
tools:
  get_charge:
    code: {python: acme_pay.charges.retrieve}
  refund:
    code: {python: acme_pay.refunds.create}
  ledger:
    code: {command: ledger}
