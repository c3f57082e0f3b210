-- Fetches the response that stands in for an error, through a frontend of `render/relay.rs`.

local contract = require("contract")

local names = contract.relay

local error_pages = {}

---What a request leaves behind for this, as its headers are gone once a response is there.
---@class PageRequest
---@field settings ErrorPages
---@field own table<string, string> the headers that the rule sets
---@field lines string those of the client

---@class Page
---@field status integer
---@field headers [string, string][]
---@field body string?

-- Headers about one connection or one body, and those that would make the page partial.
local NOT_PASSED = {}
for name in
  ([[connection content-length expect keep-alive te trailer transfer-encoding upgrade range if-range
  if-match if-none-match if-modified-since if-unmodified-since x-code]]):gmatch("%S+")
do
  NOT_PASSED[name] = true
end

---@param request PageRequest
---@param status integer
---@return string
local function head(request, status)
  local lines = {
    "GET / HTTP/1.1",
    "connection: close",
    "x-code: " .. status,
    names.ROUTE .. ": " .. request.settings.backend,
  }
  for name, value in request.lines:gmatch("([^:]+): ([^\r]*)\r\n") do
    if not (NOT_PASSED[name] or request.own[name] or name:find(names.PREFIX, 1, true) == 1) then
      lines[#lines + 1] = name .. ": " .. value
    end
  end
  for name, value in pairs(request.own) do
    lines[#lines + 1] = value ~= "" and name .. ": " .. value or nil
  end
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

---@param socket Socket
---@param room integer
---@return string? body nil if it is too large or cut short
local function receive_chunks(socket, room)
  local chunks = {}
  while true do
    local size = tonumber((socket:receive("*l") or ""):match("^%x+") or "", 16)
    if size == 0 then
      return table.concat(chunks)
    end
    local chunk = size and size > 0 and size <= room and socket:receive(size)
    if not (chunk and #chunk == size and socket:receive("*l")) then
      return nil
    end
    chunks[#chunks + 1], room = chunk, room - size
  end
end

---@param socket Socket
---@return Page? page nil unless the backend gave one that fits
local function receive(socket)
  local status = tonumber((socket:receive("*l") or ""):match("^HTTP/1%.%d (%d+)") or "", 10)
  local page, found, room = { status = status, headers = {} }, {}, names.LARGEST_PAGE
  while status do
    local line = socket:receive("*l") or ""
    local name, value = line:match("^([^:]+): ?(.*)")
    if not name then
      break
    end
    found[name], room = value, room - #line
    if not NOT_PASSED[name] and name ~= names.OUTCOME then
      table.insert(page.headers, { name, value })
    end
  end
  local length = tonumber(found["content-length"] or "", 10)
  if (found[names.OUTCOME] or "0/"):find("^0/") or (length or 0) > room then
    return nil
  elseif found["transfer-encoding"] then
    page.body = receive_chunks(socket, room)
  elseif length then
    local body = length == 0 and "" or socket:receive(length)
    page.body = body and #body == length and body or nil
  else
    local body = socket:receive(room + 1) or ""
    page.body = #body <= room and body or nil
  end
  return page.body and page
end

-- When this thread last said that a page could not be had.
local warned = 0

---@param request PageRequest
---@param status integer
---@return Page? page nil if the status has none, or it cannot be had
function error_pages.fetch(request, status)
  local is_listed = false
  for _, listed in ipairs(request.settings.statuses) do
    is_listed = is_listed or listed == status
  end
  if not is_listed then
    return nil
  end
  local socket = core.tcp()
  socket:settimeout(5)
  local page = socket:connect(names.SOCKET)
    and socket:send(head(request, status))
    and receive(socket)
  socket:close()
  if not page and core.now().sec - warned >= 60 then
    warned = core.now().sec
    local backend = request.settings.backend
    core.Warning(
      "the backend " .. backend .. " gave no error page that fits, so errors pass as they are"
    )
  end
  return page or nil
end

return error_pages
