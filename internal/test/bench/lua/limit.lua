-- A fixed window. ARGV: limit, window in ms.
local used = redis.call('INCR', KEYS[1])
if used == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
local left = ARGV[1] - used
if left < 0 then return false end
return left
