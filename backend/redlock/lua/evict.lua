-- Takes back the vote of any session's claim.
--
-- ARGV[2]  its sequence number
--
-- Returns 1, or 0 if there was none.

-- include votes.lua

for name, v in pairs(votes) do
  if format('%d', v.seq) == ARGV[2] then
    remove(name)
    redis.call('HSET', key, name, format('%d 0 0 e 0 ', v.expiry))
    return 1
  end
end
return 0
