-- Renews the vote of a granted claim. An expired vote stays expired.
--
-- ARGV[2]  the claim's field
-- ARGV[3]  the attempt
-- ARGV[4]  the TTL
-- ARGV[5]  its sequence number
-- ARGV[6]  for how long after starting the server must abstain
--
-- Returns 1, or 0 if it has no vote.

redis.call('HDEL', KEYS[1], '') -- having begun to write, a script may go on at maxmemory

-- include abstain.lua
-- include votes.lua

if evicted[ARGV[5]] then return 0 end
local v = votes[ARGV[2]]
if not v or v.attempt ~= ARGV[3] + 0 then
  abstain(ARGV[6])
  return 0
end
v.seq = ARGV[5] + 0
put(ARGV[2], v, ARGV[4] + 0)
return 1
