# yaml-language-server: $schema=../../../schemas/workflow.schema.json
id: 63001
name: impossible-travel
sequence:
  within: 24h
  steps:
    - {name: before, type: login, where: body.result == "ok"}
    - name: after
      type: login
      where: >
        body.result == "ok" && cel.bind(km, distance(before.location, location),
          km > 500 && km > 1000 * (time - before.time) / 3600000)
alert:
  message: >-
    {key} logged in from {before.location.city}, and {(after.time - before.time) / 60000:.0} minutes later
    from {after.location.city}, {distance(before.location, after.location):.0} km away

tests:
  - name: a real flight, a nearby town and a failed login raise nothing
    events: ../events.jsonl
    alerts:
      - {key: ann, window: 2025-03-01T09:30:00Z}
