-- Included by every script: one server's votes on a key.
--
-- KEYS[1]  the votes, a hash
--
-- Fields, in format 1:
--   h       "1 <last>", the greatest sequence number written back
--   w       present if a claim has been refused since the last announcement
--   c:<id>  "<expiry> <attempt> <seq> <mode> <owner's length> <owner><value>"
--   e:<seq> "<expiry>", the mark of an evicted claim, which must not get the vote
--
-- An id is <session>.<number>. seq is 0 until it has been written back. mode is x
-- for exclusive, c for a candidate, which is exclusive too, or s for shared. A
-- group's member is shared, with a leading zero on its owner's length. Times are in ms.
--
-- Invariants: the live votes do not conflict. The hash outlasts every vote, and
-- the server's clock in microseconds passing last.

local key, format = KEYS[1], string.format
local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)
local last, refused, votes, evicted = 0, false, {}, {}

local function corrupt()
  error('DSYNC the key holds data that is not a set of votes in format 1', 0) -- Redis 6 cannot raise a table
end

local fields, expired = redis.call('HGETALL', key), {}
for i = 1, #fields, 2 do
  local name, text = fields[i], fields[i + 1]
  if name == 'h' then
    last = (string.match(text, '^1 (%d+)$') or corrupt()) + 0
    if last > 2 ^ 53 - 8 then corrupt() end -- adding to it would not be exact
  elseif name == 'w' then
    refused = true
  elseif string.sub(name, 1, 2) == 'e:' then
    local expiry = (string.match(text, '^%d+$') or corrupt()) + 0
    if expiry > now then evicted[string.sub(name, 3)] = expiry else expired[#expired + 1] = name end
  else
    local expiry, attempt, seq, body, mode = string.match(text, '^(%d+) (%d+) (%d+) (([xcs]) %d+ .*)$')
    if not expiry or string.sub(name, 1, 2) ~= 'c:' then corrupt() end
    if expiry + 0 > now then
      votes[name] = {expiry = expiry + 0, attempt = attempt + 0, seq = seq + 0, mode = mode, body = body}
    else
      expired[#expired + 1] = name
    end
  end
end
for _, name in ipairs(expired) do redis.call('HDEL', key, name) end

-- remember raises last to seq, and keeps the hash for at least ttl.
local function remember(seq, ttl)
  last = math.max(last, seq)
  redis.call('HSET', key, 'h', format('1 %.0f', last))
  local keep = math.max(0, math.ceil(last / 1000) - now) + ttl
  if keep > redis.call('PTTL', key) then redis.call('PEXPIRE', key, format('%.0f', keep)) end
end

local function put(name, v, ttl)
  v.expiry = math.max(v.expiry, now + ttl)
  redis.call('HSET', key, name, format('%.0f %.0f %.0f ', v.expiry, v.attempt, v.seq) .. v.body)
  remember(v.seq, ttl)
end

-- announce tells the namespace's waiters and watchers to look at this key. A user
-- with no channel rights may not publish, and they poll.
local function announce()
  redis.pcall(ARGV[1], string.match(key, '^[^:]*') .. ':r', key)
end

-- watched reports whether v is a candidate's vote or a member's.
local function watched(v)
  return v.mode == 'c' or string.find(v.body, '^s 0%d')
end

local function remove(name)
  redis.call('HDEL', key, name, 'w')
  if refused or watched(votes[name]) then announce() end
end
