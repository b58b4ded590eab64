-- Adds a delivery to a user's stream, once. Arguments: as named below; `most` may be empty.
local stream, most, id, body = unpack(ARGV, 2)
local sent, WEEK = prefix .. 'streamed:' .. id, 7 * 86400
if call('EXISTS', sent) == 1 then return end
if most == '' then
  call('XADD', stream, '*', 'delivery', id, 'json', body)
else
  call('XADD', stream, 'MAXLEN', most, '*', 'delivery', id, 'json', body)
end
call('SET', sent, 1, 'EX', WEEK)
