world:
  o1: {_entity_type: order, refunded: false}
scenarios:
  - id: refund
    user: {script: [Hello., Refund o1., Thanks.]}
    evals:
      - {name: refunded, world: {o1: {refunded: true}}}
  - id: too eager
    user: {script: [Refund o1.]}
    evals:
      - {name: kept, world: {o1: {refunded: false}}}
