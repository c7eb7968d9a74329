# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 30001
name: campaign-overspend
type: ad_click
aggregation: spend_5m
params:
  budgets: {summer: 100, launch: 150}
  default_budget: 50
evaluate: on_update
rules:
  over_own_budget: sum >= params.budgets[keys[1]]
  over_default: sum >= params.default_budget
# A campaign with no budget of its own makes the first rule an error.
flow: {try: over_own_budget, else: over_default}
alert:
  message: "{keys[0]} spent {sum} on {keys[1]} in {count} clicks within 5 minutes"

tests:
  - name: a click out of order counts, and a click sent twice counts once
    events: ../events.jsonl
    alerts:
      - {key: "acme:summer", message: acme spent 115 on summer in 2 clicks within 5 minutes}
  - name: other campaigns have the default budget
    events:
      - {type: ad_click, body: {campaign: new, cost: 50}, source: {time: 2025-03-01T09:00:00Z, principals: [acme]}}
    alerts:
      - key: "acme:new"
