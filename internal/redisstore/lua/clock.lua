-- Included by every script that works on a queue. A script is atomic, so one
-- reading of the clock serves all its keys.

local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)
