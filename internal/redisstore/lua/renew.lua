-- Renews one session's claims. An expired claim stays expired.
--
-- KEYS[i]      a queue
-- ARGV[2]      the TTL
-- ARGV[2 + i]  the fields of the claims on KEYS[i] as sole claims, s:<id>, with a
--              space between them
--
-- Returns what each.lua makes of these replies: for each key, an array with the
-- sequence number of each claim, or 0 if it is not there.

-- include clock.lua
-- include each.lua

local ttl, writing = ARGV[2] + 0, false

local function renew(key, fields)
  -- A server at maxmemory lets a script write only once it has begun to, and
  -- lets it begin by deleting. Renewal needs no more memory, so let it through.
  writing = writing or redis.call('HDEL', key, '')

  -- A sole claim stays one, which takes half the calls.
  local sole = not string.find(fields, ' ', 1, true) and redis.call('HGET', key, fields)
  if sole then
    local seq, expiry, rest = string.match(sole, '^(%d+) (%d+) (.*)$')
    if seq and expiry + 0 > now then
      expiry = math.max(expiry + 0, now + ttl)
      redis.call('HSET', key, fields, string.format('%s %.0f ', seq, expiry) .. rest)
      redis.call('PEXPIREAT', key, string.format('%.0f', math.max(expiry, math.floor(seq / 1000) + ttl)))
      return {seq + 0}
    end
  end

  -- include queue.lua

  local found = {}
  for id in string.gmatch(fields, 's:(%S+)') do
    local c = get(id)
    found[#found + 1] = c and c.seq or 0
    if c then
      c.expiry = math.max(c.expiry, now + ttl)
      put(c)
      outlive(ttl)
    end
  end
  return finish(found)
end

return each(function(i) return renew(KEYS[i], ARGV[2 + i]) end)
