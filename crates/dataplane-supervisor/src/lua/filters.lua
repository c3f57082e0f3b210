-- The filters of `model/filter.rs`, by their serialised names. One that answers returns true.

---@type table<string, fun(settings: any, request: Request): boolean?>
local steps = {}

---@param edits {remove: string[]?, set: string[][]?, add: string[][]?}
---@param http HTTP
---@param side "req"|"res"
local function edit_headers(edits, http, side)
  for _, name in ipairs(edits.remove or {}) do
    http[side .. "_del_header"](http, name)
  end
  for _, header in ipairs(edits.set or {}) do
    http[side .. "_set_header"](http, header[1], header[2])
  end
  for _, header in ipairs(edits.add or {}) do
    http[side .. "_add_header"](http, header[1], header[2])
  end
end

function steps.request_headers(edits, request)
  edit_headers(edits, request.txn.http, "req")
end

function steps.response_headers(edits, request)
  request:on_response(function(txn)
    edit_headers(edits, txn.http, "res")
  end)
end

function steps.respond(status, request)
  return request:reply(status)
end

local filters = {}

---@param list table[]?
---@param request Request
---@return boolean answered
function filters.run(list, request)
  for _, filter in ipairs(list or {}) do
    local name, settings = next(filter)
    if steps[name](settings, request) then
      return true
    end
  end
  return false
end

return filters
