-- The voter's rule in Lua, part 1 of 3: the clock and the marker. It restates `Marker`.
--
-- KEYS[1] is the namespace's hash. ARGV is the packed batch, the marker's field
-- (the empty string, which is no name), and then the names. The layouts are in wire.rs
-- and record.rs. Times and tokens are doubles, which are exact below 2^53.

local VERSION, LEAD, QUIET_SLACK = 1, 100000, 50000
local MARKER = '<Bc16dI4I4dddddddBc0'
local CLAIM_SIZE = 73

local call, pack, read = redis.call, struct.pack, struct.unpack
local key, batch = KEYS[1], ARGV[1]

local info = call('INFO', 'replication')
if not string.find(info, 'role:master', 1, true) then
  return redis.error_reply('READONLY this server is a replica')
end
-- It changes at each restart and each promotion, which is when writes can be lost.
local _, before = string.find(info, 'master_replid:', 1, true)
local replid = string.sub(info, before + 1, before + 16)

local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local ceiling = now + LEAD

local hi, lo, sent, term, wanted_grace, wanted_hi, wanted_lo, replace, newest, busy, pos =
  read('<I4I4dddI4I4Bdd', batch)
local records = call('HMGET', key, unpack(ARGV, 2))

local known, grace, voters_hi, voters_lo = false, wanted_grace, wanted_hi, wanted_lo
local epoch, grace_until, floor, latest, quiet_at, sweep_at, known_term, cursor = 0, 0, 0, 0, now, 0, 0, '0'
if records[1] then
  local version = string.byte(records[1])
  if version ~= VERSION then
    return redis.error_reply('TURNLOCK_FORMAT ' .. tostring(version))
  end
  _, known, grace, voters_hi, voters_lo, epoch, grace_until, floor, latest, quiet_at, sweep_at, known_term, cursor =
    read(MARKER, records[1])
end

local differs = grace ~= wanted_grace or voters_hi ~= wanted_hi or voters_lo ~= wanted_lo
-- In another term, another server may have had the hash meanwhile, though this one never noticed.
if term == 0 then term = known_term end
local forgot = known ~= replid or known_term ~= term
if differs and not forgot and replace == 1 and now >= quiet_at then
  grace, voters_hi, voters_lo, differs, forgot = wanted_grace, wanted_hi, wanted_lo, false, true
end
if forgot then
  epoch, grace_until = epoch + 1, now + grace
  quiet_at = math.max(quiet_at, grace_until)
  floor = math.max(floor, ceiling + grace)
end
if differs then
  if forgot then
    call('HSET', key, '', pack(MARKER, VERSION, replid, grace, voters_hi, voters_lo, epoch, grace_until,
      floor, latest, quiet_at, sweep_at, term, #cursor, cursor))
  end
  return pack('<Bc16dddI4I4', now >= quiet_at and 2 or 1, replid, now, latest, grace, voters_hi, voters_lo)
end

-- Most batches need not save the marker: new tickets pass the clock anyway, and quiet may come a little late.
local saved_floor, unsaved = floor, forgot
if newest > latest then latest, unsaved = newest, unsaved or newest >= now end
if busy > 0 and now + busy > quiet_at then quiet_at, unsaved = now + busy + QUIET_SLACK, true end
