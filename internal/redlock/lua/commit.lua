-- Writes a claim's sequence number back, if it still has the vote and the number
-- is greater than all before it. Any two majorities share a server, so numbers
-- that a majority accepts are unique, and rise.
--
-- ARGV[2]  the claim's field
-- ARGV[3]  the attempt
-- ARGV[4]  the TTL
-- ARGV[5]  the sequence number
--
-- Returns 1, or 0 if it has no vote, or minus the least number that would do.

-- include votes.lua

local v, seq = votes[ARGV[2]], ARGV[5] + 0
if not v or v.attempt ~= ARGV[3] + 0 then
  remember(seq, ARGV[4] + 0) -- for when a server that has the vote restarts empty
  return 0
end
if seq <= last and seq ~= v.seq then return -math.max(last + 1, micros) end
v.seq = seq
put(ARGV[2], v, ARGV[4] + 0)
if watched(v) then announce() end
return 1
