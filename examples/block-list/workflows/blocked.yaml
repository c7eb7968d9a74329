# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 70001
name: blocked-card
type: card_payment
evaluate: on_event
key: body.card
read:
  day: {aggregation: card_1m, over: 24h}
rules:
  blocked: body.card in tables.blocked
alert:
  severity: critical
  message: "{key} is blocked as {tables.blocked[key].reason}, and was tried for {day.sum} in 24 hours"

tests:
  - name: two tries are one episode, and neither a like number nor the same user's other card is blocked
    events: ../events.jsonl
    alerts:
      - {key: card-4004, window: 2025-03-01T14:01:00Z, state: resolved}
  - name: another list blocks another card
    events: ../events.jsonl
    tables:
      blocked: [{card: card-1001, reason: lost}]
    alerts:
      - {key: card-1001, message: "card-1001 is blocked as lost, and was tried for 35 in 24 hours"}
