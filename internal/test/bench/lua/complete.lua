-- Stores the owner's result. ARGV: fingerprint, owner, result.
if redis.call('GET', KEYS[1]) ~= ARGV[1] .. ':p:' .. ARGV[2] then return 0 end
redis.call('SET', KEYS[1], ARGV[1] .. ':c:' .. ARGV[3], 'KEEPTTL')
return 1
