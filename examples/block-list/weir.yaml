# yaml-language-server: $schema=../../schemas/weir.schema.json
values:
  card_payment: body.amount
tables:
  blocked: {key: card, file: blocked.csv}
aggregations:
  - name: card_1m
    size: 1m
    types: [card_payment]
    key: [body.card]
