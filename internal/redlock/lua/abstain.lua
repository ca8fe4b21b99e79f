-- Included by the scripts whose answer would mislead if this server had restarted
-- and forgotten a vote. A server that abstains counts as one that is down. Its
-- error gives the most seconds that remain, which abstain.go reads.

local function abstain(delay)
  if not delay or delay == '0' then return end
  local uptime = string.match(redis.call('INFO', 'server'), 'uptime_in_seconds:(%d+)')
  local left = math.ceil(delay / 1000) - (uptime - 1) -- uptime is a difference of whole seconds
  if left > 0 then error(string.format('ABSTAIN for %.0f s', left), 0) end
end
