-- Removes a claim of any session, and grants and tells whoever that admits.
--
-- ARGV[2]  its sequence number
--
-- Returns 1, or 0 if there is none.

local key = KEYS[1]
-- include clock.lua
-- include queue.lua

for _, c in ipairs(claims()) do
  if format('%.0f', c.seq) == ARGV[2] then
    remove(c)
    return finish(1)
  end
end
return finish(0)
