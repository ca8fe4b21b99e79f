-- Lists the live claims on a key.
--
-- ARGV[2]  "count" to return only whether there are any
--
-- Returns two items for each, in no order: "<seq> <weight> <limit> ...", and the ms
-- until it expires.

redis.call('HDEL', KEYS[1], '') -- works at maxmemory; see renew.lua

local key = KEYS[1]
-- include clock.lua
-- include queue.lua

if ARGV[2] == 'count' then return finish(high + low > 0 and 1 or 0) end
local items = {}
for i, c in ipairs(claims()) do items[2 * i - 1], items[2 * i] = format('%.0f ', c.seq) .. c.body, c.expiry - now end
return finish(items)
