-- Generated from the types in `contract/` by `cargo xtask bless`.

local contract = {}

---@param text string
---@param separator string
---@return string[]
local function split(text, separator)
  local fields = {}
  for field in (text .. separator):gmatch("([^" .. separator .. "]*).") do
    fields[#fields + 1] = field
  end
  return fields
end

contract.SITES = "config/sites.map"
contract.ROUTES = "config/routes.map"
contract.PROGRAMS = "config/programs.map"
contract.TOKENS = "config/tokens.map"
contract.SEEN = "%s~%d~%s"
contract.ENDPOINT_COOKIE = "holdfast-endpoint"
contract.NOT_FOUND = "holdfast.not-found|never"
contract.UNAVAILABLE = "holdfast.unavailable|never"
contract.UNAVAILABLE_FOR = "holdfast.unavailable|never|%s"
contract.INGRESS = "ingress"
contract.ALLOWED = "allowed"
contract.UNLISTED = "unlisted"
contract.BOUND = "(*LIMIT_MATCH=20000)"
contract.LONGEST_SUBJECT = 4096

contract.agent = {
  SOCKET = "unix@agent.sock",
  PREFIX = "x-holdfast-agent-",
  PASSWORDS = "x-holdfast-agent-passwords",
  URL = "x-holdfast-agent-url",
  KEY = "x-holdfast-agent-key",
  KEEP = "x-holdfast-agent-keep",
  TARGET = "x-holdfast-agent-target",
  TOKEN = "x-holdfast-agent-token",
  SESSION = "x-holdfast-agent-session",
  ORIGIN = "x-holdfast-agent-origin",
  PURPOSE = "x-holdfast-agent-purpose",
  COOKIE = "holdfast-",
  CLAIM = "x-holdfast-agent-claim",
  CLAIMS = "x-holdfast-agent-claims",
  MESSAGE = "x-holdfast-agent-message",
  BUSY = 599,
  IDLE_SECONDS = 2,
}

contract.relay = {
  BACKEND = "holdfast.relay",
  COUNTING = "holdfast.relay-counting",
  SOCKET = "unix@relay.sock",
  PREFIX = "x-holdfast-relay-",
  ROUTE = "x-holdfast-relay-route",
  OUTCOME = "x-holdfast-relay-outcome",
  TOO_LARGE = "the body is beyond its limit",
  TOO_LATE = "the response is beyond its deadline",
  LARGEST_COPY = 1048576,
  LARGEST_PAGE = 36864,
}

contract.reason = {
  no_route = "no_route",
  missing_service = "missing_service",
  no_endpoint = "no_endpoint",
  endpoints_ejected = "endpoints_ejected",
  no_address = "no_address",
  refused = "refused",
  connect_timeout = "connect_timeout",
  backend_certificate = "backend_certificate",
  backend_tls = "backend_tls",
  response_timeout = "response_timeout",
  backend_closed = "backend_closed",
  bad_response = "bad_response",
  response_broken = "response_broken",
  response_stalled = "response_stalled",
  closed_route = "closed_route",
  address_denied = "address_denied",
  login_required = "login_required",
  forbidden = "forbidden",
  client_certificate = "client_certificate",
  rate_limit = "rate_limit",
  client_limit = "client_limit",
  body_limit = "body_limit",
  backend_share = "backend_share",
  replica_full = "replica_full",
  login_server_busy = "login_server_busy",
  login_server = "login_server",
  bad_request = "bad_request",
  misdirected = "misdirected",
  client_timeout = "client_timeout",
  client_closed = "client_closed",
  internal = "internal",
}

contract.var = {
  TABLE = "txn.table",
  NAME = "txn.name",
  PATH = "txn.path",
  ADDRESS = "sess.address",
  BEHIND_PROXY = "txn.address",
  SITE = "txn.site",
  ROUTE = "txn.route",
  STREAM = "txn.stream",
  HANDLING = "txn.handling",
  LIMIT = "txn.limit",
  ADMITTED = "txn.admitted",
  BODY_LIMIT = "txn.body_limit",
  RELAY = "txn.relay",
  TOO_LARGE = "txn.too_large",
  DEADLINE = "txn.deadline",
  MIRRORS = "txn.mirrors",
  ENDPOINT = "txn.endpoint",
  BANDWIDTH = "txn.bandwidth",
  UNLOGGED = "txn.unlogged",
  RATE = "txn.rate_limit",
  RATE_KEY = "txn.rate_key",
  WAIT = "txn.wait",
  TOKEN = "txn.token",
  TOKEN_SLOT = "txn.token_slot",
  UPSTREAM = "txn.upstream",
  HASH = "txn.hash",
  COOKIE = "txn.cookie",
  RESPOND = "txn.respond",
  SHED = "txn.shed",
  REASON = "txn.reason",
  GRPC_STATUS = "txn.grpc_status",
  COMPRESSION = "txn.compression",
  TRACING = "txn.tracing",
  TRACE_ID = "txn.trace_id",
  SPAN = "txn.span",
  UNREPEATABLE = "txn.unrepeatable",
  POOL = "txn.pool",
  NONCE = "sess.nonce",
  SUBJECT = "sess.subject",
  ISSUER = "sess.issuer",
}

contract.key = {
  END = "?",
  host = "%s/%s",
  wildcard = "%s/*%s",
  server_names = "%s/sni",
  unrouted = "%s/!:",
  paths = "%s/%s:",
  piece = "%s.%d.",
}

---@class (exact) SiteValue
---@field paths string
---@field mode string
---@field lua string
---@field program string
---@field patterns string
---@field rank integer?

---@param text string
---@return SiteValue
function contract.read_site(text)
  local fields = split(text, "|")
  return {
    paths = fields[1] or "",
    mode = fields[2] or "",
    lua = fields[3] or "",
    program = fields[4] or "",
    patterns = fields[5] or "",
    rank = tonumber(fields[6] or "", 10),
  }
end

---@class (exact) StreamValue
---@field backend string
---@field lua string
---@field program string

---@param text string
---@return StreamValue
function contract.read_stream(text)
  local fields = split(text, "|")
  return {
    backend = fields[1] or "",
    lua = fields[2] or "",
    program = fields[3] or "",
  }
end

---@class (exact) RouteValue
---@field backend string
---@field redirect string
---@field origin string
---@field rank integer?
---@field lua string
---@field policy string
---@field program string
---@field key_length integer?

---@param text string
---@return RouteValue
function contract.read_route(text)
  local fields = split(text, "|")
  return {
    backend = fields[1] or "",
    redirect = fields[2] or "",
    origin = fields[3] or "",
    rank = tonumber(fields[4] or "", 10),
    lua = fields[5] or "",
    policy = fields[6] or "",
    program = fields[7] or "",
    key_length = tonumber(fields[8] or "", 10),
  }
end

---@class (exact) CookieValue
---@field start string
---@field attributes string
---@field expires integer?

---@param text string
---@return CookieValue
function contract.read_cookie(text)
  local fields = split(text, ":")
  return {
    start = fields[1] or "",
    attributes = fields[2] or "",
    expires = tonumber(fields[3] or "", 10),
  }
end

---@class AuthBackend
---@field backend Name
---@field prefix HeaderValue
---@field request_headers HeaderName[]
---@field response_headers HeaderName[]

---@class AuthBackendStep
---@field auth AuthBackend
---@field steering string

---@class AuthCache
---@field key Template
---@field lifetimes [integer|nil, integer][]

---@class AuthenticationStep
---@field auth ExternalAuth
---@field is_strict boolean
---@field scope string
---@field steering string

---@class Bandwidth
---@field bytes_per_second integer
---@field free_bytes integer

---@class BasicAuth
---@field challenge HeaderValue
---@field passwords Name
---@field revision Name

---@alias ClientAuthMode "required"|"optional"|"unchecked"

---@class ClientCheck
---@field error_page? Template
---@field has_authorities boolean
---@field mode ClientAuthMode
---@field pass_certificate boolean
---@field subject? Pattern
---@field tags Name[]

---@class Condition
---@field path? UrlPath
---@field path_pattern? Pattern
---@field method? Name
---@field header? [HeaderName, TextMatch]
---@field query? [HeaderValue, TextMatch]
---@field cookie? [HeaderValue, TextMatch]

---@class Content
---@field content_type? HeaderValue
---@field text string

---@alias CorsDialect "nginx"|"fetch"

---@class CorsPolicy
---@field dialect CorsDialect
---@field headers [HeaderName, HeaderValue][]
---@field origins? Origin[]
---@field preflight [HeaderName, Template][]

---@class ErrorPages
---@field backend Name
---@field headers [HeaderName, Template][]
---@field spares_backend boolean
---@field statuses integer[]

---@class ExternalAuth
---@field cache? AuthCache
---@field method Name
---@field request_headers [HeaderName, Template][]
---@field response_headers HeaderName[]
---@field sign_in? Template
---@field url Template
---@field verifies? boolean

---@class Guards
---@field answers_all boolean
---@field limits? Name
---@field restrictions? Name

---@alias Handling "pass"|"terminate"|"http"

---@class HeaderEdits
---@field add? [HeaderName, Template][]
---@field remove? HeaderName[]
---@field set? [HeaderName, Template][]

---@alias HeaderName string

---@alias HeaderValue string

---@alias Hostname string

---@alias HttpsRedirect "with_tls"|"always"|"never"

---@class Identity
---@field headers HeaderName[]
---@field issuer Name
---@field revision Name

---@class LimitsStep
---@field exempt? string
---@field limit string

---@class Mirror
---@field backend Name
---@field denominator integer
---@field host? HeaderValue
---@field numerator integer
---@field target? Template
---@field with_body boolean

---@alias Name string

---@class Origin
---@field end? HeaderValue
---@field start HeaderValue

---@class PartWithArgument
---@field text? HeaderValue
---@field group? integer
---@field header? HeaderName
---@field cookie? HeaderValue
---@field parameter? HeaderValue
---@field replaced_prefix? { segments: integer, with: HeaderValue }

---@alias Part "scheme"|"host"|"method"|"path"|"query"|"query_mark"|"target"|"escaped_target"|"client"|PartWithArgument

---@alias Pattern string

---@class Patterns
---@field patterns RankedPattern[]
---@field shorter? string

---@alias Place "redirect"|"cookie_domain"|"cookie_path"

---@class RankedPattern
---@field literals string[]
---@field pattern Pattern
---@field rank integer
---@field rules string

---@class RateStep
---@field header? HeaderName
---@field rate string

---@class RedirectStep
---@field location Template
---@field status integer

---@class Replacement
---@field from Sought
---@field place Place
---@field to Template

---@class RuleProgram
---@field conditions Condition[]
---@field guards Guards
---@field https_redirect HttpsRedirect
---@field rank integer
---@field route string
---@field steps Step[]
---@field targets TargetProgram[]
---@field vouched HeaderName[]

---@class Rules
---@field rules RuleProgram[]

---@class SessionPaths
---@field callback UrlPath
---@field logout UrlPath
---@field tag Name

---@class SessionStep
---@field identity Identity
---@field paths SessionPaths

---@class SiteProgram
---@field alias? string
---@field alias_host? string
---@field client_check? ClientCheck
---@field closed boolean
---@field redirect? Hostname

---@class Sought
---@field text? Template
---@field regex? Pattern

---@class SourcesStep
---@field list string
---@field or_authenticated boolean

---@class Step
---@field request_headers? HeaderEdits
---@field response_headers? HeaderEdits
---@field respond? integer
---@field redirect? RedirectStep
---@field capture? Pattern
---@field rewrite? Template
---@field sources? SourcesStep
---@field cors? CorsPolicy
---@field limits? LimitsStep
---@field replacements? Replacement[]
---@field bandwidth? Bandwidth
---@field error_pages? ErrorPages
---@field content? Content
---@field unlogged? boolean
---@field body_limit? integer
---@field client_auth? Name[]
---@field basic_auth? BasicAuth
---@field external_auth? AuthenticationStep
---@field upstream? string
---@field rate_limit? RateStep
---@field password? BasicAuth
---@field auth_backend? AuthBackendStep
---@field token? Identity
---@field session? SessionStep
---@field mirror? Mirror
---@field deadline? integer
---@field compression? boolean
---@field tracing? string

---@class Steps
---@field request_headers fun(settings: HeaderEdits, request: Request): boolean?
---@field response_headers fun(settings: HeaderEdits, request: Request): boolean?
---@field respond fun(settings: integer, request: Request): boolean?
---@field redirect fun(settings: RedirectStep, request: Request): boolean?
---@field capture fun(settings: Pattern, request: Request): boolean?
---@field rewrite fun(settings: Template, request: Request): boolean?
---@field sources fun(settings: SourcesStep, request: Request): boolean?
---@field cors fun(settings: CorsPolicy, request: Request): boolean?
---@field limits fun(settings: LimitsStep, request: Request): boolean?
---@field replacements fun(settings: Replacement[], request: Request): boolean?
---@field bandwidth fun(settings: Bandwidth, request: Request): boolean?
---@field error_pages fun(settings: ErrorPages, request: Request): boolean?
---@field content fun(settings: Content, request: Request): boolean?
---@field unlogged fun(settings: boolean, request: Request): boolean?
---@field body_limit fun(settings: integer, request: Request): boolean?
---@field client_auth fun(settings: Name[], request: Request): boolean?
---@field basic_auth fun(settings: BasicAuth, request: Request): boolean?
---@field external_auth fun(settings: AuthenticationStep, request: Request): boolean?
---@field upstream fun(settings: string, request: Request): boolean?
---@field rate_limit fun(settings: RateStep, request: Request): boolean?
---@field password fun(settings: BasicAuth, request: Request): boolean?
---@field auth_backend fun(settings: AuthBackendStep, request: Request): boolean?
---@field token fun(settings: Identity, request: Request): boolean?
---@field session fun(settings: SessionStep, request: Request): boolean?
---@field mirror fun(settings: Mirror, request: Request): boolean?
---@field deadline fun(settings: integer, request: Request): boolean?
---@field compression fun(settings: boolean, request: Request): boolean?
---@field tracing fun(settings: string, request: Request): boolean?

---@class StreamProgram
---@field handling Handling
---@field targets StreamTarget[]

---@class StreamTarget
---@field lists string[]
---@field stream? string
---@field weight integer

---@class TargetProgram
---@field cookie? string
---@field hash? Template
---@field route string
---@field steps Step[]
---@field weight integer

---@alias Template Part[]

---@class TextMatch
---@field equals? HeaderValue
---@field regex? Pattern

---@alias UrlPath string

return contract
