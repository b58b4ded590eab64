-- Follows a chain of runs across sessions. A run's `cause` is the delivery, or the run, that its
-- event named. Its `trail` holds, for each trigger of the runs that led to it, the first such run.
local function trail_after(cause)
  local run = call('HGET', delivery_key(cause), 'run') or cause
  local trail, origin = unpack(call('HMGET', run_key(run), 'trail', 'origin'))
  local firsts = cjson.decode(trail or '{}')
  if origin then firsts[origin] = firsts[origin] or run end
  return firsts
end

-- Counts all that comes back to a trigger from one of its runs: a limit on depth would let a
-- chain that forks grow beyond measure. Past the limit, gives a verdict for submit.lua.
local function cut_loop(fields)
  local origin, limit = fields.origin, fields.loop_limit
  local first = trail_after(fields.cause)[origin]
  if not first then return end
  local key = prefix .. 'chain:' .. first
  local laps = call('INCR', key)
  call('EXPIRE', key, 7 * 86400)
  if laps < tonumber(limit) then return end
  local words = origin .. ' has made ' .. limit .. ' runs in a chain that began with run ' .. first
    .. ', each from the output of an earlier one, so the agent may be answering itself. Further'
    .. " events of that chain are refused, and can be replayed. Filter the agent's own events out"
    .. ' with `when`, or raise `loop_limit`.'
  alert('loop:' .. origin, words, 3600000)
  return 'looping ' .. words
end

on('accepted', function(run, fields)
  local cause = fields.cause or fields.wake and head_of(fields.sid)
  if cause then call('HSET', run_key(run), 'trail', cjson.encode(trail_after(cause))) end
end)
