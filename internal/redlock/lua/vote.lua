-- Gives a claim this server's vote, unless it conflicts with another's.
--
-- ARGV[2]  the claim's field
-- ARGV[3]  the attempt
-- ARGV[4]  the TTL
-- ARGV[5]  its text from <mode> on
-- ARGV[6]  for how long after starting the server must abstain
-- ARGV[7]  its sequence number if a majority has granted it already, or else 0
--
-- Returns the least sequence number that the claim could have, or 0 if a grant is
-- in the way, or -1 if only another attempt is.

-- include abstain.lua

abstain(ARGV[6])

-- include votes.lua

if evicted[ARGV[7]] then return 0 end
local mode, verdict = string.sub(ARGV[5], 1, 1), 1
for name, v in pairs(votes) do
  if name ~= ARGV[2] and (mode ~= 's' or v.mode ~= 's') then
    if v.seq > 0 then
      verdict = 0
    elseif ARGV[7] ~= '0' then
      redis.call('HDEL', key, name) -- an attempt gives way to a grant; its commit will find out
    elseif verdict > 0 then
      verdict = -1
    end
  end
end
if verdict < 1 then
  redis.call('HSET', key, 'w', '')
  return verdict
end
local own = votes[ARGV[2]]
if not own or own.attempt < ARGV[3] + 0 then
  put(ARGV[2], {expiry = 0, attempt = ARGV[3] + 0, seq = ARGV[7] + 0, body = ARGV[5]}, ARGV[4] + 0)
end
return math.max(last + 1, micros)
