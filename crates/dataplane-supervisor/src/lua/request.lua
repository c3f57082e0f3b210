-- One request, as the router and the filters see it.

local program = require("program")

---@class Request
---@field txn TXN
---@field path string decoded, with slashes merged and dot segments resolved
---@field rule table the rule that took it
local Request = {}
Request.__index = Request

---@param txn TXN
---@return Request
function Request.new(txn)
  return setmetatable({ txn = txn }, Request)
end

---@param character string
---@return string
local function escape(character)
  return string.format("%%%02X", character:byte())
end

---Spells a decoded path as `UrlPath` does.
---@param path string
---@return string
function Request.spell(path)
  return (path:gsub("[^%w/._~:@!&()*+,=-]", escape))
end

---@param text string
---@return string text that is safe as one value in a query
function Request.escape(text)
  return (text:gsub("[^%w._~-]", escape))
end

---@param path string
---@return string
local function resolve_dot_segments(path)
  local kept, dots = {}, nil
  for segment in path:gmatch("/([^/]*)") do
    dots = segment:gsub("%%2[eE]", ".")
    if dots == ".." then
      repeat
        local dropped = table.remove(kept)
      until dropped ~= ""
    elseif dots ~= "." then
      kept[#kept + 1] = segment
    end
  end
  if dots == "." or dots == ".." then
    kept[#kept + 1] = ""
  end
  return "/" .. table.concat(kept, "/")
end

---@param decoded string
---@return boolean
local function has_dot_segment(decoded)
  return (decoded .. "/"):find("[/\\]%.%.?[/\\;]") ~= nil
end

---Works out the path to match. Dot segments are resolved for the backend too, so that it cannot
---read the path in another way. Escapes and repeated slashes reach it as they came.
---@return boolean false if backends could disagree on what the path means
function Request:normalise()
  local raw = self.txn.sf:path()
  local path = program.unescape(raw)
  if has_dot_segment(path) then
    raw = resolve_dot_segments(raw)
    path = program.unescape(raw)
    if has_dot_segment(path) then
      return false
    end
    self.txn.http:req_set_path(raw)
  end
  self.path = path:gsub("//+", "/")
  return not path:find("\0", 1, true)
end

---@param name string
---@return string?
function Request:header(name)
  return self.txn.f:req_fhdr(name)
end

---@param name string
---@return string?
function Request:cookie(name)
  return self.txn.f:req_cook(name)
end

---@param name string
---@return string?
function Request:parameter(name)
  for key, value in self.txn.sf:query():gmatch("([^&=]+)=?([^&]*)") do
    if program.unescape(key) == name then
      return program.unescape((value:gsub("%+", " ")))
    end
  end
end

---@return string host without a port
function Request:host()
  return self.txn.sc:host_only(self:header("host") or "")
end

---@return string scheme that the client used, as far as trusted proxies tell
function Request:scheme()
  return self.txn.sf:req_hdr("x-forwarded-proto", 1):lower()
end

---@return boolean
function Request:is_acme_challenge()
  return self.path:find("^/%.well%-known/acme%-challenge/") ~= nil
end

---Runs a step on the response, whether a backend or HAProxy itself makes it.
---@param step fun(txn: TXN)
function Request:on_response(step)
  if not self.steps then
    self.steps = {}
    self.txn:set_priv(self.steps)
    self.txn:set_var("txn.respond", true)
  end
  self.steps[#self.steps + 1] = step
end

---Answers the request here.
---@param status integer
---@param message string?
---@param headers table<string, string>?
---@return true
function Request:reply(status, message, headers)
  local reply = self.txn:reply({ status = status })
  if message then
    reply:add_header("content-type", "text/plain")
    reply:set_body(message .. "\n")
  end
  for name, value in pairs(headers or {}) do
    reply:add_header(name, value)
  end
  self.txn:done(reply)
  return true
end

return Request
