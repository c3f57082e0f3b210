-- Finds the rule for a request. `layout/sites.rs` and `layout/routes.rs` describe the maps.

local program = require("program")
local Request = require("request")

local sites = Map.new("config/sites.map", Map._str)
local routes = Map.new("config/routes.map", Map._beg)

local NOT_FOUND = { origin = "", targets = { { backend = "holdfast.not-found", weight = 1 } } }

local router = {}

---@class Site
---@field key string
---@field unrouted string the key of its table's last resort
---@field tls boolean
---@field patterns {rank: integer, pattern: string, key: string}[]
---@field client_auth table?
---@field closed boolean?
---@field alias string?
---@field redirect string?

---@type fun(value: string): Site
local read_site = program.cached(function(value)
  local key, security, id = value:match("^([^|]*)|([^|]*)|?@?(.*)")
  local site = id ~= "" and program.load(id) or { patterns = {} }
  site.key, site.tls = key, security == "tls"
  site.unrouted = key:match("^[^/]*") .. "/!:"
  return site
end)

---@param value string
---@return Site
function router.site(value)
  local site = read_site(value)
  local other = site.alias and sites:lookup(site.alias)
  return other and read_site(other) or site
end

---@type fun(value: string): {key_length: integer?, rules: table[]}
local choices = program.cached(function(value)
  local backend, redirect, origin, rank, id = value:match("^(.-)|(.-)|(.-)|(%d+)|?@?(.*)")
  if id ~= "" then
    return program.load(id)
  end
  local targets = { { backend = backend, weight = 1 } }
  local rule = { rank = tonumber(rank), origin = origin, https_redirect = redirect, targets = targets }
  return { rules = { rule } }
end)

---@param test {equals: string?, regex: string?}
---@param text string?
---@return boolean
local function text_matches(test, text)
  if test.equals or not text then
    return text ~= nil and text == test.equals
  end
  return program.regex(test.regex):exec(text)
end

---@param rule table
---@param request Request
---@return boolean
local function accepts(rule, request)
  for _, condition in ipairs(rule.conditions or {}) do
    local kind, test = next(condition)
    local holds
    if kind == "path" then
      holds = Request.spell(request.path) == test
    elseif kind == "method" then
      holds = request.txn.sf:method() == test
    elseif kind == "header" then
      holds = text_matches(test[2], request:header(test[1]))
    elseif kind == "cookie" then
      holds = text_matches(test[2], request:cookie(test[1]))
    elseif kind == "query" then
      holds = text_matches(test[2], request:parameter(test[1]))
    end
    if not holds then
      return false
    end
  end
  return true
end

---The best rule among the keys that start `probe`.
---@param probe string
---@param request Request
---@return table?
local function search(probe, request)
  local value = routes:lookup(probe)
  while value do
    local found = choices(value)
    for _, rule in ipairs(found.rules) do
      if accepts(rule, request) then
        return rule
      end
    end
    value = routes:lookup(probe:sub(1, found.key_length - 1))
  end
end

---@param site Site
---@param request Request
---@return table rule
function router.rule(site, request)
  local best = search(site.key .. Request.spell(request.path) .. "?", request)
  for _, candidate in ipairs(site.patterns) do
    if best and best.rank >= candidate.rank then
      break
    end
    candidate.regex = candidate.regex or program.regex(program.anchored(candidate.pattern))
    local rule = candidate.regex:exec(request.path) and search(candidate.key, request)
    if rule then
      return rule
    end
  end
  return best or search(site.unrouted, request) or NOT_FOUND
end

return router
