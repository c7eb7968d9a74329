# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 64001
name: high-use
type: meter
rules:
  high: used > 10
alert:
  message: "{key} used {used} kWh in an hour"

tests:
  - name: the rise across the hour counts, and a reset is no high use
    events: ../events.jsonl
    alerts:
      - {key: meter-1, window: 2025-03-01T02:00:00Z, message: meter-1 used 14 kWh in an hour}
