# yaml-language-server: $schema=../../schemas/weir.schema.json
values:
  ad_click: body.cost
time:
  out_of_order: 10s
  allowed_lateness: 2m
aggregations:
  - name: spend_5m
    size: 5m
    slide: 1m
    key: [principal, body.campaign]
