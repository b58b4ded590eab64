-- The write that every transition of a lease's holder starts with.
-- ARGV[2..]: session id, run, token, the position of the first entry, totals, audit entries,
-- a notice for subscribers, cost in nanodollars, the position of a compaction, a hold to lift,
-- and the number of entries. The script's own arguments follow, and then the entries.
local OWN_ARGUMENTS = 13

local function holds_lease(sid, token) return call('HGET', session_key(sid), 'token') == token end

local function day_key() return prefix .. 'spent:' .. math.floor(now / 86400000) end

-- What a holder must know to take its next step.
local function conditions(run)
  local agent, cancelled = unpack(call('HMGET', run_key(run), 'agent', 'cancel'))
  local spent = call('HGET', day_key(), 'agent:' .. agent)
  return {cancelled or '', spent or '0', call('HKEYS', prefix .. 'holds')}
end

-- The session id and run, or nothing if the lease is lost. Fires 'spent' (run, nanodollars).
local function write()
  local sid, run, token, position, totals, entries, notice, cost, base, lift, count =
    unpack(ARGV, 2, OWN_ARGUMENTS - 1)
  if not holds_lease(sid, token) then return end
  local journal = session_key(sid) .. ':journal'
  local length = call('LLEN', journal)
  if length < tonumber(position) then return end -- Redis lost writes, so start again from its state.
  if length > tonumber(position) then return sid, run end -- Only the reply was lost.
  call('HSET', run_key(run), 'totals', totals)
  for first = #ARGV - count + 1, #ARGV, 1000 do
    call('RPUSH', journal, unpack(ARGV, first, math.min(first + 999, #ARGV)))
  end
  if base ~= '' then call('HSET', session_key(sid), 'base', base) end
  if entries ~= '' then audit(entries) end
  if cost ~= '0' then
    call('HINCRBY', day_key(), 'agent:' .. call('HGET', run_key(run), 'agent'), cost)
    fire('spent', run, cost)
  end
  if lift ~= '' and call('HDEL', prefix .. 'holds', lift) == 1 then
    call('ZADD', prefix .. 'hold-timers', now, lift)
    fire('lifted', lift)
  end
  call('PUBLISH', prefix .. 'live:' .. run, notice)
  return sid, run
end
