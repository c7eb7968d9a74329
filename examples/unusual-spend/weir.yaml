# yaml-language-server: $schema=../../schemas/weir.schema.json
values:
  purchase: body.amount
aggregations:
  - name: 1d
    size: 1d
  - name: device_1d
    size: 1d
    key: [principal, body.device]
