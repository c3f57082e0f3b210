-- One request, as the router and the filters see it.

local contract = require("contract")
local error_pages = require("error_pages")
local headers = require("headers")
local program = require("program")

---@class Request
---@field txn TXN
---@field path string decoded, with slashes merged and dot segments resolved
---@field target string the path and query, before any rewrite
---@field rule RuleProgram the rule that took it
---@field site Site
---@field alias Site? the site of its own host, if that only stands for `site`
---@field named_host string? in place of its own
---@field filters_run integer
---@field pattern string? that of the last `capture` step
---@field groups string[]? what it took
---@field on_responses (fun(response: Headers))[]?
---@field resume (fun(request: Request): boolean?)? what a paused filter has left to do
---@field error_pages PageRequest?
---@field bandwidth Bandwidth?
---@field mirrors Mirror[]?
---@field reason string? why it is refused, where the status does not say
---@field deadline integer? in milliseconds
---@field content Content? the body for a `respond` step
---@field credentials string? the `Authorization` that a password step has taken out
---@field is_trusted boolean? whether its address stands in for authentication
---@field is_exempt boolean? whether it skipped authentication as an ACME challenge
local Request = {}
Request.__index = Request

---@param txn TXN
---@return Request
function Request.new(txn)
  return setmetatable({ txn = txn, filters_run = 0 }, Request)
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

---@param path string decoded
---@return string path that is safe in a request line
function Request.escape_path(path)
  return (path:gsub("[^%w/._~:@!$&'()*+,;=-]", escape))
end

---@param text string
---@return string text that is safe as one value in a query
function Request.escape(text)
  return (text:gsub("[^%w._~-]", escape))
end

---@param path string
---@return string
local function resolve_dot_segments(path)
  local kept, dots = {}, ""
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

Request.has_dot_segment = has_dot_segment

---@param path string
function Request:set_path(path)
  headers.ensure(self.txn.http:req_set_path(path), self.txn, "the path")
end

---@param query string
function Request:set_query(query)
  headers.ensure(self.txn.http:req_set_query(query), self.txn, "the query")
end

---An empty query would leave its `?`.
function Request:drop_query()
  headers.ensure(self.txn.http:req_set_uri(self.txn.sf:path()), self.txn, "the query")
end

---@return Headers
function Request:headers()
  return headers.of_request(self.txn)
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
    self:set_path(raw)
  end
  self.path = path:gsub("//+", "/")
  self.target = self.txn.sf:pathq()
  return not path:find("\0", 1, true)
end

---Escaped and repeated slashes end a segment here, as they do when a path is matched.
---@param segments integer
---@return string rest of the path as it came, which is empty or starts with a slash
function Request:path_after(segments)
  local raw = self.target:match("^[^?]*")
  local slashed, position = raw:gsub("%%2[fF]", "///"), 1
  for _ = 1, segments do
    position = slashed:match("^/+[^/]*()", position) or position
  end
  return (raw:sub(position):gsub("^%%2[fF]", "/"))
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

---HAProxy ends a cookie at a comma too, where servers read on.
---@param name string
---@return string[] values each up to its semicolon
function Request:raw_cookies(name)
  local values = {}
  for index = 1, self.txn.f:req_fhdr_cnt("cookie") do
    for pair in self.txn.sf:req_fhdr("cookie", index):gmatch("[^;]+") do
      local key, value = pair:match("^([^=]*)=?(.*)")
      values[#values + 1] = key:match("%S+") == name and value or nil
    end
  end
  return values
end

---@return string
function Request:query()
  return self.target:match("%?(.*)") or ""
end

---@param name string
---@return string[] values still escaped
function Request:raw_parameters(name)
  local values = {}
  for pair in self:query():gmatch("[^&]+") do
    local key, value = pair:match("^([^=]*)=?(.*)")
    if program.unescape(key) == name then
      values[#values + 1] = value
    end
  end
  return values
end

---@param name string
---@return string?
function Request:parameter(name)
  local value = self:raw_parameters(name)[1]
  return value and program.unescape((value:gsub("%+", " ")))
end

---@param number integer
---@return string text that this group of the `capture` filter's pattern took
function Request:group(number)
  if not self.pattern then
    return ""
  end
  local pattern = program.anchored(self.pattern)
  self.groups = self.groups or select(2, program.regex(pattern):match(self.path)) or {}
  if not self.groups[1] then
    return ""
  end
  -- HAProxy's list ends at the first group that took no part. The converter has no such gap, but
  -- compiles its pattern at each call.
  return self.groups[number + 1]
    or self.txn.sc:regsub(self.path, contract.BOUND .. pattern .. "(?s:.*)", "\\" .. number)
end

---@return string host without a port
function Request:host()
  return self.named_host or (self.txn.sc:host_only(self:header("host") or ""):gsub("%.$", ""))
end

---@return string scheme that the client used, as far as trusted proxies tell
function Request:scheme()
  return self.txn.sf:req_hdr("x-forwarded-proto", 1):lower()
end

---@return boolean
function Request:is_acme_challenge()
  -- Only the very form that a CA sends, as no backend can take that for another path.
  local method = self.txn.sf:method()
  local token = self.target:match("^/%.well%-known/acme%-challenge/[%w._-]+(.?)")
  return (token == "" or token == "?") and (method == "GET" or method == "HEAD")
end

---Runs a step on the response, whether a backend or HAProxy itself makes it.
---@param step fun(response: Headers)
function Request:on_response(step)
  self.on_responses = self.on_responses or {}
  table.insert(self.on_responses, step)
end

-- Why a request is answered here, where its status says enough.
local REASONS = {
  [400] = contract.reason.bad_request,
  [401] = contract.reason.login_required,
  [403] = contract.reason.forbidden,
  [413] = contract.reason.body_limit,
  [414] = contract.reason.bad_request,
  [421] = contract.reason.misdirected,
  [429] = contract.reason.rate_limit,
  [500] = contract.reason.closed_route,
  [503] = contract.reason.closed_route,
}

---Names the reason for the reply that follows.
---@param reason string
---@return Request
function Request:because(reason)
  self.reason = reason
  return self
end

---Answers the request here, with its rule's page for that status if it has one.
---@param status integer
---@param message string?
---@param own table<string, string>? headers
---@return true
function Request:reply(status, message, own)
  local reason = self.reason or REASONS[status]
  if reason then
    self.txn:set_var(contract.var.REASON, reason)
  end
  local page = self.error_pages and error_pages.fetch(self.error_pages, status)
  local plain = message and { { "content-type", "text/plain" } } or {}
  return self:send(
    page or { status = status, headers = plain, body = message and message .. "\n" },
    own
  )
end

---@param page Page
---@param own table<string, string>? further headers
---@return true
function Request:send(page, own)
  local reply = self.txn:reply({ status = page.status })
  for _, header in ipairs(page.headers) do
    reply:add_header(header[1], header[2])
  end
  if page.body then
    reply:set_body(page.body)
  end
  for name, value in pairs(own or {}) do
    reply:add_header(name, value)
  end
  for _, step in ipairs(self.on_responses or {}) do
    step(headers.of_reply(reply))
  end
  self.txn:done(reply)
  return true
end

return Request
