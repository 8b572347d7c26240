-- Part 3 of 3: applying the batch, saving it, and waking other clients.

local SWEEP_GAP, SWEEP_SIZE = 50000, 64
local SOLE = '<dddHBddI4I4dddddHHHc0'

-- Whether the claims from `at` on merely wait, and one with `stamp`, if not negative, would join at the back.
local function all_wait(stored, at, now, stamp)
  -- A shorter record cannot have the most claims allowed.
  if #stored > 1e6 then return false end
  local size, flags, expires, last_stamp
  while at <= #stored do
    size, flags, expires, last_stamp = read('<HBdd', stored, at)
    if flags ~= 0 or expires <= now then return false end
    at = at + size
  end
  return stamp < 0 or stamp > last_stamp
end

-- `writes` has room for the marker and one record.
local answers, pushes, writes, written, deletes = {}, {}, { '', '', '', '' }, 2, nil
local apply, review
local terms, lease
local in_grace, lone, names = now < grace_until, voters_hi + voters_lo == 0, #ARGV - 2

for index = 0, names - 1 do
  local stored, record = records[index + 2], nil
  local ops, released, stamp, span, new_terms
  ops, released, stamp, span, new_terms, pos = read('<HddHHc0', batch, pos)
  if new_terms ~= '' then terms, lease = new_terms, read('<d', new_terms) end

  -- The usual run is a release, a new exclusive claim or both, most often on a name that nobody else wants.
  if ops == 0 and not in_grace then
    -- `recorded` is set if the name is free, or its first claim is leaving. Then `rest` is where any others begin.
    local recorded, rest = not stored and floor, nil
    if stored and released >= 0 and #stored > 24 then
      local its_epoch, its_recorded, cool, size, _, _, its_stamp, its_hi, its_lo = read('<dddHBddI4I4', stored)
      if its_stamp == released and its_lo == lo and its_hi == hi and its_epoch == epoch and cool == 0 then
        recorded, rest = its_recorded, #stored > 24 + size and 25 + size
      end
    end
    if rest then
      local size, _, expires, its_stamp, its_hi, its_lo, _, its_sent, _, _, token, _, its_span, slot, _, _, mode =
        read('<HBddI4I4dddddHHHddH', stored, rest)
      if mode == 0 and (its_hi ~= hi or its_lo ~= lo) and all_wait(stored, rest, now, stamp) then
        local name, joiner = ARGV[index + 3], ''
        local number, last = number_vote(recorded, its_stamp, its_span, ceiling)
        push(pushes, its_hi, its_lo, pack('<Hc0ddBddH', #name, name, its_stamp, its_sent, 0, number, last, 0))
        if stamp >= 0 then
          answers[#answers + 1] = pack('<HddBddH', index, stamp, sent, 1, 1, expires - now, 0)
          joiner = pack('<HBddI4I4dddddHHHc0', CLAIM_SIZE + #terms, 0, now + lease, stamp, hi, lo, now, sent,
            0, 0, 0, 0, span, 0, terms)
        end
        record = pack(SOLE, epoch, last, 0, size, 1, expires, its_stamp, its_hi, its_lo, now, its_sent, number, last,
          token, 0, its_span, slot, '') .. string.sub(stored, rest + CLAIM_SIZE) .. joiner
      end
    elseif recorded and stamp < 0 then
      record = false
      if recorded > floor then floor = recorded end
    elseif recorded then
      local number, last = stamp, stamp + span - 1
      -- A vote of just what was asked for goes without saying.
      if number <= recorded or last > ceiling then
        number, last = number_vote(recorded, stamp, span, ceiling)
        answers[#answers + 1] = pack('<HddBddH', index, stamp, sent, 0, number, last, 0)
      end
      record = pack(SOLE, epoch, last, 0, CLAIM_SIZE + #terms, 1, now + lease, stamp, hi, lo, now, sent,
        number, last, 0, 0, span, 0, terms)
    end
  end

  if record == nil then
    local list = {}
    if ops == 0 then
      if released >= 0 then list[1] = { kind = 1, stamp = released, hi = hi, lo = lo } end
      if stamp >= 0 then
        list[#list + 1] = { stamp = stamp, terms = terms, span = span, slot = 0, entered = false, token = 0, spent = 0 }
      end
    end
    for i = 1, ops do
      local op, flags = {}, nil
      op.kind, op.stamp, op.hi, op.lo, pos = read('<BdI4I4', batch, pos)
      if op.kind == 0 then
        flags, op.span, op.slot, op.token, op.spent, op.kept, op.kept_slot, op.record, op.terms, pos =
          read('<BHHdddHdHc0', batch, pos)
        op.entered, op.cool, op.kept = flags % 2 == 1, flags >= 4, flags % 4 >= 2 and op.kept
      end
      list[i] = op
    end
    if not apply then
      apply, review = make_rule(now, ceiling, epoch, grace_until, lone, hi, lo, sent, answers, pushes)
    end
    record, floor = apply(index, stored, list, floor)
  end

  if record then
    writes[written + 1], writes[written + 2], written = ARGV[index + 3], record, written + 2
  elseif stored then
    deletes = deletes or {}
    deletes[#deletes + 1] = ARGV[index + 3]
  end
end

-- Names whose clients died, and cooldowns that ended, are touched by nobody else.
if names > 0 and now >= sweep_at then
  if not review then
    apply, review = make_rule(now, ceiling, epoch, grace_until, lone, hi, lo, sent, answers, pushes)
  end
  local touched, dead = { [''] = true }, 0
  for i = 3, #ARGV do touched[ARGV[i]] = true end
  local page = call('HSCAN', key, cursor, 'COUNT', SWEEP_SIZE)
  local fields = page[2]
  for i = 1, math.min(#fields, 16 * SWEEP_SIZE), 2 do
    local record
    if not touched[fields[i]] then record, floor = review(fields[i + 1], floor) end
    if record then
      writes[written + 1], writes[written + 2], written = fields[i], record, written + 2
    elseif record == false then
      deletes, dead = deletes or {}, dead + 1
      deletes[#deletes + 1] = fields[i]
    end
  end
  cursor, sweep_at, unsaved = page[1], dead * 4 > SWEEP_SIZE and now or now + SWEEP_GAP, true
end

-- The floor is saved before the records that it stands for go, in case a write is refused.
if unsaved or floor > saved_floor then
  writes[2] = pack(MARKER, VERSION, replid, grace, voters_hi, voters_lo, epoch, grace_until, floor, latest,
    quiet_at, sweep_at, term, #cursor, cursor)
  call('HSET', key, unpack(writes, 1, written))
elseif written > 2 then
  call('HSET', key, unpack(writes, 3, written))
end
if deletes then call('HDEL', key, unpack(deletes)) end

for channel, notices in next, pushes do
  -- Without the right to publish, waiters find out by polling.
  redis.pcall('PUBLISH', channel, table.concat(notices))
end

local head = pack('<Bc16ddd', 0, replid, now, latest, in_grace and grace_until - now or 0)
return answers[1] and head .. table.concat(answers) or head
