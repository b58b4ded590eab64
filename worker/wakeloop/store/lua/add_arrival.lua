-- Records an arrival, and drops the oldest of its shelf that are past the shelf's bounds.
local id, trigger, shelf, most, most_bytes, count, outcome, reason, runs, about, body, in_run =
  unpack(ARGV, 2)
local key, family = prefix .. 'arrival:' .. id, prefix .. 'arrivals:' .. trigger
if call('HEXISTS', key, 'about') == 1 then return end

call('HSET', key, 'about', about, 'at', now, 'seq', call('INCR', prefix .. 'sequence'),
  'body', body, 'size', #body, 'in_run', in_run, 'outcome', outcome, 'reason', reason, 'runs', runs)
if call('HINCRBY', family .. ':counts', outcome, count) == tonumber(count) then
  call('SADD', prefix .. 'arrivals', trigger)
end
local length = call('LPUSH', family .. ':' .. shelf, id)
local bytes = call('HINCRBY', family .. ':bytes', shelf, #body)
while length > 1 and (length > tonumber(most) or bytes > tonumber(most_bytes)) do
  local oldest = prefix .. 'arrival:' .. call('RPOP', family .. ':' .. shelf)
  length = length - 1
  bytes = call('HINCRBY', family .. ':bytes', shelf, 0 - (call('HGET', oldest, 'size') or 0))
  call('DEL', oldest)
end
