-- Forgets a schedule that was made at run time. Replicas notice when it is next due.
-- Arguments: id, audit entry.
local id, entry = unpack(ARGV, 2)
if call('ZREM', prefix .. 'schedules', id) == 0 then return end
call('DEL', schedule_key(id), schedule_key(id) .. ':open', schedule_key(id) .. ':turn')
local trigger = 'schedule:' .. id
local family = prefix .. 'arrivals:' .. trigger
for _, shelf in ipairs(call('HKEYS', family .. ':bytes')) do
  for _, arrival in ipairs(call('LRANGE', family .. ':' .. shelf, 0, -1)) do
    call('DEL', prefix .. 'arrival:' .. arrival)
  end
  call('DEL', family .. ':' .. shelf)
end
call('DEL', family .. ':bytes', family .. ':counts')
call('SREM', prefix .. 'arrivals', trigger)
call('SREM', prefix .. 'failing', trigger)
audit(entry)
