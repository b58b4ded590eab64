-- The runs that are in every one of some indexes, newest first.
-- Arguments: an upper bound on their sequence numbers, a count, then the indexes.
-- Returns the runs, and the bound for the next page if there may be one.
local bound, most = ARGV[2], tonumber(ARGV[3])
local indexes = {}
for n = 4, #ARGV do indexes[n - 3] = prefix .. ARGV[n] end
table.sort(indexes, function(a, b) return call('ZCARD', a) < call('ZCARD', b) end)

local function is_in_all(run)
  for n = 2, #indexes do
    if not call('ZSCORE', indexes[n], run) then return false end
  end
  return true
end

local runs = {}
for _ = 1, 50 do -- Redis serves nobody else meanwhile, so a sparse search gives a short page.
  local found = call('ZREVRANGEBYSCORE', indexes[1], bound, '-inf', 'WITHSCORES', 'LIMIT', 0, 200)
  for n = 1, #found, 2 do
    if is_in_all(found[n]) then
      if #runs == most then return {runs, bound} end
      table.insert(runs, found[n])
    end
    bound = '(' .. found[n + 1]
  end
  if #found < 400 then return {runs} end
end
return {runs, bound}
