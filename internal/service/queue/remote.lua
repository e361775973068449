-- The job queue on Valkey. Its jobs are the entries of a stream. A consumer
-- group can neither delay an entry nor lease it for a time of the holder's
-- choosing, so two sorted sets say when each is next free.
--
-- ARGV has the wake channel, the time in milliseconds, the action, and its
-- arguments. The reply is a flat list of strings.

local stream, dead, due, leases, holders, dedup = unpack(KEYS)
local now = tonumber(ARGV[2])
local call = redis.call
local reply = {}

local function answer(...)
  for _, value in ipairs({...}) do
    reply[#reply + 1] = type(value) == 'number' and string.format('%.0f', value) or value
  end
end

-- Members with the same score sort as text, so the sequence number is padded.
local function member(id)
  local millis, seq = string.match(id, '(%d+)-0*(%d+)')
  return millis .. '-' .. string.rep('0', 20 - #seq) .. seq
end

local function id_of(m)
  return (string.gsub(m, '%-0*(%d)', '-%1'))
end

local function job_of(entry)
  local job, fields = {}, entry[2]
  for i = 1, #fields, 2 do
    job[fields[i]] = fields[i + 1]
  end
  job.id, job.attempts = job.id or entry[1], tonumber(job.attempts or 0)
  return job
end

local function load(key, id)
  local entry = call('XRANGE', key, id, id)[1]
  return entry and job_of(entry)
end

local function schedule(id, delay)
  -- The time is rounded down, and no job may be early.
  call('ZADD', due, delay > 0 and now + delay + 1 or now, member(id))
  call('PUBLISH', ARGV[1], stream)
end

local function add(job, delay)
  schedule(call('XADD', stream, '*', 'payload', job.payload, 'id', job.id, 'attempts', job.attempts), delay)
end

local function holder(m)
  local deliveries, worker = string.match(call('HGET', holders, m) or '0/', '(%d+)/(.*)')
  return tonumber(deliveries), worker
end

local function finish(m)
  call('XDEL', stream, id_of(m))
  call('ZREM', leases, m)
  call('HDEL', holders, m)
end

-- Ends the entry, and returns the job with the attempts that were made with it.
local function fail(m)
  local job = load(stream, id_of(m))
  job.attempts = job.attempts + holder(m)
  finish(m)
  return job
end

local function bury(m, reason)
  local job = fail(m)
  call('XADD', dead, '*', 'payload', job.payload, 'id', job.id, 'attempts', job.attempts, 'error', reason, 'died', ARGV[2])
end

-- Acts on the jobs that the receipts from ARGV[from] on still hold.
local function each_held(from, act)
  for i = from, #ARGV do
    local id, holding = string.match(ARGV[i], '(.-)/(.*)')
    local m = member(id)
    local held = call('HGET', holders, m) == holding
    if held then
      act(m)
    end
    answer(held and 1 or 0)
  end
end

-- Ends a worker's live leases, and gives each job so many attempts back.
local function lapse(worker, refund)
  local count = 0
  for _, m in ipairs(call('ZRANGEBYSCORE', leases, '(' .. ARGV[2], '+inf')) do
    local deliveries, owner = holder(m)
    if owner == worker then
      call('ZADD', leases, now, m)
      call('HSET', holders, m, (deliveries - refund) .. '/' .. worker)
      count = count + 1
    end
  end
  return count
end

local function first_score(key)
  return call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
end

local actions = {}

-- Answers nothing if the queue is new and its name has yet to be listed.
function actions.enqueue(listed, payload, delay, keep)
  if listed == '' and call('EXISTS', stream) == 0 then
    return
  end
  if dedup then
    local ends, first = string.match(call('GET', dedup) or '0 ', '(%d+) (.*)')
    if tonumber(ends) > now then
      call('PEXPIRE', dedup, string.format('%.0f', ends - now)) -- a write, so that a repeat waits for the replica too
      return answer(first, 1)
    end
  end
  local id = call('XADD', stream, '*', 'payload', payload)
  schedule(id, tonumber(delay))
  if dedup then
    call('SET', dedup, string.format('%.0f %s', now + keep, id), 'PX', keep)
  end
  answer(id, 0)
end

-- Answers when there may next be a job, and then the jobs.
function actions.fetch(worker, count, lease, attempts, resume, most_bytes, lapsed_reason)
  local left, bytes = tonumber(count), tonumber(most_bytes)
  local function hand(m, job, deliveries)
    local holding = deliveries .. '/' .. worker
    call('ZADD', leases, now + lease, m)
    call('HSET', holders, m, holding)
    answer(job.id, id_of(m) .. '/' .. holding, job.attempts + deliveries, job.payload)
    left, bytes = left - 1, bytes - #job.payload
  end

  answer('')
  if resume ~= '' then
    lapse(worker, 0)
  end
  local lapsed = call('ZRANGEBYSCORE', leases, '-inf', ARGV[2])
  for _, own in ipairs({true, false}) do
    for _, m in ipairs(lapsed) do
      if left == 0 or bytes <= 0 then
        return
      end
      local deliveries, owner = holder(m)
      if deliveries + #owner > 0 and (owner == worker) == own then
        local job = load(stream, id_of(m))
        if job.attempts + deliveries >= tonumber(attempts) then
          bury(m, string.format(lapsed_reason, owner))
        else
          hand(m, job, deliveries + 1)
        end
      end
    end
  end
  for _, m in ipairs(call('ZRANGEBYSCORE', due, '-inf', ARGV[2], 'LIMIT', 0, left)) do
    if bytes > 0 then
      call('ZREM', due, m)
      hand(m, load(stream, id_of(m)), 1)
    end
  end
  reply[1] = string.format('%.0f', math.min(first_score(due) or 2 ^ 53, first_score(leases) or 2 ^ 53))
end

function actions.extend(lease)
  each_held(5, function(m) call('ZADD', leases, now + lease, m) end)
end

function actions.ack()
  each_held(4, finish)
end

function actions.retry(delay)
  each_held(5, function(m) add(fail(m), tonumber(delay)) end)
end

function actions.bury(reason)
  each_held(5, function(m) bury(m, reason) end)
end

function actions.leave(worker)
  answer(lapse(worker, 1))
  call('PUBLISH', ARGV[1], stream)
end

function actions.depth()
  local after = '(' .. ARGV[2]
  local ready = call('ZCOUNT', due, '-inf', ARGV[2]) + call('ZCOUNT', leases, '-inf', ARGV[2])
  answer(ready, call('ZCOUNT', due, after, '+inf'), call('ZCOUNT', leases, after, '+inf'), call('XLEN', dead))
end

function actions.dead(after, count, most_bytes)
  local bytes = tonumber(most_bytes)
  for _ = 1, tonumber(count) do
    local entry = bytes > 0 and call('XRANGE', dead, '(' .. after, '+', 'COUNT', 1)[1]
    if not entry then
      return
    end
    local job = job_of(entry)
    answer(entry[1], job.id, job.attempts, job.died, job.error, job.payload)
    after, bytes = entry[1], bytes - #job.payload
  end
end

function actions.clear(requeue)
  local found = 0
  for i = 5, #ARGV do
    local job = requeue ~= '' and load(dead, ARGV[i])
    found = found + call('XDEL', dead, ARGV[i])
    if job then
      job.attempts = 0
      add(job, 0)
    end
  end
  answer(found)
end

-- Takes jobs from a data directory, seven arguments each, and answers how many
-- were new. An entry keeps its ID unless the stream is past that already.
function actions.adopt()
  local WEEK = 7 * 24 * 3600
  local moved, added = KEYS[6], 0
  for i = 4, #ARGV, 7 do
    local place, id, job, attempts, time, detail, payload = unpack(ARGV, i, i + 6)
    local key = place == 'dead' and dead or stream
    if call('SADD', moved, (key == dead and 'dead ' or '') .. id) == 1 then
      local fields = {'payload', payload, 'id', job, 'attempts', attempts}
      if key == dead then
        fields[7], fields[8], fields[9], fields[10] = 'error', detail, 'died', time
      end
      id = redis.pcall('XADD', key, id, unpack(fields))
      if type(id) ~= 'string' then
        id = call('XADD', key, '*', unpack(fields))
      end
      if place == 'due' then
        call('ZADD', due, time, member(id))
      elseif place == 'leased' then
        call('ZADD', leases, time, member(id))
        call('HSET', holders, member(id), detail)
      end
      added = added + 1
    end
  end
  call('EXPIRE', moved, WEEK)
  call('PUBLISH', ARGV[1], stream)
  answer(added)
end

-- A full store refuses only the first write of a script, and never a removal.
-- So it takes no new job, but still lets its queues be worked off.
if ARGV[3] ~= 'enqueue' and ARGV[3] ~= 'adopt' then
  call('ZREM', due, '')
end
actions[ARGV[3]](unpack(ARGV, 4))
return reply
