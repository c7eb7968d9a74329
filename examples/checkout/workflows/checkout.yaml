# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 61001
name: checkout
type: card_payment
evaluate: on_event
key: body.card
read:
  card: {aggregation: card_1m, over: 10m}
rules:
  fast: card.count >= 5
  large: card.sum > args.?limit.orValue(1000)
flow:
  if: {any: [fast, large]}
  then: {output: {payments: card.count, spent: card.sum}}
alert:
  message: "{key} made {payments} payments for {spent} in ten minutes"

tests:
  - name: the fifth payment in ten minutes is refused, and old payments do not count
    events: ../events.jsonl
    alerts:
      - {key: card-2, window: 2025-03-01T12:03:00Z}
    decisions:
      - event: {type: card_payment, body: {card: card-3, amount: 40}, source: {time: 2025-03-01T12:04:00Z, principals: [chen]}}
        result: true
        outputs: {payments: 5, spent: 200}
      - event: {type: card_payment, body: {card: card-1, amount: 20}, source: {time: 2025-03-01T12:04:00Z, principals: [ann]}}
        result: false
      - event: {type: card_payment, body: {card: card-4, amount: 700}, source: {time: 2025-03-01T12:04:00Z, principals: [dora]}}
        result: false
      - event: {type: card_payment, body: {card: card-4, amount: 700}, source: {time: 2025-03-01T12:04:00Z, principals: [dora]}}
        args: {limit: 500}
        result: true
