-- Compares cells with what a node believes of them and, where all of a group
-- agree, writes the group. It knows nothing of what the cells mean.
--
-- KEYS     the cells, group after group; one that is written comes only once
-- ARGV[1]  the channel on which to name watched cells that were written
-- ARGV[2]  the node, as the holder of cells
-- ARGV[3]  the time in milliseconds after which nothing may be written
-- ARGV[4]  a byte of flags for each cell
-- ARGV[5…] for each cell the write ID expected, or all of the content if that
--          has no marks; with WRITE, also the new content and, unless KEEP says
--          that it stays as it is, its life in milliseconds or "" for no end
--
-- The reply is the time in microseconds, then pairs. Each is the position of a
-- cell, and either its content, if that is not as expected, or a refusal.
--
-- cell.go describes the header of a cell, and request.go has the same numbers.

local LAST, WRITE, WATCH, HOLD, PIN, KEEP = 1, 2, 4, 8, 16, 32
local BLOCKED, LATE, FULL = 1, 2, 3
local WATCHED, HELD = 1, 2
local TURN_MS, PIN_MS = 50, 1000
local NO_ID = string.rep('\0', 8)

local byte, sub, band, call, pcall = string.byte, string.sub, bit.band, redis.call, redis.pcall
local keys, args = KEYS, ARGV
local me, plan = args[2], args[4]

local time = call('TIME')
local reply = {time[1] * 1000000 + time[2]}
local now = reply[1] / 1000
local late = now > tonumber(args[3])

local cells = call('MGET', unpack(keys, 1, math.min(#keys, 1000)))
for from = 1001, #keys, 1000 do -- unpack has a limit
  for i, cell in ipairs(call('MGET', unpack(keys, from, math.min(from + 999, #keys)))) do
    cells[from + i - 1] = cell
  end
end

local function report(i, what)
  reply[#reply + 1] = i
  reply[#reply + 1] = what
end

-- How many arguments a cell has.
local function width(flags)
  return flags >= KEEP and 2 or band(flags, WRITE) ~= 0 and 3 or 1
end

local function marks(cell)
  return cell and byte(cell, 9) or 0
end

local function held_by_other(cell)
  return band(marks(cell), HELD) ~= 0 and sub(cell, 10, 13) ~= me and struct.unpack('>d', cell, 14) > now
end

-- Sets the marks and the hold, which leaves the write ID as it is. They only
-- save work, so a full store may refuse them.
local function mark(key, cell, flags, may_hold)
  local old = marks(cell)
  local new, hold = old, ''
  if cell and band(flags, WATCH) ~= 0 then
    new = bit.bor(new, WATCHED)
  end
  if may_hold and band(flags, HOLD + PIN) ~= 0 then
    new = bit.bor(new, HELD)
    hold = me .. struct.pack('>d', now + (band(flags, PIN) ~= 0 and PIN_MS or TURN_MS))
  elseif band(old, HELD) ~= 0 and sub(cell, 10, 13) == me then
    new = new - HELD
  end
  if new == old and hold == '' then
    return
  elseif cell then
    pcall('SETRANGE', key, 8, string.char(new) .. hold)
  else
    pcall('SET', key, NO_ID .. string.char(new) .. hold, 'PX', 2 * PIN_MS)
  end
end

-- Only the first write of a script can be refused for memory, so a group is
-- never left half written.
local function write(key, old, content, life)
  local err
  if not life then
    err = pcall('SET', key, content, 'KEEPTTL').err
  elseif life == '' then
    err = pcall('SET', key, content).err
  else
    err = pcall('SET', key, content, 'PX', life).err
  end
  if not err then
    return true
  elseif not string.find(err, 'OOM', 1, true) then
    error({err = err})
  elseif (not old or #content > #old) and not string.find(key, '^[^:]+:[^:]+:tag:') then
    return false
  end
  if not life then
    life = call('PTTL', key)
    life = life < 0 and '' or string.format('%.0f', life + 1)
  end
  call('DEL', key) -- an invalidation, and a write that needs no more memory, must get through
  return write(key, nil, content, life)
end

-- Handles the group that starts at a cell and an argument, and returns where the next does.
local function group(first, first_arg)
  local agreed, blocked, wanted = true, false, 0
  local last, arg = first - 1, first_arg
  repeat
    last = last + 1
    local flags, cell = byte(plan, last), cells[last]
    if (cell and sub(cell, 1, 8) or NO_ID) ~= sub(args[arg], 1, 8) then
      agreed = false
      report(last, cell or '')
    end
    blocked, wanted = blocked or held_by_other(cell), bit.bor(wanted, flags)
    arg = arg + width(flags)
  until band(flags, LAST) ~= 0

  local writing = band(wanted, WRITE) ~= 0
  if blocked and band(wanted, WRITE + HOLD + PIN) ~= 0 then
    agreed = false
    report(last, BLOCKED)
  elseif late and writing then
    agreed = false
    report(last, LATE)
  end

  local at = first_arg
  for i = first, last do
    local flags, cell = byte(plan, i), cells[i]
    if band(flags, WRITE) == 0 or not agreed then
      mark(keys[i], cell, flags, not blocked and not (writing and agreed))
    elseif not write(keys[i], cell, args[at + 1], flags < KEEP and args[at + 2]) then
      report(i, FULL)
      break
    elseif band(marks(cell), WATCHED) ~= 0 then
      call('PUBLISH', args[1], keys[i])
    end
    at = at + width(flags)
  end
  return last + 1, arg
end

-- The commonest group only writes, and its cells are just as expected. This does
-- the same for it at a fraction of the cost, and leaves the writes that keep
-- their life for one command at the end.
local ONLY_WRITES = {[WRITE] = 3, [WRITE + LAST] = 3, [WRITE + KEEP] = 2, [WRITE + KEEP + LAST] = 2}
local MAX_KEPT = 4000 -- unpack has a limit
local kept, n = {}, 0

local first, arg, count = 1, 5, #keys
while first <= count do
  local last, after, before = first - 1, arg, n
  local plain, lives = not late, false
  while plain do
    last = last + 1
    local flags = byte(plan, last)
    local size = ONLY_WRITES[flags]
    plain = size and (cells[last] or NO_ID) == args[after] and n < MAX_KEPT
    if not plain then
      break
    elseif size == 2 then
      kept[n + 1], kept[n + 2], n = keys[last], args[after + 1], n + 2
    else
      lives = true
    end
    after = after + size
    if flags % 2 == LAST then
      break
    end
  end

  if not plain then
    n, first, arg = before, group(first, arg)
  else
    for i = first, lives and last or 0 do
      local size = ONLY_WRITES[byte(plan, i)]
      if size == 3 and not write(keys[i], cells[i], args[arg + 1], args[arg + 2]) then
        n = before
        report(i, FULL)
        break
      end
      arg = arg + size
    end
    first, arg = last + 1, after
  end
end

kept[n + 1] = 'KEEPTTL'
if n > 0 and pcall('MSETEX', n / 2, unpack(kept, 1, n + 1)) ~= 1 then -- the store is older, or full
  for i = 1, n, 2 do
    write(kept[i], kept[i + 1], kept[i + 1], false)
  end
end
return reply
