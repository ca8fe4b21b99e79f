-- Included by every script that works on a queue, after clock.lua.
--
-- key      the queue, a hash
-- ARGV[1]  PUBLISH, or SPUBLISH on a cluster
--
-- Fields, in format 1:
--   h        "1 <last>", followed, unless there is at most a sole claim, by
--            " <due> <keep> <first> <next> <high> <low>" and a " <limit>=<count>"
--            for each limit among the granted claims
--   c:<id>   "<seq> <expiry> <place> <weight> <limit> <candidate> <owner's length> <owner><value>"
--   s:<id>   the same for a sole claim: one that found the queue empty and that
--            has only been renewed since, so that deleting the field releases it
--   w:<n>    the id of the waiter at place n
--
-- An id is <session>.<number>. last is the greatest sequence number given out.
-- candidate is 1 for a group's member too. The owner's length may have leading
-- zeros, as edit.lua explains.
-- Waiters have places from first up to next, and granted claims have place 0.
-- Numbers become text only through %.0f, because %d overflows on a 32-bit server.
-- Weights and limits are 16 hex digits, and high and low add up the two halves
-- of the granted weights: a Lua number cannot hold 64 bits. Times are in ms.
--
-- Invariants: no claim expires before due, nor after keep, when the hash does.
-- The first waiter does not fit. So between expiries a script reads a fixed
-- number of fields, however long the queue.

local format = string.format
local never = 2 ^ 53

local last, due, keep, first, next, high, low = 0, never, 0, 1, 1, 0, 0
local limits, kept, dirty, grants, announce = {}, 0, false, {}, false

local function corrupt()
  error('DSYNC the key holds data that is not a queue in format 1', 0) -- Redis 6 cannot raise a table
end

local function parse(id, text)
  local seq, expiry, place, body, weight, limit, candidate =
    string.match(text, '^(%d+) (%d+) (%d+) ((%x+) (%x+) ([01]) %d+ .*)$')
  if not seq or #weight ~= 16 or #limit ~= 16 then corrupt() end
  return {
    id = id, seq = seq + 0, expiry = expiry + 0, place = place + 0,
    weight = weight, limit = limit, candidate = candidate == '1', body = body,
  }
end

local function get(id)
  local text = redis.call('HGET', key, 'c:' .. id)
  return text and parse(id, text)
end

local function put(c)
  redis.call('HSET', key, 'c:' .. c.id, format('%.0f %.0f %.0f ', c.seq, c.expiry, c.place) .. c.body)
end

local function halves(hex)
  return tonumber(string.sub(hex, 1, 8), 16), tonumber(string.sub(hex, 9), 16)
end

-- count adds a granted claim to the totals, or with sign -1 takes it off.
local function count(c, sign)
  local h, l = halves(c.weight)
  high, low = high + sign * h, low + sign * l
  local n = (limits[c.limit] or 0) + sign
  limits[c.limit] = n > 0 and n or nil
  dirty = true
end

-- fits is the grant rule, for a claim with only granted ones ahead of it.
local function fits(c)
  local h, l = halves(c.weight)
  local function within(limit)
    local lh, ll = halves(limit)
    return (high + h - lh) * 4294967296 + (low + l - ll) <= 0
  end
  for limit in pairs(limits) do
    if not within(limit) then return false end
  end
  return within(c.limit)
end

local function advance()
  while first < next do
    local place = format('w:%.0f', first)
    local id = redis.call('HGET', key, place)
    if id then
      local c = get(id) or corrupt()
      if not fits(c) then return end
      redis.call('HDEL', key, place)
      c.place = 0
      put(c)
      count(c, 1)
      grants[#grants + 1] = c
      announce = announce or c.candidate
    end
    first, dirty = first + 1, true
  end
end

local function remove(c)
  redis.call('HDEL', key, 'c:' .. c.id, format('w:%.0f', c.place))
  if c.place == 0 then
    count(c, -1)
    announce = announce or c.candidate
  end
  advance()
end

-- claims reads them all, in no order.
local function claims()
  local fields, all = redis.call('HGETALL', key), {}
  for i = 1, #fields, 2 do
    local kind = string.sub(fields[i], 1, 2)
    if kind == 'c:' or kind == 's:' then
      local c = parse(string.sub(fields[i], 3), fields[i + 1])
      c.sole = kind == 's:'
      all[#all + 1] = c
    elseif kind ~= 'h' and kind ~= 'w:' then
      corrupt()
    end
  end
  return all
end

-- recount drops the expired claims, and works out the totals afresh.
local function recount()
  due, high, low, limits, dirty = never, 0, 0, {}, true
  for _, c in ipairs(claims()) do
    if c.sole then redis.call('HDEL', key, 's:' .. c.id) end
    if c.expiry <= now then
      redis.call('HDEL', key, 'c:' .. c.id, format('w:%.0f', c.place))
      announce = announce or c.candidate
    else
      if c.sole then put(c) end
      if c.place == 0 then count(c, 1) end
      due, keep = math.min(due, c.expiry), math.max(keep, c.expiry)
    end
  end
  advance()
end

-- outlive makes the hash last for a claim that has been given this TTL. It also
-- keeps last for as long as the clock is behind it.
local function outlive(ttl)
  due = math.min(due, now + ttl)
  keep = math.max(keep, now + ttl, math.floor(last / 1000) + ttl)
  dirty = true
end

-- finish writes the header back, and tells those who wait or watch. A user with
-- no channel rights may not publish, and its waiters poll.
local function finish(reply)
  if dirty and first == next and high + low == 0 then
    redis.call('HSET', key, 'h', format('1 %.0f', last))
  elseif dirty then
    local header = format('1 %.0f %.0f %.0f %.0f %.0f %.0f %.0f', last, due, keep, first, next, high, low)
    for limit, n in pairs(limits) do header = header .. format(' %s=%.0f', limit, n) end
    redis.call('HSET', key, 'h', header)
    if keep > kept then redis.call('PEXPIREAT', key, format('%.0f', math.max(keep, math.ceil(last / 1000)))) end
  end
  for _, c in ipairs(grants) do
    local session, number = string.match(c.id, '^(.*)%.(.*)$')
    local prefix = ARGV[1] == 'SPUBLISH' and key or string.match(key, '^[^:]*')
    redis.pcall(ARGV[1], prefix .. ':' .. session, format('%s %.0f', number, c.seq))
  end
  if announce then redis.pcall(ARGV[1], key, '') end
  return reply
end

-- state is the reply about a claim: its sequence number if it is granted, or
-- else that and the ms until another may expire, which Redis will not announce.
local function state(c)
  return c.place == 0 and c.seq or {c.seq, due - now}
end

local header = redis.call('HGET', key, 'h')
if header then
  local d, k, f, n, h, l, rest
  last, rest = string.match(header, '^1 (%d+)(.*)$')
  if not last or last + 0 > never - 8 then corrupt() end -- adding to it must be exact
  last, due = last + 0, 0
  if rest ~= '' then
    d, k, f, n, h, l, rest = string.match(rest, '^ (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)(.*)$')
    if not d then corrupt() end
    due, keep, kept, first, next, high, low = d + 0, k + 0, k + 0, f + 0, n + 0, h + 0, l + 0
    local unread = string.gsub(rest, ' (%x+)=(%d+)', function(limit, held)
      limits[limit] = #limit == 16 and held + 0 or corrupt()
      return ''
    end)
    if unread ~= '' or (rest == '') ~= (high + low == 0) then corrupt() end
  end
  if due <= now then recount() end
elseif redis.call('EXISTS', key) == 1 then
  corrupt()
end
