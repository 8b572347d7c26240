-- Part 2 of 3: one name's claims. It restates `Queue`.
--
-- Every batch makes the outer functions anew, and pays for each variable that they capture.
-- So they take arguments instead.

local function push(pushes, its_hi, its_lo, notice)
  local channel = string.format('%s:%08x%08x', KEYS[1], its_hi, its_lo)
  if pushes[channel] then table.insert(pushes[channel], notice) else pushes[channel] = { '\1', notice } end
end

-- A new vote's number, and the last token that it reserves.
local function number_vote(recorded, stamp, span, ceiling)
  local number = math.max(recorded + 1, math.min(stamp, ceiling))
  return number, math.max(number, math.min(number + span - 1, ceiling))
end

-- A function, so that a batch which needs none of this does not pay for making it.
local function make_rule(now, ceiling, epoch, grace_until, lone, hi, lo, sent, answers, pushes)
  local pack, read = struct.pack, struct.unpack
  local MAX_CLAIMS, EXCLUSIVE, SHARED = 20000, 0, 65535
  local RELEASE, REVOKE = 1, 2
  local VOTED, WAITING, REVOKED, OTHER_LIMIT, FULL = 0, 1, 2, 3, 4
  local YIELDS, BEHIND, COOLDOWN, GRACE = 0, 1, 2, 3
  local HEAD, PARSE, STORE = '<ddd', '<HBddI4I4dddddHHHddH', '<HBddI4I4dddddHHHc0'
  local ANSWER, PUSH = '<HddBddH', '<Hc0ddBddH'

  -- The queue in hand. `claims[i]` is false for a plain waiter that nothing has
  -- looked at, and `spots[i]` is its offset in `record` times 2^16 plus its size.
  local record, recorded, cool, claims, spots, count

  local function get(i)
    local claim = claims[i]
    if claim then return claim end
    local at = (spots[i] - spots[i] % 65536) / 65536
    local size, flags, expires, stamp, its_hi, its_lo, since, its_sent, number, reserved, token, voted_slot,
      span, slot, lease, cooldown, mode = read(PARSE, record, at)
    claim = {
      expires = expires, stamp = stamp, hi = its_hi, lo = its_lo, since = since, sent = its_sent,
      number = flags % 2 == 1 and number, reserved = reserved, token = token, voted_slot = voted_slot,
      span = span, slot = slot, lease = lease, cooldown = cooldown, mode = mode,
      entered = flags % 4 >= 2, revoked = flags % 8 >= 4, asked = flags % 16 >= 8, cooled = flags >= 16,
    }
    claims[i] = claim
    return claim
  end

  -- Returns whether the record was of an earlier epoch.
  local function load(stored, floor)
    record, recorded, cool, claims, spots, count = stored, floor, 0, {}, {}, 0
    if not record then return false end
    local its_epoch, at
    its_epoch, recorded, cool, at = read(HEAD, record)
    if cool <= now then cool = 0 end
    if its_epoch ~= epoch then
      recorded = math.max(recorded, floor)
      return true
    end
    local last = #record
    while at <= last do
      local size, flags, expires = read('<HBd', record, at)
      if expires > now then
        count = count + 1
        claims[count], spots[count] = false, at * 65536 + size
        if flags ~= 0 then get(count) end
      end
      at = at + size
    end
    return false
  end

  -- The new record, or false if there is nothing to keep, and the new floor. Unchanged claims are copied in runs.
  local function store(floor)
    if count == 0 and cool == 0 then return false, math.max(floor, recorded) end
    local parts, from, to = { pack(HEAD, epoch, recorded, cool) }, 1, 1
    for i = 1, count do
      local c, size = claims[i], spots[i] % 65536
      local at = (spots[i] - size) / 65536
      local changed = c and c.tell
      if changed or at ~= to then
        if to > from then parts[#parts + 1] = string.sub(record, from, to - 1) end
        from, to = at, at
      end
      if changed then
        local terms = c.terms or string.sub(record, at + CLAIM_SIZE, at + size - 1)
        local flags = (c.entered and 2 or 0) + (c.revoked and 4 or 0)
        if c.number then flags = flags + 1 + (c.asked and 8 or 0) + (c.cooled and 16 or 0) end
        parts[#parts + 1] = pack(STORE, CLAIM_SIZE + #terms, flags, c.expires, c.stamp, c.hi, c.lo, c.since,
          c.sent, c.number or 0, c.reserved, c.token, c.voted_slot, c.span, c.slot, terms)
      else
        to = at + size
      end
    end
    if to > from then parts[#parts + 1] = string.sub(record, from, to - 1) end
    return table.concat(parts), floor
  end

  -- The ticket's place, and whether it is there.
  local function find(stamp, its_hi, its_lo)
    local low, high = 1, count
    while low <= high do
      local i = (low + high - (low + high) % 2) / 2
      local c, s, h, l = claims[i]
      if c then
        s, h, l = c.stamp, c.hi, c.lo
      else
        s, h, l = read('<dI4I4', record, (spots[i] - spots[i] % 65536) / 65536 + 11)
      end
      local order = s ~= stamp and s - stamp or h ~= its_hi and h - its_hi or l - its_lo
      if order == 0 then return i, true elseif order < 0 then low = i + 1 else high = i - 1 end
    end
    return low, false
  end

  local function is_limited(mode) return mode ~= EXCLUSIVE and mode ~= SHARED end

  -- Returns the claim, or else nil and why it is turned away.
  local function join(op)
    local i, found = find(op.stamp, hi, lo)
    if found then return get(i) end
    local lease, cooldown, mode = read('<ddH', op.terms)
    if not op.entered then
      if count >= MAX_CLAIMS then return nil, FULL, 0 end
      for other = 1, is_limited(mode) and count or 0 do
        local theirs = get(other).mode
        if theirs == mode then break elseif is_limited(theirs) then return nil, OTHER_LIMIT, theirs end
      end
    end
    local claim = {
      expires = 0, stamp = op.stamp, hi = hi, lo = lo, since = now, sent = sent, number = false, reserved = 0,
      token = 0, voted_slot = 0, span = 0, slot = 0, lease = lease, cooldown = cooldown, mode = mode,
      entered = false, revoked = false, terms = op.terms,
    }
    table.insert(claims, i, claim)
    table.insert(spots, i, 0)
    count = count + 1
    return claim
  end

  local function renew(c, op)
    c.tell = true
    if c.revoked or sent < c.sent then return end
    c.expires, c.sent, c.span, c.slot = now + c.lease, sent, op.span, op.slot
    c.entered = c.entered or op.entered
    if op.token > c.token then c.token = op.token end
    if c.number and c.number <= op.spent then c.number = false end
    c.asked = c.asked and not c.entered
    if not op.kept then return end
    if not c.number and now < grace_until then
      c.number, c.voted_slot, c.reserved, c.asked, c.cooled = op.kept, op.kept_slot, 0, false, false
    end
    if c.number ~= op.kept then return end
    c.reserved, recorded = math.max(c.reserved, op.record), math.max(recorded, op.record)
    if op.cool and c.cooldown > 0 and not c.cooled then
      c.cooled, cool = true, math.max(cool, now + c.cooldown)
    end
  end

  local function is_uncooled(c) return c.cooldown > 0 and not c.cooled end

  local function is_yet_to_cool(c) return c.cooldown > 0 and c.token == 0 end

  local function conflicts(c, mode, uncooled)
    return mode == EXCLUSIVE or mode ~= c.mode or (uncooled and is_yet_to_cool(c))
  end

  -- Places are in ticket order.
  local function is_firm(holder, i)
    return lone or claims[holder].entered or (not claims[i].entered and holder < i)
  end

  local function ask(holder)
    if not holder.asked then holder.asked, holder.tell = true, true end
  end

  local function ask_for_yields(i)
    local all = true
    for other = 1, count do
      local holder = claims[other]
      if holder and holder.number and conflicts(claims[i], holder.mode, is_uncooled(holder)) then
        if is_firm(other, i) then all = false else ask(holder) end
      end
    end
    return all
  end

  local function slot_for(i, slots)
    local c = claims[i]
    if not is_limited(c.mode) then return 0 end
    for step = 0, c.entered and 0 or c.mode - 1 do
      local slot = (c.slot + step) % c.mode
      if not slots[slot] or not is_firm(slots[slot], i) then return slot end
    end
  end

  -- Returns the place of the claim, if any, that waits only for yields.
  local function cast_votes()
    if now < grace_until then return end
    local mode, uncooled, slots = nil, false, {}
    local function add(i, c)
      mode = (not mode or mode == c.mode) and c.mode or EXCLUSIVE
      uncooled = uncooled or is_uncooled(c)
      if is_limited(c.mode) then slots[c.voted_slot] = i end
    end
    for i = 1, count do
      local c = claims[i]
      if c and c.number then add(i, c) end
    end
    for pass = 1, cool == 0 and 2 or 1 do
      for i = 1, count do
        local c = claims[i] or (pass == 2 and get(i))
        if c and not c.number and not c.revoked and c.entered == (pass == 1) and
          (cool == 0 or not is_yet_to_cool(c)) then
          if mode and conflicts(c, mode, uncooled) then return ask_for_yields(i) and i end
          local slot = slot_for(i, slots)
          if not slot then return end
          if slots[slot] then
            ask(claims[slots[slot]])
            return i
          end
          c.number, recorded = number_vote(recorded, c.stamp, c.span, ceiling)
          c.reserved, c.voted_slot, c.asked, c.cooled = recorded, slot, false, false
          c.since, c.tell = now, true
          add(i, c)
        end
      end
    end
  end

  local function tell_owners(index, awaits_yields)
    local obstacle, ends = BEHIND, nil
    if now < grace_until then
      obstacle, ends = GRACE, grace_until
    elseif cool > 0 then
      obstacle, ends = COOLDOWN, cool
    else
      for i = 1, count do
        local c = claims[i]
        if c and c.number and (not ends or c.expires < ends) then ends = c.expires end
      end
    end
    for i = 1, count do
      local c = claims[i]
      if c and c.tell then
        local code, a, b, slot = WAITING, awaits_yields == i and YIELDS or obstacle, (ends or now) - now, 0
        if c.revoked then
          code = REVOKED
        elseif c.number then
          code = VOTED + (c.asked and 8 or 0) + (c.cooled and 16 or 0)
          a, b, slot = c.number, c.reserved, c.voted_slot
        end
        if c.hi == hi and c.lo == lo then
          answers[#answers + 1] = pack(ANSWER, index, c.stamp, c.sent, code, a, b, slot)
        else
          local name = ARGV[index + 3]
          push(pushes, c.hi, c.lo, pack(PUSH, #name, name, c.stamp, c.sent, code, a, b, slot))
        end
      end
    end
  end

  -- Applies `ops` to the name at `index`, and returns its new record and the new floor.
  local function apply(index, stored, ops, floor)
    load(stored, floor)
    for _, op in ipairs(ops) do
      if op.kind == RELEASE or op.kind == REVOKE then
        local i, found = find(op.stamp, op.hi, op.lo)
        if found and op.kind == REVOKE then
          local claim = get(i)
          claim.revoked, claim.tell = true, true
        elseif found then
          table.remove(claims, i)
          table.remove(spots, i)
          count = count - 1
        end
      else
        local claim, code, limit = join(op)
        if claim then
          renew(claim, op)
        else
          answers[#answers + 1] = pack(ANSWER, index, op.stamp, sent, code, limit, 0, 0)
        end
      end
    end
    tell_owners(index, cast_votes())
    return store(floor)
  end

  -- What is left of a record that nobody has touched: false, or a new record, or nil for no change.
  local function review(stored, floor)
    if load(stored, floor) or (count == 0 and cool == 0) then return store(floor) end
    return nil, floor
  end

  return apply, review
end
