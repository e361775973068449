-- Compares cells with what a node believes of them and, where all of a group
-- agree, writes the group. It knows nothing of what the cells mean.
--
-- KEYS     the cells, group after group; one that is written comes only once
-- ARGV[1]  the channel on which to name watched cells that were written
-- ARGV[2]  the node, as the holder of cells
-- ARGV[3]  the time in milliseconds after which nothing may be written
-- ARGV[4]  a byte of flags for each cell
-- ARGV[5…] for each cell the write ID expected; with WRITE, also the new
--          content and its life in milliseconds, or "" for no end
--
-- The reply is the time in microseconds, then pairs. Each is the position of a
-- cell, and either its content, if that is not as expected, or a refusal.
--
-- cell.go describes the header of a cell, and request.go has the same numbers.

local LAST, WRITE, WATCH, HOLD, PIN = 1, 2, 4, 8, 16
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
  if life == '' then
    err = pcall('SET', key, content).err
  else
    err = pcall('SET', key, content, 'PX', life).err
  end
  if not err then
    return true
  elseif not string.find(err, 'OOM', 1, true) then
    error({err = err})
  elseif not old or #content > #old then
    return false
  end
  call('DEL', key) -- a write that needs no more memory must get through
  return write(key, nil, content, life)
end

-- Handles the group that starts at a cell and an argument, and returns where the next does.
local function group(first, first_arg)
  local agreed, blocked, wanted = true, false, 0
  local last, arg = first - 1, first_arg
  repeat
    last = last + 1
    local flags, cell = byte(plan, last), cells[last]
    if (cell and sub(cell, 1, 8) or NO_ID) ~= args[arg] then
      agreed = false
      report(last, cell or '')
    end
    blocked, wanted = blocked or held_by_other(cell), bit.bor(wanted, flags)
    arg = arg + (band(flags, WRITE) ~= 0 and 3 or 1)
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
    elseif not write(keys[i], cell, args[at + 1], args[at + 2]) then
      report(i, FULL)
      break
    elseif band(marks(cell), WATCHED) ~= 0 then
      call('PUBLISH', args[1], keys[i])
    end
    at = at + (band(flags, WRITE) ~= 0 and 3 or 1)
  end
  return last + 1, arg
end

local i, arg, count = 1, 5, #keys
while i <= count do
  local cell = cells[i]
  if byte(plan, i) ~= WRITE + LAST or late or cell and byte(cell, 9) ~= 0 then
    i, arg = group(i, arg)
  else -- the same for the commonest group, one unmarked cell to write, at half the cost
    if (cell and sub(cell, 1, 8) or NO_ID) ~= args[arg] then
      report(i, cell or '')
    elseif not write(keys[i], cell, args[arg + 1], args[arg + 2]) then
      report(i, FULL)
    end
    i, arg = i + 1, arg + 3
  end
end
return reply
