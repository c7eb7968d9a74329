-- For wrk: asks `decide` about each of args[1] keys in turn, or gets any other path. Ends with a line of JSON.
local requests, turn = {}, 0

function init(args)
  for key = 1, tonumber(args[1]) do
    requests[key] = wrk.path:find("decide") and wrk.format("POST", nil, {}, ('{"key": "%d"}'):format(key - 1))
      or wrk.format()
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  print(('{"requests": %d, "seconds": %f, "errors": %d, "p50_ms": %f, "p99_ms": %f, "max_ms": %f}'):format(
    summary.requests, summary.duration / 1e6, errors, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    latency.max / 1e3))
end
