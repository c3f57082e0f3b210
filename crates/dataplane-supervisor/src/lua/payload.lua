-- The filter that sees bodies pass in the second frontend. It limits and copies a request's, and times
-- a response's.

local contract = require("contract")
local mirrors = require("mirrors")

local names, var = contract.relay, contract.var

---@class Payload
---@field left number the bytes that the request's body may still have
---@field copy Copy?
---@field seconds number? from the end of the request to that of the response
---@field ends number? when that is
local Payload = { id = "payload", flags = filter.FLT_CFG_FL_HTX }
Payload.__index = Payload

---@return number seconds
local function now()
  local clock = core.now()
  return clock.sec + clock.usec / 1e6
end

---@return Payload
function Payload.new()
  return setmetatable({ left = math.huge }, Payload)
end

function Payload:start_clock()
  self.ends = self.ends or (self.seconds and now() + self.seconds)
end

---@param txn TXN
---@param message Message
function Payload:http_headers(txn, message)
  if message:is_resp() then
    self:start_clock()
    if self.ends then
      filter.register_data_filter(self, message.channel)
    end
    return
  end
  local limit, millis =
    tonumber(txn:get_var(var.BODY_LIMIT)) or 0, tonumber(txn:get_var(var.DEADLINE))
  -- A gRPC stream is many messages, and not one body.
  local is_stream = txn.f:fc_http_major() >= 2
    and txn.sf:req_fhdr("content-type"):find("^application/grpc")
  if limit > 0 and not is_stream and not txn.f:req_fhdr("content-length") then
    self.left = limit
  end
  local list = txn:get_var(var.MIRRORS)
  self.copy, self.seconds = list and mirrors.copy(txn, list), millis and millis / 1000
  filter.register_data_filter(self, message.channel)
end

---Only an error ends a request at once, and has it logged.
---@param txn TXN
---@param message Message
function Payload:http_payload(txn, message)
  if message:is_resp() then
    if now() > self.ends then
      error(names.TOO_LATE, 0)
    end
    return
  end
  self.left = self.left - message:input()
  -- The end of the message counts as one byte.
  if self.left < -1 then
    -- The frontend makes 413 of the error.
    txn:set_var(var.TOO_LARGE, true)
    error(names.TOO_LARGE, 0)
  end
  if self.copy then
    self.copy:add(message:body() or "")
  end
end

---@param _ TXN
---@param message Message
function Payload:http_end(_, message)
  if not message:is_resp() then
    self:start_clock()
    if self.copy then
      self.copy:send()
      self.copy = nil
    end
  end
end

function Payload:end_analyze()
  if self.copy then
    self.copy:drop()
    self.copy = nil
  end
end

return Payload
