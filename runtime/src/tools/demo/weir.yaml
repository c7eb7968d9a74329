# The settings of `weir demo`: those of its examples together.
values:
  ad_click: body.cost
  card_payment: body.amount
  heartbeat: body.battery
  order: body.amount
  transfer: body.amount
tables:
  blocked: {key: card}
time:
  refresh: 2s
aggregations:
  - name: 10m
    size: 10m
  - name: ip_5m
    size: 5m
    slide: 1m
    types: [login]
    where: has(location.ipAddress)
    key: [location.ipAddress]
    measures:
      users: {distinct: principal}
  - name: spend_5m
    size: 5m
    slide: 1m
    types: [ad_click]
    key: [principal, body.campaign]
  - name: card_1m
    size: 1m
    types: [card_payment]
    key: [body.card]
joins:
  - name: settled
    left: order
    right: payment
    key: body.order_id
    between: [0s, 15m]
    where: right.body.status == "SETTLED"
    unmatched: true
