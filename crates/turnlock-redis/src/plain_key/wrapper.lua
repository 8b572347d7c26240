-- Holds a name's classic key, as `SET name value NX PX` would, for as long as the name has claims.
--
-- `apply` is the usual script. After its ARGV comes each name's longest lease in milliseconds, or 0
-- if none is claimed. If a classic client has any of the claimed names, nothing is done, and the reply
-- lists their places. The names are not in KEYS, where one that the ACL denies would fail every batch
-- that releases it, and with that the renewals of all the others.

local call, ours, names = redis.call, KEYS[1], (#ARGV - 2) / 2
local first, leases, taken = #ARGV - names, {}, {}
for i = names, 1, -1 do leases[i], ARGV[first + i] = tonumber(ARGV[first + i]), nil end

local held = {}
for i = 1, names do
  local value = redis.pcall('GET', ARGV[i + 2])
  -- A key of another type is in the way, as it is for `SET NX`.
  if type(value) == 'table' and leases[i] > 0 and not string.find(value.err, 'WRONGTYPE', 1, true) then
    return value
  end
  held[i] = value == ours
  if value and not held[i] and leases[i] > 0 then taken[#taken + 1] = i - 1 end
end
if taken[1] then return taken end

-- The keys come first, so that no vote is cast if they are refused.
for i = 1, names do
  if leases[i] > 0 and (not held[i] or call('PTTL', ARGV[i + 2]) < leases[i]) then
    call('SET', ARGV[i + 2], ours, 'PX', leases[i])
    held[i] = true
  end
end

local answer = apply()

-- While the voter is in its grace, a key may stand for a holder that it has forgotten.
if type(answer) == 'string' and string.sub(answer, 1, 1) == '\0' and struct.unpack('<d', answer, GRACE_AT) == 0 then
  for i = 1, names do
    local record = held[i] and call('HMGET', ours, ARGV[i + 2])[1]
    if held[i] and (not record or #record <= RECORD_HEAD) then call('DEL', ARGV[i + 2]) end
  end
end
return answer
