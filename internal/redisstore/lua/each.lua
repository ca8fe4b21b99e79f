-- Included by the scripts that take a step on each of their keys.
--
-- each calls step(i) for each KEYS[i]. With one key, it returns that step's reply.
-- With more, it returns an array of the replies. A step that fails has the text of
-- its error there, and the other steps still run.

local function each(step)
  if #KEYS == 1 then return step(1) end
  local replies = {}
  for i = 1, #KEYS do
    local ok, reply = pcall(step, i)
    if not ok then
      reply = type(reply) == 'table' and reply.err or tostring(reply)
      -- These come from a replica. The client reconnects when a command fails with one.
      if string.find(reply, 'READONLY ') or string.find(reply, 'MASTERDOWN ') then return {err = reply} end
    end
    replies[i] = reply
  end
  return replies
end
