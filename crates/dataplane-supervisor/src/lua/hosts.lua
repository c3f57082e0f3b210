-- Finds the sites of a host. `layout/sites.rs` describes the map.

local program = require("program")

local map = Map.new("config/sites.map", Map._str)

local hosts = {}

---@class Site
---@field key string
---@field unrouted string the key of its table's last resort
---@field tls boolean
---@field falls_through boolean
---@field patterns {rank: integer, pattern: string, key: string}[]
---@field client_auth table?
---@field closed boolean?
---@field alias string?
---@field redirect string?

---@type fun(value: string): Site
local read_site = program.cached(function(value)
  local key, mode, id = value:match("^([^|]*)|([^|]*)|?@?(.*)")
  local site = id ~= "" and program.load(id) or { patterns = {} }
  site.key, site.tls, site.falls_through = key, mode == "tls", mode == "through"
  site.unrouted = key:match("^[^/]*") .. "/!:"
  return site
end)

---The map's values for a name in a listener's table, the most specific first.
---@param name string
---@param table_name string and what follows it in a key
---@return string[]
function hosts.matches(name, table_name)
  -- No rule has a longer name, and a client must not buy thousands of lookups with one.
  name = #name > 253 and "." .. name:sub(-253) or name
  local values = { map:lookup(name .. "/" .. table_name) }
  for after_dot in name:gmatch("%.()") do
    values[#values + 1] = map:lookup(name:sub(after_dot) .. "/*" .. table_name)
  end
  values[#values + 1] = map:lookup("/" .. table_name)
  return values
end

---@param name string
---@param table_name string
---@return Site[] sites that end with that of the name's listener, if it has one
local function down_to_listener(name, table_name)
  local sites = {}
  for index, value in ipairs(hosts.matches(name, table_name)) do
    sites[index] = read_site(value)
    if not sites[index].falls_through then
      break
    end
  end
  return sites
end

---@param txn TXN
---@param table_name string
---@return Site[]? sites nil if the connection was made for another listener
local function of_listener(txn, table_name)
  local sites = down_to_listener(txn:get_var("txn.name") or "", table_name)
  if not sites[1] then
    return { read_site(table_name .. "/!:|plain") }
  end
  local server_name = txn.f:ssl_fc_sni()
  if server_name then
    local asked = down_to_listener(server_name:lower():gsub("%.$", ""), table_name)
    if not asked[1] or asked[#asked].key ~= sites[#sites].key then
      return nil
    end
  end
  return sites
end

---@param txn TXN
---@return Site[]? sites to try in order, which are at least one; nil if the request is misdirected
---@return Site? alias that led there
function hosts.of_request(txn)
  local table_name = txn:get_var("txn.table")
  if table_name then
    return of_listener(txn, table_name)
  end
  local site = read_site(txn:get_var("txn.site"))
  local other = site.alias and map:lookup(site.alias)
  if other then
    return { read_site(other) }, site
  end
  return { site }
end

return hosts
