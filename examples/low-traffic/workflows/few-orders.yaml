# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 66001
name: few-orders
type: order
rules:
  few: count < 3
forget_after: 1d
alert:
  on_empty: evaluate
  for: 2
  message: "{key} has had too few orders for 20 minutes, and {count} in the last ten"

tests:
  - name: empty windows fire the alert and keep it firing, and one slow window does not
    events: ../events.jsonl
    alerts:
      - {key: shop-1, window: 2025-03-01T10:20:00Z, resolved: 2025-03-01T10:40:00Z}
