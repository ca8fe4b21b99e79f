-- Raises a fence, which never falls.
--
-- KEYS[1]  the fence: in format 1, a token in decimal
-- ARGV[1]  the token
--
-- Returns the fence afterwards. Tokens stay text, since a Lua number would
-- round them. Anything but a token is left as it is, for the caller to report.

local fence, token = redis.call('GET', KEYS[1]), ARGV[1]
if not fence or string.match(fence, '^%d+$') and (#fence < #token or #fence == #token and fence < token) then
  redis.call('SET', KEYS[1], token)
  return token
end
return fence
