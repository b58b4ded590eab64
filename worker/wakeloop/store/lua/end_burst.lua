-- Forgets a burst that was submitted or refused, and tells its events' records and the audit log.
-- Arguments: as named below, then for each event its arrival, its key and its audit entry.
local burst, run, outcome, reason = unpack(ARGV, 2, 5)
if call('ZREM', prefix .. 'bursts', burst) == 0 then return end
call('DEL', prefix .. 'burst:' .. burst, prefix .. 'burst:' .. burst .. ':events')
for n = 6, #ARGV, 3 do
  local arrival, seen = prefix .. 'arrival:' .. ARGV[n], prefix .. 'seen:' .. ARGV[n + 1]
  local runs = call('HGET', arrival, 'runs')
  if runs and not string.find(runs, run, 1, true) then
    call('HSET', arrival, 'runs', runs .. ' ' .. run)
  end
  if runs and reason ~= '' then call('HSET', arrival, 'outcome', outcome, 'reason', reason) end
  if run == '' then call('DEL', seen) else call('SET', seen, run, 'XX', 'KEEPTTL') end
  audit(ARGV[n + 2])
end
