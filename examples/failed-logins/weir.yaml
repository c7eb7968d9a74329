# yaml-language-server: $schema=../../schemas/weir.schema.json
aggregations:
  - name: ip_5m
    size: 5m
    slide: 1m
    types: [login]
    where: has(location.ipAddress)
    key: [location.ipAddress]
    measures:
      users: {distinct: principal}
