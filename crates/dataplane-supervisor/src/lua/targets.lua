-- Picks one of a rule's backends, and ties the request to an endpoint of it.

local template = require("template")

-- The cookie that the `cookie` profile reads and writes. Clients never see it.
local ENDPOINT = "holdfast-endpoint"

---@param cookie {name: string, tag: string, attributes: string, expires: integer?}
---@param request Request
local function stick(cookie, request)
  local txn = request.txn
  local tag, endpoint = (request:cookie(cookie.name) or ""):match("^(%x+)%.(%x+)$")
  if tag == cookie.tag then
    txn.http:req_add_header("cookie", ENDPOINT .. "=" .. endpoint)
  end
  request:on_response(function(response)
    local chosen = response.f:res_cook(ENDPOINT)
    if not chosen then
      return
    end
    local lines = response.http:res_get_headers()["set-cookie"]
    response.http:res_del_header("set-cookie")
    for index = 0, #lines do
      if lines[index]:sub(1, #ENDPOINT + 1) ~= ENDPOINT .. "=" then
        response.http:res_add_header("set-cookie", lines[index])
      end
    end
    local line = cookie.name .. "=" .. cookie.tag .. "." .. chosen
    if cookie.expires then
      line = line .. os.date("!; Expires=%a, %d %b %Y %H:%M:%S GMT", os.time() + cookie.expires)
    end
    response.http:res_add_header("set-cookie", line .. cookie.attributes)
  end)
end

local targets = {}

---@param list {backend: string, weight: integer}[]
---@return table? target
function targets.draw(list)
  local total = 0
  for _, target in ipairs(list) do
    total = total + target.weight
  end
  local left = total > 0 and math.random(total) or math.huge
  for _, target in ipairs(list) do
    left = left - target.weight
    if left <= 0 then
      return target
    end
  end
end

---@param request Request
---@return table target
function targets.pick(request)
  local target = targets.draw(request.rule.targets) or { backend = "holdfast.unavailable" }
  local affinity = target.affinity
  if affinity and affinity.hash then
    request.txn:set_var("txn.hash", template.expand(affinity.hash, request))
  elseif affinity then
    stick(affinity.cookie, request)
  end
  return target
end

return targets
