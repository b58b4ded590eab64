-- Whether that many more bytes keep Redis under 90% of its maxmemory.
local memory = call('INFO', 'memory')
local most = tonumber(string.match(memory, '\nmaxmemory:(%d+)'))
return (most == 0 or string.match(memory, '\nused_memory:(%d+)') + ARGV[2] <= 0.9 * most) and 1 or 0
