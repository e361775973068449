-- A token bucket, a sliding window and a fixed window, charged all or none.
-- ARGV: tenant, caller. The limits are those of the policy "three".
local limit, burst, refill, minute, day = 1000000000, 1000000, 3600, 60000, 86400000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local window, elapsed = math.floor(now / minute), now % minute
local prefix = '{' .. ARGV[1] .. '}:'
local bucket, user, daily = prefix .. 'rate', prefix .. ARGV[2] .. ':', prefix .. 'daily'
local current = user .. window

local state = redis.call('MGET', bucket, current, user .. (window - 1), daily)
local full = math.max(tonumber(state[1] or 0), now) + refill
local recent = (state[2] or 0) + math.floor((state[3] or 0) * (minute - elapsed) / minute)
local left = math.min(burst - math.ceil((full - now) / refill), limit - recent - 1, limit - (state[4] or 0) - 1)
if left < 0 then return {'refused', 0} end

redis.call('SET', bucket, full, 'PX', full - now)
if redis.call('INCR', current) == 1 then redis.call('PEXPIRE', current, 2 * minute) end
if redis.call('INCR', daily) == 1 then redis.call('PEXPIRE', daily, day) end
return {'allowed', left}
