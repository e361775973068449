-- Claims a key. ARGV: fingerprint, owner, retention in ms.
local mine = ARGV[1] .. ':'
local found = redis.call('SET', KEYS[1], mine .. 'p:' .. ARGV[2], 'NX', 'GET', 'PX', ARGV[3])
if not found then return {'acquired'} end
if string.sub(found, 1, #mine) ~= mine then return {'conflict'} end
if string.sub(found, #mine + 1, #mine + 1) == 'p' then return {'pending'} end
return {'completed', string.sub(found, #mine + 3)}
