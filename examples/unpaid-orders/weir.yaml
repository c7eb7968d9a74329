# yaml-language-server: $schema=../../schemas/weir.schema.json
values:
  order: body.amount
joins:
  - name: settled
    left: order
    right: payment
    key: body.order_id
    between: [0s, 15m]
    where: right.body.status == "SETTLED"
    unmatched: true
