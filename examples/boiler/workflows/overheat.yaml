# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 10001
name: boiler-overheat
type: iot_temp_warn
params: {limit: 80}
match: value > params.limit
rules:
  hot: matches >= 3
  rising: size(history) > 0 && avg > history[0].avg + 5
  unstable: variance > 25 && max > params.limit
flow:
  all: [hot, {any: [rising, unstable]}]
alert:
  severity: critical
  labels: {team: boilers}
  message: "{key} averaged {avg:.1} over {count} readings, and reached {max}"
  until: avg < 70
  cooldown: 30m

tests:
  - name: one episode, which lasts until the boiler has cooled
    events: ../events.jsonl
    alerts:
      - {key: boiler-1, window: 2025-03-01T10:20:00Z, resolved: 2025-03-01T10:50:00Z}
  - name: a single spike is no overheating
    events:
      - {type: iot_temp_warn, body: 68, source: {time: 2025-03-01T10:01:00Z, principals: [b]}}
      - {type: iot_temp_warn, body: 99, source: {time: 2025-03-01T10:02:00Z, principals: [b]}}
    alerts: []
