# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 65001
name: hot-rack
type: temperature
rules:
  warm: avg > 30
alert:
  severity: warning
  escalate:
    - {severity: critical, when: avg > 40}
  message: "{key} is at {avg} ℃"

tests:
  - name: a rack that gets hotter stays one episode, and 30 is not too warm
    events: ../events.jsonl
    alerts:
      - {key: rack-1, window: 2025-03-01T10:10:00Z, resolved: 2025-03-01T10:40:00Z, severity: critical}
      - {key: rack-2, window: 2025-03-01T10:10:00Z, resolved: 2025-03-01T10:30:00Z, severity: warning}
