-- The two CORS filters of `model/filter.rs`.

local template = require("template")

local cors = {}

---@param origins {start: string, ["end"]: string?}[]
---@param origin string in lower case
---@param wildcard string the Lua pattern of what a wildcard takes
---@return boolean
local function accepts(origins, origin, wildcard)
  for _, allowed in ipairs(origins) do
    local start, ending = allowed.start, allowed["end"]
    if not ending then
      if origin == start then
        return true
      end
    elseif origin:sub(1, #start) == start and origin:sub(#origin - #ending + 1) == ending then
      if origin:sub(#start + 1, #origin - #ending):find(wildcard) then
        return true
      end
    end
  end
  return false
end

---@param txn TXN
---@param origin string
---@param headers string[][]
local function allow(txn, origin, headers)
  txn.http:res_set_header("access-control-allow-origin", origin)
  for _, header in ipairs(headers) do
    txn.http:res_set_header(header[1], header[2])
  end
end

---@param settings table
---@param request Request
---@return boolean? answered
function cors.nginx(settings, request)
  local origin = settings.origins and (request:header("origin") or "") or "*"
  local accepted = not settings.origins or accepts(settings.origins, origin:lower(), "^[%w-]+$")
  request:on_response(function(txn)
    if settings.origins then
      txn.http:res_add_header("vary", "Origin")
    end
    if accepted then
      allow(txn, origin, settings.headers)
    end
  end)
  return accepted and request.txn.sf:method() == "OPTIONS" and request:reply(204)
end

---@param settings table
---@param request Request
---@return boolean? answered
function cors.standard(settings, request)
  local origin = request:header("origin")
  local accepted = origin and (not settings.origins or accepts(settings.origins, origin:lower(), "^[%w._-]+$"))
  request:on_response(function(txn)
    txn.http:res_add_header("vary", "Origin")
    -- The route's policy holds, whatever the backend says.
    txn.http:res_del_header("access-control-allow-origin")
    txn.http:res_del_header("access-control-allow-credentials")
    if accepted then
      allow(txn, origin, settings.headers)
    end
  end)
  if origin and request.txn.sf:method() == "OPTIONS" and request:header("access-control-request-method") then
    local headers = {}
    for _, header in ipairs(accepted and settings.preflight or {}) do
      local value = template.expand(header[2], request)
      headers[header[1]] = value ~= "" and value or nil
    end
    return request:reply(204, nil, headers)
  end
end

return cors
