-- Takes back a claim's vote, unless it belongs to a later attempt.
--
-- ARGV[2]  the claim's field
-- ARGV[3]  the attempt
-- ARGV[4]  for how long after starting the server must abstain, if the reply matters
--
-- Returns 1, or 0 if there was none.

-- include abstain.lua
-- include votes.lua

local v = votes[ARGV[2]]
if not v or v.attempt > ARGV[3] + 0 then
  abstain(ARGV[4])
  return 0
end
remove(ARGV[2])
return 1
