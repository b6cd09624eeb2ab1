world_state:
  entity_types:
    order:
      fields: {customer_id: str, item: str, status: str, total: float, paid_back: float, ordered_on: str}
    ticket:
      fields: {order_id: str, reason: str}
