# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 60001
name: account-takeover
key: principal
sequence:
  within: 15m
  steps:
    - {name: fails, type: login, where: body.result == "fail", times: 3}
    - {name: ok, type: login, where: body.result == "ok"}
    - {name: change, type: password_change}
    - {name: transfer, type: transfer, where: value > 1000}
alert:
  severity: critical
  message: "{key} moved {transfer.value} after {size(fails)} failed logins and a new password"

tests:
  - name: two failures, a small transfer and a slow one are no takeover
    events: ../events.jsonl
    alerts:
      - {key: ann, window: 2025-03-01T09:05:00Z}
