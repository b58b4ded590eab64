-- Stores a prompt as a queued run. Fires 'accepted' (run).
-- Arguments: as named below, then the run's fields and their values.
-- Returns 'accepted', 'duplicate' or 'conflict' with a run, or else 'busy' or 'full'.
local run, sid, dedupe, digest, keep, due, on_busy, err, details, indexes, check_memory =
  unpack(ARGV, 2, 12)
local key, queue = run_key(run), session_key(sid) .. ':queue'

if call('EXISTS', key) == 1 then return {'accepted', run} end
local known = dedupe ~= '' and call('GET', prefix .. 'key:' .. dedupe)
if known then
  local first, first_digest = string.match(known, '(%S+) (%S*)')
  return {first_digest == digest and 'duplicate' or 'conflict', first}
end
if check_memory ~= '' then
  local memory = call('INFO', 'memory')
  local most = tonumber(string.match(memory, '\nmaxmemory:(%d+)'))
  local used = tonumber(string.match(memory, '\nused_memory:(%d+)')) + check_memory
  if most > 0 and used > 0.9 * most then return {'full'} end
end
if on_busy == 'reject' and call('EXISTS', queue) == 1 then return {'busy'} end

local seq = call('INCR', prefix .. 'sequence')
call('HSET', key, 'sid', sid, 'seq', seq, 'created', now, unpack(ARGV, 13))
if dedupe ~= '' then call('SET', prefix .. 'key:' .. dedupe, run .. ' ' .. digest, 'PX', keep) end
for index in string.gmatch(indexes, '%S+') do call('ZADD', prefix .. index, seq, run) end
local is_later = tonumber(due) > now
set_status(run, 'queued', is_later and 'not due' or '')
audit_run(run, 'run.accepted', details)
fire('accepted', run)

if err ~= '' then
  finish(run, 'failed', nil, nil, err)
elseif is_later then
  call('ZADD', prefix .. 'due', due, run)
else
  if on_busy == 'replace' then
    local earlier = call('LRANGE', queue, 0, -1)
    for n = #earlier, 1, -1 do cancel(earlier[n], 'replaced by ' .. run) end
  end
  join_session(run)
end
return {'accepted', run}
