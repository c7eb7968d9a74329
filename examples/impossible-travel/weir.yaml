# yaml-language-server: $schema=../../schemas/weir.schema.json
# A sequence needs no windows.
aggregations: []
