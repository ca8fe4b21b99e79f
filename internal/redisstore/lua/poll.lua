-- Reports on a claim, for a waiter that may have missed its grant or be behind
-- an expired claim.
--
-- ARGV[2]  the claim's field as a sole claim, s:<id>
--
-- Returns its state, or 0 if it is not there.

local key = KEYS[1]
-- include clock.lua
-- include queue.lua

local c = get(string.sub(ARGV[2], 3))
return finish(c and state(c) or 0)
