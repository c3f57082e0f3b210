-- What happens on the second hop of `render/relay.rs`: which requests take it, pacing, and error pages.

local contract = require("contract")
local error_pages = require("error_pages")
local mirrors = require("mirrors")

local names, var = contract.relay, contract.var

local relay = {}

---@type {Maxconn: integer}?
local info

---Has the request take the hop, if its rule needs that.
---@param request Request
function relay.prepare(request)
  local txn = request.txn
  local needs_hop = request.error_pages or request.bandwidth
  -- A tunnel would hold its second place for hours, and has no use for it.
  if not (needs_hop or request.mirrors or request.deadline) or request:header("upgrade") then
    return
  end
  local backend = needs_hop and names.BACKEND
  info = info or core.get_info()
  -- A crowded replica sheds the requests that take the hop, and these two are not worth that.
  if txn.f:act_conn() < info.Maxconn / 2 then
    if request.mirrors and mirrors.start(request) then
      backend = names.COUNTING
    end
    if request.deadline then
      txn:set_var(var.DEADLINE, request.deadline)
      backend = names.COUNTING
    end
  end
  if backend then
    txn:set_priv(request)
    txn:set_var(var.RELAY, backend)
  end
end

---HAProxy paces a response from its first byte. So the free bytes raise the rate, by as much as
---makes the whole take the same time.
---@param bandwidth Bandwidth
---@param length integer?
---@return integer? bytes_per_second
local function rate_of(bandwidth, length)
  local rate, free = bandwidth.bytes_per_second, bandwidth.free_bytes
  if not length then
    return rate
  elseif length > free then
    return math.floor(math.min(rate * (length / (length - free)), 0x7fffffff))
  end
end

---The action for a response that has come back over the hop.
---@param txn TXN
function relay.on_response(txn)
  ---@type Request?
  local request = txn:get_priv()
  if not request then
    return
  end
  request.txn = txn
  local status, pages = txn.f:status(), request.error_pages
  local is_backends = not txn.sf:res_fhdr(names.OUTCOME):find("^0/")
  if pages and not (is_backends and pages.settings.spares_backend) then
    -- HAProxy crashes if a response enters Lua while this action still runs or waits.
    local has_steps = txn:get_var(var.RESPOND)
    txn:unset_var(var.RESPOND)
    local page = error_pages.fetch(pages, status)
    if page then
      local challenge = status == 401 and txn.f:res_fhdr("www-authenticate") or nil
      return request:send(page, { ["www-authenticate"] = challenge })
    elseif has_steps then
      txn:set_var(var.RESPOND, true)
    end
  end
  local length = tonumber(txn.sf:res_fhdr("content-length"), 10)
  local rate = request.bandwidth and rate_of(request.bandwidth, length)
  if rate then
    txn:set_var(var.BANDWIDTH, rate)
  end
end

return relay
