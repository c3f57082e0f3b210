-- Sends copies of requests through a frontend of `render/relay.rs`, in tasks that no request waits
-- for. A body is gathered as it passes, and sent only once it is whole.

local contract = require("contract")
local template = require("template")

local names = contract.relay

local mirrors = {}

-- The bytes of bodies that one thread may hold, and the seconds that a mirror may be silent.
local ROOM, PATIENCE = 16 * 1024 * 1024, 10
-- The bytes that a request with a body may have in its head, with its list of mirrors.
local MOST_CARRIED = 32 * 1024

-- What this thread holds at present: bytes, copies, and copies by their backend.
local held, open = 0, 0
---@type table<string, integer>
local open_to = {}

local warned = 0
---@type {Maxconn: integer, Nbthread: integer}?
local info

-- In a list of mirrors, stands for the request's own target or host.
local SAME = "-"

local NOT_PASSED = {}
for name in ("connection content-length expect keep-alive trailer transfer-encoding"):gmatch("%S+") do
  NOT_PASSED[name] = true
end

---@param backend string
local function warn(backend)
  if core.now().sec - warned >= 60 then
    warned = core.now().sec
    core.Warning("the mirror " .. backend .. " misses requests, as too many copies are under way")
  end
end

---One request, for one mirror.
---@class Recipient
---@field backend string
---@field head string without the body's length and the empty line

---One request, for the mirrors that get the same body.
---@class Copy
---@field recipients Recipient[]
---@field chunks string[]
---@field size integer
local Copy = {}
Copy.__index = Copy

---@param backend string
local function free_place(backend)
  open = open - 1
  open_to[backend] = open_to[backend] > 1 and open_to[backend] - 1 or nil
end

---Gives up all that it holds.
function Copy:drop()
  for _, recipient in ipairs(self.recipients) do
    free_place(recipient.backend)
  end
  held = held - self.size
  self.recipients, self.chunks, self.size = {}, {}, 0
end

-- For a request whose filter never sees its end.
Copy.__gc = Copy.drop

---@param chunk string
function Copy:add(chunk)
  if not self.recipients[1] then
    return
  elseif self.size + #chunk > names.LARGEST_COPY then
    self:drop()
  elseif held + #chunk > ROOM then
    warn(self.recipients[1].backend)
    self:drop()
  else
    table.insert(self.chunks, chunk)
    self.size, held = self.size + #chunk, held + #chunk
  end
end

---@param head string
---@param body string
local function deliver(head, body)
  local socket = core.tcp()
  socket:settimeout(PATIENCE)
  local length = body ~= "" and "content-length: " .. #body .. "\r\n" or ""
  if socket:connect(names.SOCKET) and socket:send(head .. length .. "\r\n") then
    if body == "" or socket:send(body) then
      socket:receive("*l")
    end
  end
  socket:close()
end

function Copy:send()
  local body, recipients = table.concat(self.chunks), self.recipients
  local left = #recipients
  self.recipients, self.chunks = {}, {}
  for _, recipient in ipairs(recipients) do
    core.register_task(function()
      pcall(deliver, recipient.head, body)
      free_place(recipient.backend)
      left = left - 1
      if left == 0 then
        self:drop()
      end
    end)
  end
end

---@param fetch table<string, fun(self: table, ...: Sample): string>
---@param backend string
---@param target string
---@param host string
---@return string
local function head(fetch, backend, target, host)
  local lines = {
    fetch:method() .. " " .. (target ~= SAME and target or fetch:pathq()) .. " HTTP/1.1",
    "connection: close",
    names.ROUTE .. ": " .. backend,
    "host: " .. (host ~= SAME and host or fetch:req_fhdr("host")),
  }
  for name, value in fetch:req_hdrs():gmatch("([^:]+): ([^\r]*)\r\n") do
    if not (NOT_PASSED[name] or name == "host" or name:find(names.PREFIX, 1, true) == 1) then
      lines[#lines + 1] = name .. ": " .. value
    end
  end
  return table.concat(lines, "\r\n") .. "\r\n"
end

---@param request Request
---@return number? length nil if it is not declared
local function body_length(request)
  local declared = request:header("content-length")
  if declared then
    return tonumber(declared, 10)
  elseif request:header("transfer-encoding") then
    return nil
  end
  local method = request.txn.sf:method()
  local is_read = method == "GET" or method == "HEAD" or method == "OPTIONS"
  return (is_read or request.txn.f:fc_http_major() < 2) and 0 or nil
end

---Starts the copy of a request, for those mirrors that have a place left.
---@param txn TXN
---@param list string of each mirror the backend, the target and the host, with a space after each
---@return Copy
function mirrors.copy(txn, list)
  info = info or core.get_info()
  -- How many copies this thread may have under way, and half as many for one mirror.
  local places = math.max(math.floor(info.Maxconn / (16 * info.Nbthread)), 2)
  local copy = setmetatable({ recipients = {}, chunks = {}, size = 0 }, Copy)
  for backend, target, host in list:gmatch("(%S+) (%S+) (%S+)") do
    if open >= places or (open_to[backend] or 0) >= places / 2 then
      warn(backend)
    else
      table.insert(
        copy.recipients,
        { backend = backend, head = head(txn.sf, backend, target, host) }
      )
      open, open_to[backend] = open + 1, (open_to[backend] or 0) + 1
    end
  end
  return copy
end

---@param text string?
---@param own string
---@return string
local function word(text, own)
  return (text or own) == own and SAME or (text or ""):gsub("%s", "%%20")
end

---Draws the mirrors that get the request, and sends those copies that need no body.
---@param request Request
---@return boolean needs_hop whether its body is to be gathered
function mirrors.start(request)
  local txn, length, bare, whole = request.txn, body_length(request), "", ""
  for _, mirror in ipairs(request.mirrors) do
    local has_body = mirror.with_body and length ~= 0
    local fits = not has_body or (length or 0) <= names.LARGEST_COPY
    if fits and math.random(mirror.denominator) <= mirror.numerator then
      local target = mirror.target and template.expand(mirror.target, request, true)
      local entry = ("%s %s %s "):format(
        mirror.backend,
        word(target, txn.sf:pathq()),
        word(mirror.host, "")
      )
      if has_body then
        whole = whole .. entry
      else
        bare = bare .. entry
      end
    end
  end
  mirrors.copy(txn, bare):send()
  -- The second frontend would refuse a request that the list makes too large.
  if whole == "" or #whole + #txn.sf:url() + #txn.sf:req_hdrs() > MOST_CARRIED then
    return false
  end
  txn:set_var(contract.var.MIRRORS, whole)
  return true
end

return mirrors
