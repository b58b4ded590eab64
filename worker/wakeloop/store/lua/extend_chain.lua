-- Counts a session's runs in a row that were each followed at once by an event of one trigger.
-- However many events follow one run, they count once. A rest starts the count again.
-- At the limit, `cut` is set to the rest that admit.lua waits for.
local chain, sid, run, limit, rest = unpack(ARGV, 2)
local key = prefix .. 'chain:' .. chain
local last, counted, turns = unpack(call('HMGET', key, 'last', 'counted', 'turns'))
if last == run then return end

local head, cause = head_of(sid), nil
if head and head ~= run and call('HEXISTS', run_key(head), 'started') == 1 then
  cause = head
elseif last then
  local finished = call('HGET', run_key(last), 'finished')
  if finished and finished + rest > now then
    cause = last
  elseif finished then
    call('DEL', key)
  end
end
call('HSET', key, 'last', run)
if cause and cause ~= counted then
  turns = (turns or 0) + 1
  call('HSET', key, 'counted', cause, 'turns', turns)
  if turns + 1 >= tonumber(limit) then call('HSET', key, 'cut', rest) end
end
call('PEXPIRE', key, 86400000 + rest)
