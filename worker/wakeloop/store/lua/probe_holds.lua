-- Tests every hold now, rather than at its time.
for _, hold in ipairs(call('SMEMBERS', prefix .. 'probed')) do
  call('ZADD', prefix .. 'hold-timers', 'XX', now, hold)
end
