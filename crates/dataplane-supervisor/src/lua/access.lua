-- The filters that decide who may use a route, and how much.

local agent = require("agent")
local template = require("template")

local access = {}

---@param networks string[]?
---@param request Request
---@return boolean
local function is_within(networks, request)
  if not networks or not networks[1] then
    return false
  end
  if not networks.parsed then
    local parsed = {}
    for index, network in ipairs(networks) do
      parsed[index] = assert(core.parse_addr(network))
    end
    networks.parsed = parsed
  end
  request.address = request.address or assert(core.parse_addr(request.txn.sf:src()))
  for _, network in ipairs(networks.parsed) do
    if core.match_addr(request.address, network) then
      return true
    end
  end
  return false
end

---@param sources {deny: string[]?, allow: string[]?, or_authenticated: boolean?}
---@param request Request
---@return boolean? answered
function access.sources(sources, request)
  local allowed = not sources.allow or is_within(sources.allow, request)
  -- A challenge skips authentication, which must not become a way round the list.
  local may_authenticate = sources.or_authenticated and not request:is_acme_challenge()
  if is_within(sources.deny, request) or not (allowed or may_authenticate) then
    return request:reply(403, "Forbidden.")
  end
  request.is_trusted = allowed and sources.or_authenticated
end

---Counts are shared between threads, which this Lua state is not. So it says what to count, and the
---frontend has that counted and then resumes the filters.
---@param limits {scope: string, rates: table[], concurrent: integer?, exempt: string[]}
---@param request Request
---@return boolean? paused
function access.limits(limits, request)
  if is_within(limits.exempt, request) then
    return
  end
  local txn = request.txn
  local client = limits.scope .. request.txn.sf:src()
  local buckets = { client }
  for index, rate in ipairs(limits.rates) do
    buckets[index + 1] = rate.requests .. "/" .. rate.seconds .. "+" .. rate.burst
  end
  txn:set_var("txn.buckets", table.concat(buckets, " "))
  if limits.concurrent then
    txn:set_var("txn.client", client)
  end
  txn:set_priv(request)
  request.resume = function()
    local open = limits.concurrent and request.txn.f:sc_conn_cur(0) or 0
    local within = request.txn:get_var("txn.within_rates") == "yes"
    if not within or open > (limits.concurrent or 0) then
      return request:reply(503, "Too many requests.")
    end
  end
  return true
end

---@param request Request
---@return boolean
local function skips_authentication(request)
  request.is_exempt = request.is_exempt or (not request.is_trusted and request:is_acme_challenge())
  return request.is_trusted or request.is_exempt
end

-- Credentials that were right, so that a slow hash is computed once and not for each request.
local known, known_count = {}, 0

---@param auth {passwords: string, revision: string, challenge: string}
---@param request Request
---@return boolean? answered
function access.basic_auth(auth, request)
  local credentials = request:header("authorization")
  request.txn.http:req_del_header("authorization")
  if skips_authentication(request) then
    return
  end
  local key = auth.revision .. (credentials or "")
  if known[key] then
    return
  end
  local status = 401
  if credentials and #credentials < 1024 then
    status = agent.ask("GET", { "x-holdfast-passwords: " .. auth.passwords, "authorization: " .. credentials })
  end
  if status == 401 then
    return request:reply(401, "Unauthorized.", { ["www-authenticate"] = auth.challenge })
  elseif status ~= 200 then
    return request:reply(503, "The password cannot be checked.")
  end
  if known_count >= 4096 then
    known, known_count = {}, 0
  end
  known[key], known_count = true, known_count + 1
end

-- Grows with each subrequest. An `auth-url` that leads back to its own route would never end.
local DEPTH = "x-holdfast-depth"

-- Headers about the client's own connection and body, and those that steer the agent.
local NOT_FORWARDED = {
  "connection", "content-length", "expect", "keep-alive", "te", "transfer-encoding", "upgrade",
  "x-holdfast-passwords", "x-holdfast-url",
}

---@param auth table
---@param request Request
---@return string[] lines
local function subrequest_headers(auth, request)
  local headers = request.txn.http:req_get_headers()
  for _, header in ipairs(auth.request_headers) do
    headers[header[1]] = { [0] = template.expand(header[2], request) }
  end
  for _, name in ipairs(NOT_FORWARDED) do
    headers[name] = nil
  end
  headers[DEPTH] = { [0] = (request:header(DEPTH) or "") .. "i" }
  -- Anyone can make an alias, so `$host` is the host that the alias stands for.
  local asker = request
  if request.alias then
    local host = request.site.key:match("/(.*):")
    asker = setmetatable({ named_host = host }, { __index = request })
  end
  local lines = { "x-holdfast-url: " .. template.expand(auth.url, asker) }
  for name, values in pairs(headers) do
    for index = 0, #values do
      lines[#lines + 1] = name .. ": " .. values[index]
    end
  end
  return lines
end

---@param auth {url: table, method: string, request_headers: table[], response_headers: string[], sign_in: table?}
---@param request Request
---@return boolean? answered
function access.external_auth(auth, request)
  local status, headers = 200, {}
  if #(request:header(DEPTH) or "") >= 2 then
    status = 508
  elseif not skips_authentication(request) then
    status, headers = agent.ask(auth.method, subrequest_headers(auth, request))
  end
  if headers["set-cookie"] then
    request:on_response(function(txn)
      for _, line in ipairs(headers["set-cookie"]) do
        txn.http:res_add_header("set-cookie", line)
      end
    end)
  end
  if status == 401 and auth.sign_in then
    return request:reply(302, nil, { location = template.expand(auth.sign_in, request) })
  elseif status == 401 then
    local challenge = headers["www-authenticate"]
    return request:reply(401, "Unauthorized.", { ["www-authenticate"] = challenge and table.concat(challenge, ", ") })
  elseif status == 403 then
    return request:reply(403, "Forbidden.")
  elseif status < 200 or status > 299 then
    return request:reply(500, "The authentication server failed.")
  end
  for _, name in ipairs(auth.response_headers) do
    request.txn.http:req_del_header(name)
    for _, value in ipairs(headers[name] or {}) do
      request.txn.http:req_add_header(name, value)
    end
  end
end

return access
