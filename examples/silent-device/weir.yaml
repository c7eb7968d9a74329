# yaml-language-server: $schema=../../schemas/weir.schema.json
values:
  heartbeat: body.battery
time:
  # In a live run, let time pass even when every device is silent.
  idle_advance: always
