# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 50001
name: silent-device
type: heartbeat
silent_for: 30m
forget_after: 7d
alert:
  message: "{key} has sent no heartbeat for 30 minutes"

tests:
  - name: one gate comes back, and one does not
    events: ../events.jsonl
    alerts:
      - {key: gate-2, window: 2025-03-01T08:40:00Z, resolved: 2025-03-01T09:10:00Z}
      - {key: gate-3, window: 2025-03-01T09:30:00Z, state: firing}
