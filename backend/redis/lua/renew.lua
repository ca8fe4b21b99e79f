-- Renews one session's claims on a key. An expired claim stays expired.
--
-- ARGV[2]    the TTL
-- ARGV[3..]  the claims' fields as sole claims, s:<id>
--
-- Returns the sequence number of each, or 0 if it is not there.

-- A server at maxmemory lets a script write only once it has begun to, and
-- lets it begin by deleting. Renewal needs no more memory, so let it through.
redis.call('HDEL', KEYS[1], '')

-- include queue.lua

local found = {}
for i = 3, #ARGV do
  local c = get(string.sub(ARGV[i], 3))
  found[i - 2] = c and c.seq or 0
  if c then
    c.expiry = math.max(c.expiry, now + ARGV[2])
    put(c)
    outlive(ARGV[2] + 0)
  end
end
return finish(found)
