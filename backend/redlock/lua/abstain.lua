-- Included by the scripts whose answer would mislead if this server had restarted
-- and forgotten a vote. A server that abstains counts as one that is down.

local function abstain(delay)
  if not delay or delay == '0' then return end
  local uptime = string.match(redis.call('INFO', 'server'), 'uptime_in_seconds:(%d+)')
  if (uptime - 1) * 1000 < delay + 0 then -- it is a difference of whole seconds
    error({err = 'ABSTAIN the server started less than a TTL ago, and may have forgotten a holder'})
  end
end
