-- Leaky buckets, in the one Lua state that all threads share. Only limited routes wait for its lock.

-- For each bucket, the time in seconds at which it will be empty. Two generations bound the memory:
-- a client is forgotten once this many others have come since it was last seen.
local GENERATION = 100000
local young, old, count = {}, {}, 0

---@param key string
---@param empty_at number
local function remember(key, empty_at)
  if not young[key] then
    if count >= GENERATION then
      young, old, count = {}, young, 0
    end
    count = count + 1
  end
  young[key] = empty_at
end

---`txn.buckets` is the client's key, then `requests/seconds+burst` for each rate.
---@param txn TXN
local function count_request(txn)
  local client, rates = txn:get_var("txn.buckets"):match("^(%S+)(.*)")
  local clock = core.now()
  local now = clock.sec + clock.usec / 1e6
  local filled = {}
  for rate, requests, seconds, burst in rates:gmatch(" ((%d+)/(%d+)%+(%d+))") do
    local key, interval = client .. rate, seconds / requests
    local empty_at = math.max(young[key] or old[key] or now, now)
    if empty_at - now > (burst + 0.001) * interval then
      return remember(key, empty_at)
    end
    filled[key] = empty_at + interval
  end
  for key, empty_at in pairs(filled) do
    remember(key, empty_at)
  end
  txn:set_var("txn.within_rates", "yes")
end

core.register_action("count", { "http-req" }, count_request)
