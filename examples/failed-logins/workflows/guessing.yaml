# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 20001
name: password-guessing
type: login
aggregation: ip_5m
match: body.result == "fail"
params:
  trusted: [10.0.0.0/8, "2001:db8::/32"]
evaluate: on_update
rules:
  trusted: inCidr(key, params.trusted)
  many: matches > 5
  spraying: users >= 3
flow:
  all:
    - not: trusted
    - many
    - if: spraying
      then: {output: {action: '"block"'}}
      else: {output: {action: '"challenge"'}}
alert:
  severity: critical
  message: "{matches} failed logins for {users} users from {key}: {action}"

tests:
  - name: the sixth failure from outside fires, and the office never does
    events: ../events.jsonl
    alerts:
      - key: 203.0.113.66
        message: "6 failed logins for 4 users from 203.0.113.66: block"
        outputs: {action: block}
        state: resolved
