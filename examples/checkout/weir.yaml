# yaml-language-server: $schema=../../schemas/weir.schema.json
values:
  card_payment: body.amount
aggregations:
  - name: card_1m
    size: 1m
    key: [body.card]
