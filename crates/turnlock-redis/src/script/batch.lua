-- Part 3 of 3: applying the batch, saving it, and waking other clients.

local SWEEP_GAP, SWEEP_SIZE = 50000, 64
local SOLE = '<dddHBddI4I4dddddHHHc0'

-- A short path for a busy lock: the first claim has left, the others from `at` on merely wait, and
-- the sender may join at the back. Returns the new record, or nil for the whole rule to decide.
local function hand_over(index, stored, at, recorded, stamp, span, terms, lease)
  local size, flags, expires, its_stamp, its_hi, its_lo, _, its_sent, _, _, token, _, its_span, slot, _, _, mode =
    read('<HBddI4I4dddddHHHddH', stored, at)
  if flags ~= 0 or expires <= now or mode ~= 0 or (its_hi == hi and its_lo == lo) then return end
  -- A shorter record cannot have the most claims allowed.
  if #stored > 1e6 then return end
  local after, last_stamp = at + size, its_stamp
  while after <= #stored do
    local other_size, other_flags, other_expires
    other_size, other_flags, other_expires, last_stamp = read('<HBdd', stored, after)
    if other_flags ~= 0 or other_expires <= now then return end
    after = after + other_size
  end
  if stamp >= 0 and stamp <= last_stamp then return end

  local number, last = number_vote(recorded, its_stamp, its_span)
  local name, joiner = ARGV[index + 3], ''
  push(its_hi, its_lo, pack('<Hc0ddBddH', #name, name, its_stamp, its_sent, 0, number, last, 0))
  if stamp >= 0 then
    answers[#answers + 1] = pack('<HddBddH', index, stamp, sent, 1, 1, expires - now, 0)
    joiner = pack('<HBddI4I4dddddHHHc0', CLAIM_SIZE + #terms, 0, now + lease, stamp, hi, lo, now, sent,
      0, 0, 0, 0, span, 0, terms)
  end
  return pack(SOLE, epoch, last, 0, size, 1, expires, its_stamp, its_hi, its_lo, now, its_sent, number, last,
    token, 0, its_span, slot, '') .. string.sub(stored, at + CLAIM_SIZE) .. joiner
end

local writes, written, deletes = { '', '' }, 2, nil
local apply, review
local terms, lease
local in_grace, names = now < grace_until, #ARGV - 2

for index = 0, names - 1 do
  local stored, record = records[index + 2], nil
  local ops, released, stamp, span, new_terms
  ops, released, stamp, span, new_terms, pos = read('<HddHHc0', batch, pos)
  if new_terms ~= '' then terms, lease = new_terms, read('<d', new_terms) end

  -- The usual run is a release, a new exclusive claim or both, most often on a name that nobody else wants.
  if ops == 0 and not in_grace then
    local recorded = not stored and floor
    if stored and released >= 0 and #stored > 24 then
      local its_epoch, its_recorded, cool, size, _, _, its_stamp, its_hi, its_lo = read('<dddHBddI4I4', stored)
      if its_stamp == released and its_lo == lo and its_hi == hi and its_epoch == epoch and cool == 0 then
        if #stored == 24 + size then
          recorded = its_recorded
        else
          record = hand_over(index, stored, 25 + size, its_recorded, stamp, span, terms, lease)
        end
      end
    end
    if recorded and stamp < 0 then
      record = false
      if recorded > floor then floor = recorded end
    elseif recorded then
      local number, last = stamp, stamp + span - 1
      -- A vote of just what was asked for goes without saying.
      if number <= recorded or last > ceiling then
        number, last = number_vote(recorded, stamp, span)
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
    if not apply then apply, review = make_rule() end
    record = apply(index, stored, list)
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
  if not apply then apply, review = make_rule() end
  local touched, dead = { [''] = true }, 0
  for i = 3, #ARGV do touched[ARGV[i]] = true end
  local page = call('HSCAN', key, cursor, 'COUNT', SWEEP_SIZE)
  local fields = page[2]
  for i = 1, math.min(#fields, 16 * SWEEP_SIZE), 2 do
    local record
    if not touched[fields[i]] then record = review(fields[i + 1]) end
    if record then
      writes[written + 1], writes[written + 2], written = fields[i], record, written + 2
    elseif record == false then
      deletes, dead = deletes or {}, dead + 1
      deletes[#deletes + 1] = fields[i]
    end
  end
  cursor, sweep_at = page[1], dead * 4 > SWEEP_SIZE and now or now + SWEEP_GAP
end

-- The floor is saved before the records that it stands for go, in case a write is refused.
if names > 0 or forgot then
  writes[2] = pack(MARKER, VERSION, replid, grace, voters_hi, voters_lo, epoch, grace_until, floor, latest,
    quiet_at, sweep_at, term, #cursor, cursor)
  call('HSET', key, unpack(writes, 1, written))
  if deletes then call('HDEL', key, unpack(deletes)) end
end

if pushes then
  for channel, notices in pairs(pushes) do
    -- Without the right to publish, waiters find out by polling.
    redis.pcall('PUBLISH', channel, table.concat(notices))
  end
end

answers[1] = pack('<Bc16ddd', 0, replid, now, latest, in_grace and grace_until - now or 0)
return answers[2] and table.concat(answers) or answers[1]
