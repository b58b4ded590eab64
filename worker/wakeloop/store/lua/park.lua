-- Adds to the journal and sets the run waiting, until its timer, a signal, or its turn in a hold.
-- Own arguments: as named below. With a hold and no reason, it joins a hold that another began.
-- Fires 'held' (hold, reason, run) when a hold begins.
local sid, run = write()
if not sid then return {} end
local reason, wait, hold, probed, signals_seen = unpack(ARGV, OWN_ARGUMENTS, OWN_ARGUMENTS + 4)
local key = run_key(run)

if hold ~= '' and reason ~= '' then
  local is_new = call('HSET', prefix .. 'holds', hold, reason) == 1
  call(probed == '1' and 'SADD' or 'SREM', prefix .. 'probed', hold)
  if is_new or call('HGET', key, 'probing') == hold then
    call('ZADD', prefix .. 'hold-timers', now + wait, hold)
  elseif probed ~= '1' then
    call('ZADD', prefix .. 'hold-timers', 'GT', now + wait, hold)
  end
  if is_new then fire('held', hold, reason, run) end
elseif hold ~= '' then
  reason = call('HGET', prefix .. 'holds', hold)
end
call('HDEL', key, 'probing')
if not let_go(sid, run, 'waiting', reason) then return {'done'} end
leave_gate(run)

if not reason or (call('HGET', key, 'signals') or '0') ~= signals_seen then
  wake(sid, URGENT)
elseif hold == '' then
  call('ZADD', prefix .. 'timers', now + wait, run)
else
  call('HSET', key, 'hold', hold)
  call('ZADD', prefix .. 'held:' .. hold, call('INCR', prefix .. 'sequence'), run)
end
return {'done'}
