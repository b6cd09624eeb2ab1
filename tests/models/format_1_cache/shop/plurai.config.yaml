tools:
  refund:
    mode: model
    descriptor:
      description: Refunds an order.
      writes_to: [order.status]
      business_rules: [Only a shipped order can be refunded.]
      post_conditions: [The order's status is refunded.]
