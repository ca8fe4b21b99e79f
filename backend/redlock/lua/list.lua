-- Lists the claims whose sequence number has been written back.
--
-- Returns "<seq> <mode> <owner's length> <owner><value>" for each, in no order.

-- include votes.lua

local texts = {}
for _, v in pairs(votes) do
  if v.seq > 0 then texts[#texts + 1] = format('%d ', v.seq) .. v.body end
end
return texts
