-- Puts a claim at the tail of a queue, unless it is there already.
--
-- ARGV[2]  the claim's field as a sole claim, s:<id>
-- ARGV[3]  its text from <weight> on
-- ARGV[4]  its TTL
-- ARGV[5]  t to enqueue it only if it can be granted at once, or -
--
-- Returns its state, or 0 if it was refused. Sequence numbers follow the
-- server's clock in microseconds, so they rise even after the hash is gone. A sole
-- claim's is even and any other's odd, as a hint for releasing it.

-- Asking for two fields shows in one call whether the header is alone.
local some = redis.pcall('HRANDFIELD', KEYS[1], '2', 'WITHVALUES')
if some.err then -- the command is new in Redis 6.2
  some = redis.call('HLEN', KEYS[1]) < 2 and redis.call('HGETALL', KEYS[1])
end
local before = some and (#some == 0 and 0 or #some == 2 and some[1] == 'h' and string.match(some[2], '^1 (%d+)$'))
-- Byte 35 is <candidate>. Such a claim is never sole, since its coming and going is announced.
if before and before + 0 < 9e15 and string.sub(ARGV[3], 35, 35) == '0' then
  local clock = redis.call('TIME')
  local micros = clock[1] * 1000000 + clock[2]
  local seq = math.max(before + 1, micros)
  seq = seq + seq % 2
  local digits = string.format('%.0f', seq)
  local expiry = string.format('%.0f', math.floor(micros / 1000) + ARGV[4])
  redis.call('HSET', KEYS[1], 'h', '1 ' .. digits, ARGV[2], digits .. ' ' .. expiry .. ' 0 ' .. ARGV[3])
  redis.call('PEXPIREAT', KEYS[1], seq - micros < 1000 and expiry or string.format('%.0f', math.floor(seq / 1000) + ARGV[4]))
  return seq
end

-- include queue.lua

local id = string.sub(ARGV[2], 3)
local c = get(id)
if c then return finish(state(c)) end

c = parse(id, '0 0 0 ' .. ARGV[3])
if first == next and fits(c) then
  count(c, 1)
  announce = announce or c.candidate
elseif ARGV[5] == 't' then
  return finish(0)
else
  c.place, next = next, next + 1
  redis.call('HSET', key, format('w:%.0f', c.place), id)
end
last = math.max(last + 1, micros)
last = last + 1 - last % 2
c.seq, c.expiry = last, now + ARGV[4]
put(c)
outlive(ARGV[4] + 0)
return finish(state(c))
