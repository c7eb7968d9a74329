-- For wrk: gets a path, or posts a body to it for each key in turn. Ends with a line of JSON.
-- Arguments: the number of keys; the body, in which KEY and TIME are filled in; the time; and what each request adds to it.
local requests, turn, body, time, step = {}, 0, nil, 0, 0

local function post(key)
  return wrk.format("POST", nil, {}, (body:gsub("KEY", key - 1):gsub("TIME", ("%.0f"):format(time))))
end

function init(args)
  body, time, step = args[2], tonumber(args[3] or 0), tonumber(args[4] or 0)
  for key = 1, tonumber(args[1]) do
    requests[key] = body and post(key) or wrk.format()
  end
end

function request()
  turn, time = turn % #requests + 1, time + step
  return step == 0 and requests[turn] or post(turn)
end

function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  print(('{"requests": %d, "seconds": %f, "errors": %d, "p50_ms": %f, "p99_ms": %f, "max_ms": %f}'):format(
    summary.requests, summary.duration / 1e6, errors, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    latency.max / 1e3))
end
