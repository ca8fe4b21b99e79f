-- Writes a claim again unchanged, so that a WAIT on this connection covers its
-- grant. Replicas apply writes in order, so one that has this write also has the
-- grant, even if another client's release made it.
--
-- ARGV[2]  the claim's field as a sole claim, s:<id>
--
-- Returns its sequence number, or 0 if it is not there, or -1 if it waits. That
-- happens when a failover has undone the grant.

redis.call('HDEL', KEYS[1], '') -- works at maxmemory; see renew.lua

local sole = redis.call('HGET', KEYS[1], ARGV[2])
if sole then
  redis.call('HSET', KEYS[1], ARGV[2], sole)
  return string.match(sole, '^%d+') + 0
end

local key = KEYS[1]
-- include clock.lua
-- include queue.lua

local c = get(string.sub(ARGV[2], 3))
if not c then return finish(0) end
put(c)
return finish(c.place == 0 and c.seq or -1)
