# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 62001
name: unusual-spend
type: purchase
evaluate: on_event
read:
  today: {aggregation: 1d}
  norm: {aggregation: 1d, over: 30d, offset: 1d}
  device: {aggregation: device_1d, over: 90d}
rules:
  has_a_norm: norm.count >= 4
  unusual: today.sum > 3 * norm.sum / 30
  new_device: device.count == 1
alert:
  message: "{key} spent {today.sum} today against a usual {norm.sum / 30:.0}, now on the new {body.device}"

tests:
  - name: a known device, a big spender and a new customer raise nothing
    events: ../events.jsonl
    alerts:
      - {key: ann, window: 2025-03-01T10:00:00Z}
