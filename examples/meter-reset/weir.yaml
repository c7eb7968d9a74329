# yaml-language-server: $schema=../../schemas/weir.schema.json
values:
  meter: body.kwh
aggregations:
  - name: 1h
    size: 1h
    measures:
      used: {increase: value}
