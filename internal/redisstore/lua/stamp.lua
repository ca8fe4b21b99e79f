-- Reads the stamp of a claim, for edit.lua.
--
-- ARGV[2]  the claim's field as a sole claim, s:<id>
--
-- Returns a hash of its text from <weight> on, which a renewal does not change, or 0
-- if it is not there.

local key = KEYS[1]
-- include clock.lua
-- include queue.lua

local c = get(string.sub(ARGV[2], 3))
return finish(c and redis.sha1hex(c.body) or 0)
