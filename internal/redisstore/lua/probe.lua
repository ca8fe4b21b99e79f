-- Writes keys that the client then deletes, to see whether they all belong on the
-- server that ran the script.
--
-- KEYS     new strings
-- ARGV[2]  their TTL

redis.call('DEL', KEYS[1]) -- works at maxmemory; see renew.lua
for _, key in ipairs(KEYS) do redis.call('SET', key, '', 'PX', ARGV[2]) end
return 0
