-- Changes the value of a claim that still has its stamp, and tells those who watch.
--
-- ARGV[2]  the claim's field as a sole claim, s:<id>
-- ARGV[3]  its stamp, from stamp.lua
-- ARGV[4]  the new value
--
-- Returns 1, or 0 if it is not there, or -1 if it has another stamp. Format 1 has no
-- field for a version, so leading zeros on the owner's length count the edits, modulo
-- 64. An edit that keeps the value therefore changes the stamp too.

local key = KEYS[1]
-- include clock.lua
-- include queue.lua

local c = get(string.sub(ARGV[2], 3))
if not c then return finish(0) end
if redis.sha1hex(c.body) ~= ARGV[3] then return finish(-1) end

local shape, zeros, length, text = string.match(c.body, '^(%x+ %x+ [01] )(0*)(%d+) (.*)$')
c.body = shape .. string.rep('0', (#zeros + 1) % 64) .. length .. ' ' .. string.sub(text, 1, length + 0) .. ARGV[4]
put(c)
announce = true
return finish(1)
