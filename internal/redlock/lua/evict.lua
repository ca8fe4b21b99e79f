-- Takes back the vote of any session's claim, and leaves a mark even where there
-- is none: the claim may have a vote on a server that the eviction misses, and
-- must not make up a majority with this one.
--
-- ARGV[2]  its sequence number
-- ARGV[3]  for how long, at least, to keep the mark
-- ARGV[4]  for how long after starting the server must abstain
--
-- Returns 1, or 0 if there was no vote.

-- include abstain.lua
-- include votes.lua

local found, expiry = 0, now + ARGV[3]
for name, v in pairs(votes) do
  if format('%.0f', v.seq) == ARGV[2] then
    remove(name)
    found, expiry = 1, math.max(expiry, v.expiry)
  end
end
if expiry > (evicted[ARGV[2]] or 0) then redis.call('HSET', key, 'e:' .. ARGV[2], format('%.0f', expiry)) end
remember(0, expiry - now)
if found == 0 then abstain(ARGV[4]) end
return found
