# yaml-language-server: $schema=../../schemas/weir.schema.json
time:
  # In a live run, let time pass even when no shop sends anything.
  idle_advance: always
