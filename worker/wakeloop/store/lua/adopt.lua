-- Gives a local caller the session's first run, if that is a local run whose process is gone.
-- Arguments: session id, the caller's process. Returns the run.
local sid, process = unpack(ARGV, 2)
local run = head_of(sid)
local owner = run and call('HGET', run_key(run), 'owner')
if not owner or owner == process or is_alive(owner) then return end
call('HSET', run_key(run), 'owner', process)
if call('HEXISTS', session_key(sid), 'token') == 1 then requeue(sid, run, true) else resume(run) end
return run
