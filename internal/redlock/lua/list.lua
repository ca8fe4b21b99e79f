-- Lists the claims whose sequence number has been written back.
--
-- ARGV[2]  for how long after starting the server must abstain, if the reply matters
--
-- Returns two items for each, in no order: "<seq> <mode> <owner's length> <owner><value>",
-- and the ms until the vote expires.

-- include abstain.lua
-- include votes.lua

local items = {}
for _, v in pairs(votes) do
  if v.seq > 0 then
    local n = #items
    items[n + 1], items[n + 2] = format('%.0f ', v.seq) .. v.body, v.expiry - now
  end
end
if #items == 0 then abstain(ARGV[2]) end
return items
