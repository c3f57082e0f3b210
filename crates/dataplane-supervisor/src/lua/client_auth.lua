-- Checks a client's certificate. The handshake takes any, so that a refusal can be told over HTTP.

local contract = require("contract")
local program = require("program")
local Request = require("request")
local template = require("template")

---@param value boolean|integer|nil
---@return boolean
local function holds(value)
  -- HAProxy 3.0 hands booleans to Lua as numbers.
  return value == true or value == 1
end

---@param txn TXN
---@return "SUCCESS"|"NONE"|"FAILED"
local function verdict(txn)
  if not holds(txn.f:ssl_c_used()) then
    return "NONE"
  end
  -- Only a frontend whose handshakes go by each host's own authorities names the issuer.
  local is_own = txn:get_var(contract.var.ISSUER) ~= nil
  local errors = txn.f:ssl_c_verify() + txn.f:ssl_c_err() + txn.f:ssl_c_ca_err()
  return is_own and errors == 0 and "SUCCESS" or "FAILED"
end

---@param txn TXN
---@return string
local function escaped_pem(txn)
  local body = txn.sc:base64(txn.f:ssl_c_der()):gsub(("."):rep(64), "%0\n"):gsub("\n$", "")
  return Request.escape("-----BEGIN CERTIFICATE-----\n" .. body .. "\n-----END CERTIFICATE-----\n")
end

local client_auth = {}

---Whether two checks are alike: by the Secret that they name, or else by its content.
---@param tags string[]
---@param auth ClientCheck?
---@return boolean
function client_auth.is_alike(tags, auth)
  return auth ~= nil and (auth.tags[1] == tags[1] or auth.tags[2] == tags[2])
end

---@param site Site
---@param request Request
---@return boolean? answered
function client_auth.check(site, request)
  local auth, txn = site.client_check, request.txn
  if not auth then
    return
  end
  -- Not even a trusted proxy's are kept here.
  local told = request:headers()
  for _, name in ipairs({ "verify", "subject-dn", "issuer-dn", "cert" }) do
    told:remove("ssl-client-" .. name)
  end
  if request:is_acme_challenge() then
    request.is_exempt = true
    return
  -- Through an alias, the handshake went by the alias's own authorities.
  elseif
    not auth.has_authorities
    or (request.alias and not client_auth.is_alike(auth.tags, request.alias.client_check))
  then
    return request:reply(503, "This route is unavailable.")
  elseif holds(txn.f:ssl_fc()) and txn.sf:ssl_fc_sni():lower() ~= request:host() then
    return request:reply(421, "This host needs a connection of its own.")
  end
  local result = verdict(txn)
  if
    (result == "NONE" and auth.mode == "required")
    or (result == "FAILED" and auth.mode ~= "unchecked")
  then
    if auth.error_page then
      return request:reply(302, nil, { location = template.expand(auth.error_page, request) })
    end
    return request
      :because(contract.reason.client_certificate)
      :reply(400, "A valid client certificate is required.")
  end
  local subject = result ~= "NONE" and txn:get_var(contract.var.SUBJECT) or ""
  if auth.subject and not program.regex(auth.subject):exec(subject) then
    return request
      :because(contract.reason.client_certificate)
      :reply(403, "The client certificate is not allowed.")
  end
  told:set("ssl-client-verify", result)
  if result ~= "NONE" then
    told:set("ssl-client-subject-dn", subject)
    told:set("ssl-client-issuer-dn", txn:get_var(contract.var.ISSUER) or "")
    if auth.pass_certificate then
      told:set("ssl-client-cert", escaped_pem(txn))
    end
  end
end

return client_auth
