-- The two actions that the frontends call, for the requests that maps alone cannot route.

local filters = require("filters")
local Request = require("request")
local router = require("router")

---@param targets {backend: string, weight: integer}[]
---@return string backend
local function pick(targets)
  local total = 0
  for _, target in ipairs(targets) do
    total = total + target.weight
  end
  local draw = total > 0 and math.random(total) or math.huge
  for _, target in ipairs(targets) do
    draw = draw - target.weight
    if draw <= 0 then
      return target.backend
    end
  end
  return "holdfast.unavailable"
end

---@param txn TXN
local function route(txn)
  local request = Request.new(txn)
  if not request:normalise() then
    return request:reply(400, "The path is ambiguous.")
  end
  local site = router.site(txn:get_var("txn.site"))
  local rule = router.rule(site, request)
  local redirect = rule.https_redirect or "with_tls"
  local wants_tls = redirect == "always" or (redirect == "with_tls" and site.tls)
  if wants_tls and request:scheme() ~= "https" and not request:is_acme_challenge() then
    local location = "https://" .. request:host() .. txn.sf:pathq()
    return request:reply(308, nil, { location = location })
  end
  request.rule = rule
  if filters.run(rule.filters, request) then
    return
  end
  -- Last of all, so that an error above leaves the request without a backend.
  txn:set_var("txn.route", pick(rule.targets) .. "|never|" .. rule.origin)
end

---@param txn TXN
local function respond(txn)
  for _, step in ipairs(txn:get_priv()) do
    step(txn)
  end
end

core.register_action("route", { "http-req" }, route)
core.register_action("respond", { "http-after-res" }, respond)
