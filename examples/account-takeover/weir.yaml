# yaml-language-server: $schema=../../schemas/weir.schema.json
values:
  transfer: body.amount
