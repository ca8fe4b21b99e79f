-- Enqueues and removes claims, in the order given.
--
-- KEYS[i]       the queue of the i-th claim; a queue may come more than once
-- ARGV[3i - 1]  the claim's field as a sole claim, s:<id>
-- ARGV[3i]      its text from <weight> on, or nothing to remove it
-- ARGV[3i + 1]  its TTL, negative to enqueue it only if it can be granted at once
--
-- Returns what each.lua makes of the replies of enqueue and dequeue.

-- include clock.lua
-- include each.lua

-- The texts made for the last sole claim. Formatting numbers is slow, and the sole
-- claims of one script nearly always have the same ones.
local madeSeq, madeTTL, soleHeader, solePrefix, soleKeep

-- enqueue puts a claim at the tail of a queue, unless it is there already.
--
-- It returns the claim's state, or 0 if it was refused. Sequence numbers follow the
-- server's clock in microseconds, so they rise even after the hash is gone. A sole
-- claim's is even and any other's odd, as a hint for releasing it.
local function enqueue(key, field, text, ttl, try)
  -- Asking for two fields shows in one call whether the header is alone.
  local some = redis.pcall('HRANDFIELD', key, '2', 'WITHVALUES')
  if some.err then -- the command is new in Redis 6.2
    some = redis.call('HLEN', key) < 2 and redis.call('HGETALL', key)
  end
  local before = some and (#some == 0 and 0 or #some == 2 and some[1] == 'h' and tonumber(string.match(some[2], '^1 (%d+)$') or ''))
  -- Byte 35 is <candidate>. Such a claim is never sole, since its coming and going is announced.
  if before and before < 9e15 and string.sub(text, 35, 35) == '0' then
    local seq = math.max(before + 1, micros)
    seq = seq + seq % 2
    if seq ~= madeSeq or ttl ~= madeTTL then
      local digits, expiry = string.format('%.0f', seq), string.format('%.0f', now + ttl)
      madeSeq, madeTTL, soleHeader, solePrefix = seq, ttl, '1 ' .. digits, digits .. ' ' .. expiry .. ' 0 '
      soleKeep = seq - micros < 1000 and expiry or string.format('%.0f', math.floor(seq / 1000) + ttl)
    end
    redis.call('HSET', key, 'h', soleHeader, field, solePrefix .. text)
    redis.call('PEXPIREAT', key, soleKeep)
    return seq
  end

  -- include queue.lua

  local id = string.sub(field, 3)
  local c = get(id)
  if c then return finish(state(c)) end

  c = parse(id, '0 0 0 ' .. text)
  if first == next and fits(c) then
    count(c, 1)
    announce = announce or c.candidate
  elseif try then
    return finish(0)
  else
    c.place, next = next, next + 1
    redis.call('HSET', key, format('w:%.0f', c.place), id)
  end
  last = math.max(last + 1, micros)
  last = last + 1 - last % 2
  c.seq, c.expiry = last, now + ttl
  put(c)
  outlive(ttl)
  return finish(state(c))
end

-- dequeue removes a claim, and grants and tells whoever that admits. It returns 1, or
-- 0 if the claim was not there.
local function dequeue(key, field)
  if redis.call('HDEL', key, field) == 1 then return 1 end

  -- include queue.lua

  local c = get(string.sub(field, 3))
  if c then remove(c) end
  return finish(c and 1 or 0)
end

return each(function(i)
  local field, text = ARGV[3 * i - 1], ARGV[3 * i]
  if text == '' then return dequeue(KEYS[i], field) end
  local ttl = ARGV[3 * i + 1] + 0
  return enqueue(KEYS[i], field, text, math.abs(ttl), ttl < 0)
end)
