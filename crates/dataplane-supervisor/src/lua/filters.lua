-- The filters of `model/filter.rs`, by their serialised names.
-- One that has answered the request, or hands it back to the frontend, returns true.

local access = require("access")
local client_auth = require("client_auth")
local cors = require("cors")
local Request = require("request")
local template = require("template")

---@type table<string, fun(settings: any, request: Request): boolean?>
local steps = {
  sources = access.sources,
  limits = access.limits,
  basic_auth = access.basic_auth,
  external_auth = access.external_auth,
  cors = cors.nginx,
  cross_origin = cors.standard,
}

---@param edits {remove: string[]?, set: table[]?, add: table[]?}
---@param request Request
---@return fun(txn: TXN, side: "req"|"res")
local function header_edits(edits, request)
  local changes = {}
  for _, verb in ipairs({ "set", "add" }) do
    for _, header in ipairs(edits[verb] or {}) do
      changes[#changes + 1] = { verb, header[1], template.expand(header[2], request) }
    end
  end
  return function(txn, side)
    local http = txn.http
    for _, name in ipairs(edits.remove or {}) do
      http[side .. "_del_header"](http, name)
    end
    for _, change in ipairs(changes) do
      http[side .. "_" .. change[1] .. "_header"](http, change[2], change[3])
    end
  end
end

function steps.request_headers(edits, request)
  header_edits(edits, request)(request.txn, "req")
end

function steps.response_headers(edits, request)
  local apply = header_edits(edits, request)
  request:on_response(function(txn)
    apply(txn, "res")
  end)
end

function steps.client_auth(tags, request)
  local is_in_force = client_auth.is_alike(tags, request.site.client_auth)
  return not is_in_force and request:reply(503, "This route is unavailable.")
end

function steps.respond(status, request)
  return request:reply(status)
end

function steps.redirect(redirect, request)
  local location = template.expand(redirect.location, request)
  return request:reply(redirect.status, nil, { location = location })
end

function steps.capture(pattern, request)
  request.pattern, request.groups = pattern, nil
end

function steps.rewrite(target, request)
  -- A request that skipped authentication must not be turned into one for another path.
  if request.is_exempt then
    return
  end
  local path, query = template.expand(target, request):match("^/?([^?]*)%??(.*)")
  if Request.has_dot_segment("/" .. path) then
    return request:reply(400, "The path is ambiguous.")
  end
  if query ~= "" then
    local own = request:query()
    request.txn.http:req_set_query(own ~= "" and query .. "&" .. own or query)
  end
  request.txn.http:req_set_path("/" .. path)
end

function steps.body_limit(limit, request)
  request.txn:set_var("txn.own_body_limit", true)
  local length = tonumber(request:header("content-length") or "0")
  return limit > 0 and length > limit and request:reply(413, "The body is too large.")
end

function steps.upstream(upstream, request)
  local txn = request.txn
  txn:set_var("txn.upstream", true)
  if upstream.connect_millis then
    txn:set_var("txn.connect", upstream.connect_millis)
  end
  if upstream.silence_millis then
    txn:set_var("txn.silence", upstream.silence_millis)
    if not upstream.spares_websockets then
      txn:set_var("txn.tunnel", upstream.silence_millis)
    end
    txn:set_var("txn.client_silence", math.max(upstream.silence_millis, 60000))
  end
  if upstream.replay_any_method then
    txn:set_var("txn.replay", true)
  end
end

---@param filter table
---@param request Request
---@return boolean? stopped
local function step(filter, request)
  local name, settings = next(filter)
  return steps[name](settings, request)
end

local filters = {}

---Runs the filters that have not run yet.
---@param request Request
---@return boolean stopped
function filters.run(request)
  local list = request.rule.filters or {}
  if request.resume then
    local resume = request.resume
    request.resume = nil
    if resume(request) then
      return true
    end
  end
  while request.filters_run < #list do
    request.filters_run = request.filters_run + 1
    if step(list[request.filters_run], request) then
      return true
    end
  end
  return false
end

---@param target {filters: table[]?}
---@param request Request
---@return boolean stopped
function filters.run_for(target, request)
  for _, filter in ipairs(target.filters or {}) do
    if step(filter, request) then
      return true
    end
  end
  return false
end

return filters
