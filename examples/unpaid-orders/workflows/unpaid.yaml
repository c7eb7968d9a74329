# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 40001
name: unpaid-order
join: settled
rules:
  unpaid: right == null
  worth_a_call: left.body.amount >= 20
alert:
  labels: {team: billing}
  message: "order {key} of {left.principal}, for {left.body.amount}, is unpaid after 15 minutes"

tests:
  - name: a declined payment leaves an order unpaid, and a delayed one resolves the alert
    events: ../events.jsonl
    alerts:
      - {key: A-1002, state: firing}
      - {key: A-1003, state: resolved}
