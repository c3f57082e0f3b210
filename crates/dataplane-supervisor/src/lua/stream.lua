-- Decides what becomes of a TLS connection, by the `Stream` of its server name.

local hosts = require("hosts")
local program = require("program")
local targets = require("targets")

---@param txn TXN
---@param table_name string
return function(txn, table_name)
  local value = hosts.matches(txn:get_var("txn.name") or "", table_name .. "/sni")[1]
  local stream = value and program.load(value:sub(2)) or {}
  local target = targets.draw(stream.targets or {})
  if target and not target.filters then
    txn:set_var("txn.backend", target.backend)
  elseif stream.handling ~= "http" then
    return
  end
  txn:set_var("txn.handling", stream.handling)
end
