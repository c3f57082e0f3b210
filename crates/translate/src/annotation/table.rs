//! Every annotation: its type, its default, and how far it is supported.

use std::{collections::HashMap, sync::LazyLock};

use self::Scope::{Connections, Requests};
use super::{
    usage::Support,
    value::{Type, Type::*, Value},
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Annotation {
    /// The key without its prefix.
    pub(super) name: &'static str,
    pub(super) kind: Type,
    /// As a user would write it; empty for none.
    pub(super) default: &'static str,
    pub(super) level: Level,
    pub(super) guard: Guard,
    /// The least that an object must be able to run for it to take effect.
    pub(super) scope: Scope,
    pub(super) summary: &'static str,
}

/// What an annotation has to do with access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Guard {
    No,
    /// It says how a guard works, so an invalid value closes the routes.
    Tunes,
    /// It keeps clients out, so the routes are closed wherever it cannot take effect.
    Restricts,
}

/// How much of the table an object can run. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Nothing,
    /// What needs only the client's address.
    Connections,
    /// What needs only a request and its rule.
    Requests,
    /// What bears on hosts, paths and backends too.
    Ingress,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Level {
    Exact,
    /// With how it differs.
    Approximate(&'static str),
    /// With why that is harmless.
    Ignored(&'static str),
    /// With what happens instead.
    Unsupported(&'static str),
    /// Configuration for nginx itself. It often holds access rules, so it closes the routes.
    Code,
}

impl Level {
    pub(super) fn describe(self) -> (Support, &'static str) {
        match self {
            Self::Exact => (Support::Exact, ""),
            Self::Approximate(how) => (Support::Approximate, how),
            Self::Ignored(why) => (Support::Ignored, why),
            Self::Unsupported(instead) => (Support::Unsupported, instead),
            Self::Code => (
                Support::Unsupported,
                "it is never executed, and closes the routes unless --ignore-snippets is set",
            ),
        }
    }
}

const fn row(name: &'static str, kind: Type, summary: &'static str) -> Annotation {
    Annotation {
        name,
        kind,
        default: "",
        level: Level::Exact,
        guard: Guard::No,
        scope: Scope::Ingress,
        summary,
    }
}

const fn inert(name: &'static str, level: Level) -> Annotation {
    Annotation {
        level,
        guard: match level {
            Level::Code => Guard::Restricts,
            _ => Guard::No,
        },
        ..row(name, Text, "")
    }
}

impl Annotation {
    const fn or(self, default: &'static str) -> Self {
        Self { default, ..self }
    }

    const fn but(self, how: &'static str) -> Self {
        Self {
            level: Level::Approximate(how),
            ..self
        }
    }

    const fn guard(self) -> Self {
        Self {
            guard: Guard::Restricts,
            ..self
        }
    }

    const fn strict(self) -> Self {
        Self {
            guard: Guard::Tunes,
            ..self
        }
    }

    const fn on(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }
}

pub(super) fn find(name: &str) -> Option<&'static Annotation> {
    static BY_NAME: LazyLock<HashMap<&str, &Annotation>> =
        LazyLock::new(|| all().map(|it| (it.name, it)).collect());
    BY_NAME.get(name).copied()
}

pub(super) fn default_of(name: &str) -> Option<&'static Value> {
    static DEFAULTS: LazyLock<HashMap<&str, Value>> = LazyLock::new(|| {
        let with_default = all().filter(|it| !it.default.is_empty());
        with_default
            .filter_map(|it| Some((it.name, it.kind.parse(it.default).ok()?)))
            .collect()
    });
    DEFAULTS.get(name)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    all().map(|it| it.name)
}

/// The other name of a row that has two.
pub(super) fn synonym(name: &str) -> Option<&'static str> {
    let pairs = [
        ("allowlist-source-range", "whitelist-source-range"),
        ("limit-allowlist", "limit-whitelist"),
    ];
    let mut pairs = pairs
        .into_iter()
        .flat_map(|(one, two)| [(one, two), (two, one)]);
    pairs.find(|pair| pair.0 == name).map(|pair| pair.1)
}

fn all() -> impl Iterator<Item = &'static Annotation> {
    GROUPS.iter().flat_map(|(_, rows)| *rows)
}

const MOST: u32 = 1_000_000_000;
const STREAMED: Level =
    Level::Ignored("bodies are streamed, and the headers of --max-header-size fit");
const POOLED: Level = Level::Ignored("connections are pooled by themselves");
const NO_FASTCGI: Level = Level::Unsupported("FastCGI is not spoken");
const WHOLE_SET: Level = Level::Unsupported("the hash is over all endpoints");
const FIXED_TLS: Level =
    Level::Unsupported("clients get the suites of --tls-ciphers, and those for backends are fixed");
const AS_DATA: &str = "it is read as data, with the differences in docs/snippets.md";
const ANY_DEPTH: &str = "a chain of any depth is accepted";

#[rustfmt::skip]
pub(super) static GROUPS: [(&str, &[Annotation]); 10] = [
    ("Paths", &[
        row("use-regex", Boolean, "Paths are regular expressions, matched at the start and in any case.").or("false"),
        row("rewrite-target", Location, "Replaces the whole path, and implies `use-regex`. `$1` is the first group. A URL redirects with 302, and so does one that starts with `$scheme`. The request's query is appended, unless the target ends in `?`."),
        row("app-root", Location, "`/` redirects here with 302. The `Location` is as written."),
        row("x-forwarded-prefix", Template, "The `X-Forwarded-Prefix` of rewritten requests."),
        row("server-alias", Hosts, "Further hosts that are served as the first rule's, unless they have rules of their own."),
        row("upstream-vhost", Template, "The `Host` that the backend sees."),
    ]),
    ("Redirects", &[
        row("ssl-redirect", Boolean, "Redirects to HTTPS with 308 if the host has TLS.").or("true"),
        row("force-ssl-redirect", Boolean, "The same without TLS. List the proxy that ends TLS in `--trusted-proxies`.").or("false"),
        row("preserve-trailing-slash", Boolean, "Keeps a final slash in that redirect.").but("the slash is always kept"),
        row("permanent-redirect", Location, "Redirects every request here."),
        row("permanent-redirect-code", Number(300, 308), "Its status.").or("301"),
        row("temporal-redirect", Location, "Redirects every request here, and beats `permanent-redirect`."),
        row("temporal-redirect-code", Number(300, 307), "Its status.").or("302"),
        row("share-hosts-with", Tokens, "With `--host-ownership namespace`: the namespaces that may use this object's hosts too, or `*` for all.").on(Connections),
        row("from-to-www-redirect", Boolean, "Redirects the host with or without `www.` to the rule's, with 308, unless it has rules of its own.").or("false"),
    ]),
    ("Backends", &[
        row("backend-protocol", Choice(&["HTTP", "HTTPS", "GRPC", "GRPCS"]), "What the endpoints speak. `AUTO_HTTP` and `FCGI` are not supported.").or("HTTP"),
        row("proxy-ssl-secret", Object, "A Secret with the `ca.crt` to check the backend by, and the `tls.crt` and `tls.key` to show it.").strict(),
        row("proxy-ssl-verify", Boolean, "Checks the backend's certificate.").or("off").strict(),
        row("proxy-ssl-name", Host, "The name that it must have, and the SNI.").strict(),
        row("proxy-ssl-server-name", Boolean, "Sends SNI: `proxy-ssl-name`, or else the request's host.").or("off"),
        row("proxy-ssl-verify-depth", Number(0, 100), "The longest chain.").but(ANY_DEPTH),
        row("proxy-ssl-protocols", Text, "The versions of TLS to offer it. Of those listed, only `TLSv1.2` and `TLSv1.3` are spoken."),
        row("proxy-connect-timeout", Seconds, "The time to connect, in place of 5 s.").but("it needs HAProxy 3.4").on(Requests),
        row("proxy-read-timeout", Seconds, "The longest silence, in place of 60 s, and of an hour for WebSockets.").on(Requests),
        row("proxy-send-timeout", Seconds, "The same.").but("one timer covers both directions, and takes the longer of the two values").on(Requests),
        row("proxy-next-upstream", Choices(&["error", "timeout", "invalid_header", "http_500", "http_502", "http_503", "http_504", "http_403", "http_404", "http_429", "non_idempotent", "off"]), "When another endpoint is tried.").or("error")
            .but("`error` always holds; 403, 404, 429 and `invalid_header` never do; a request over 36 KiB is not sent twice; with affinity, hashing or `ewma`, any status means 502, 503 and 504"),
        row("proxy-next-upstream-tries", Number(0, MOST), "The most attempts.").or("3").but("0, and more than 5, count as 5"),
        row("proxy-next-upstream-timeout", Number(0, MOST), "The time for all attempts.").but("attempts are limited by number alone"),
        row("proxy-body-size", Size, "Larger bodies get 413. `0` is no limit, which is the default without `--nginx-compat`. A body with no declared length is counted as it passes, and the backend sees it cut off. gRPC streams are not counted.").on(Requests),
        row("mirror-target", Url, "This server gets a copy of each request that reaches the backend, as in `http://shadow.shop.svc$request_uri`. No one waits for its answer.").but("its server cannot be a variable; a request with a body over 1 MiB is not copied"),
        row("mirror-host", Text, "The `Host` of those copies, in place of that server's name."),
        row("mirror-request-body", Boolean, "Whether the copies have the body.").or("true"),
        row("health-check-path", Path, "Each replica asks each endpoint for this path, and leaves out those that do not answer 2xx or 3xx. A gRPC backend, or the path `/grpc.health.v1.Health/Check`, is asked through gRPC's health service.").on(Requests),
        row("health-check-interval", Seconds, "The time between those checks.").or("2s").on(Requests),
        row("eject-on-errors", Number(1, 1000), "Leaves an endpoint out after this many failed requests in a row, 5xx answers included.").on(Requests),
        row("slow-start", Seconds, "The time over which a new or recovered endpoint's share of requests grows.").on(Requests),
        row("send-once", Boolean, "Gives each request but a GET or a HEAD a new connection. If the backend dies over it the client gets 502, and is not led to send it again.").or("false").on(Requests),
        row("service-upstream", Boolean, "Sends requests to the Service's cluster IP.").or("false"),
        row("default-backend", Object, "A Service of the same namespace, whose first port answers while there is no endpoint, and makes the pages of `custom-http-errors`."),
        row("ssl-passthrough", Boolean, "Passes the host's TLS connections, by SNI, to the backend of `/` or else of the first path. Address lists hold for them, any other guard closes the host, and the rest has no effect.").or("false").strict()
            .but("it needs no flag, goes to the endpoints unless `service-upstream` is set, and plain HTTP is redirected"),
    ]),
    ("Responses", &[
        row("custom-http-errors", Statuses, "For these, the client gets what `default-backend`, or else `--default-backend-service`, answers for `/`. That is told `X-Code`, `X-Format`, `X-Original-URI`, `X-Namespace`, `X-Ingress-Name`, `X-Service-Name` and `X-Service-Port`.")
            .but("the error passes unchanged if there is no such Service, or its page is over 36 KiB or takes 5 s; the 413 for `proxy-body-size` may have no page"),
        row("disable-proxy-intercept-errors", Boolean, "Leaves the backend's own errors as they are.").or("false"),
        row("proxy-redirect-from", Text, "The start of a `Location` or `Refresh` to replace, or `~` and a regular expression. `off` and `default` replace nothing.").on(Requests),
        row("proxy-redirect-to", Text, "What replaces it, with variables.").on(Requests),
        row("proxy-cookie-domain", Text, "A cookie's `Domain` and what replaces it, with a space between.").on(Requests),
        row("proxy-cookie-path", Text, "The same for the start of its `Path`.").on(Requests),
        row("limit-rate", Number(0, MOST), "The KiB a second at which each response is sent. With `--nginx-compat` it needs `proxy-buffering: on`, as in nginx.").on(Requests),
        row("limit-rate-after", Number(0, MOST), "The KiB of a response that take no time.").but("the whole is sent evenly, in the same time, and a response with no declared length gets none").on(Requests),
        row("enable-opentelemetry", Boolean, "Whether these requests are [traced](tracing.md), where a collector is named.").on(Requests),
        row("opentelemetry-trust-incoming-span", Boolean, "Whether their spans join the trace that the client names.").on(Requests),
        row("enable-access-log", Boolean, "Whether `--access-log` has a line for each request.").or("true").on(Requests),
    ]),
    ("Balancing", &[
        row("load-balance", Choice(&["round_robin", "ewma", "least_conn"]), "How an endpoint is picked.").or("round_robin").but("`ewma` picks the endpoint with the fewest open requests"),
        row("upstream-hash-by", Template, "Picks the endpoint by a consistent hash of this, alike on every replica."),
        row("affinity", Choice(&["cookie"]), "Keeps a client on one endpoint, through any replica. With `--nginx-compat`, other Ingresses for the same Service and port inherit this and `upstream-hash-by`."),
        row("affinity-mode", Choice(&["balanced", "persistent"]), "Whether sessions move when endpoints are added.").but("they never move while their endpoint is ready"),
        row("affinity-canary-behavior", Choice(&["sticky", "legacy"]), "On a canary: whether the main Ingress's cookie keeps clients on it.").or("sticky"),
        row("session-cookie-name", Token, "The cookie's name.").or("INGRESSCOOKIE"),
        row("session-cookie-path", CookieText, "Its `Path`, in place of the rule's path, or of `/` for a regular expression."),
        row("session-cookie-domain", CookieText, "Its `Domain`."),
        row("session-cookie-samesite", Choice(&["None", "Lax", "Strict"]), "Its `SameSite`."),
        row("session-cookie-secure", Boolean, "Makes it `Secure`, which it is anyway on a host with TLS that redirects.").or("false"),
        row("session-cookie-expires", Number(0, MOST), "Its `Expires`, in seconds from now."),
        row("session-cookie-max-age", Number(0, MOST), "Its `Max-Age`."),
        row("canary", Boolean, "Takes a share of the Ingress with the same host and path, and inherits its annotations apart from balancing. The order is affinity, header, cookie, weight.").or("false").strict(),
        row("canary-by-header", Token, "A header whose value `always` or `never` decides."),
        row("canary-by-header-value", Text, "The value that means the canary instead."),
        row("canary-by-header-pattern", Pattern, "A pattern that means the canary instead, if there is no value."),
        row("canary-by-cookie", Token, "A cookie whose value `always` or `never` decides."),
        row("canary-weight", Number(0, MOST), "The canary's share.").or("0"),
        row("canary-weight-total", Number(0, MOST), "What the share is out of; at least 100.").or("100"),
    ]),
    ("Access", &[
        row("allowlist-source-range", Networks, "All other clients get 403.").guard().on(Connections),
        row("whitelist-source-range", Networks, "The older name of the same.").guard().on(Connections),
        row("denylist-source-range", Networks, "These clients get 403.").guard().on(Connections),
        row("satisfy", Choice(&["all", "any"]), "With `any`, a client on the allow list needs no authentication, and others may authenticate.").or("all").strict().on(Requests)
            .but("with both basic and external authentication, both are still needed"),
        row("limit-rps", Number(0, MOST), "Requests a second for each client, on each replica, over all paths of the Ingress. The excess gets 503.").guard().on(Requests),
        row("limit-rpm", Number(0, MOST), "The same for a minute.").guard().on(Requests),
        row("limit-burst-multiplier", Number(1, 1_000_000), "The burst, as a multiple of the limit.").or("5").strict().on(Requests),
        row("limit-connections", Number(0, MOST), "Open requests for each client, on each replica.").guard().on(Requests),
        row("limit-allowlist", Networks, "Clients without limits.").strict().on(Requests),
        row("limit-whitelist", Networks, "The older name of the same.").strict().on(Requests),
        row("enable-cors", Boolean, "Adds CORS headers, and answers `OPTIONS` from an accepted origin with 204.").or("false").on(Requests),
        row("cors-allow-origin", Origins, "The accepted origins. One label may be `*`. An entry that is no origin is left out.").or("*").on(Requests),
        row("cors-allow-methods", Tokens, "`Access-Control-Allow-Methods`.").or("GET, PUT, POST, DELETE, PATCH, OPTIONS").on(Requests),
        row("cors-allow-headers", Tokens, "`Access-Control-Allow-Headers`.").or("DNT, Keep-Alive, User-Agent, X-Requested-With, If-Modified-Since, Cache-Control, Content-Type, Range, Authorization").on(Requests),
        row("cors-expose-headers", Tokens, "`Access-Control-Expose-Headers`.").on(Requests),
        row("cors-allow-credentials", Boolean, "`Access-Control-Allow-Credentials`.").or("true").strict().on(Requests),
        row("cors-max-age", Number(0, MOST), "`Access-Control-Max-Age`.").or("1728000").on(Requests),
        row("custom-headers", Object, "A ConfigMap of headers to set on responses.").on(Requests),
    ]),
    ("Authentication", &[
        row("auth-type", Choice(&["basic"]), "Asks for a password. `digest` is not supported.").guard().on(Requests),
        row("auth-secret", Object, "The Secret with the hashes: apr1, bcrypt, SHA-1, or MD5 or SHA-2 `crypt`.").guard().on(Requests),
        row("auth-secret-type", Choice(&["auth-file", "auth-map"]), "An htpasswd file under the key `auth`, or a key for each user.").or("auth-file").strict().on(Requests),
        row("auth-realm", Text, "The realm.").on(Requests),
        row("auth-url", Url, "Asked for each request: 2xx lets it through, 401 and 403 go to the client, and the rest are 500. An HTTPS server's certificate is checked only with `auth-verify-certificate`.").guard().on(Requests),
        row("auth-verify-certificate", Boolean, "Checks that certificate against the authorities of the replica's system.").or("false").strict().on(Requests),
        row("auth-method", Choice(&["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]), "The method to ask with.").or("GET").strict().on(Requests),
        row("auth-response-headers", Headers, "Headers of the answer that replace the client's.").strict().on(Requests),
        row("auth-proxy-set-headers", Object, "A ConfigMap of headers to ask with. Values may have variables.").strict().on(Requests),
        row("auth-request-redirect", Template, "The `X-Auth-Request-Redirect` to ask with.").or("$request_uri").on(Requests),
        row("auth-signin", Location, "Where a 401 is redirected to, with 302.").on(Requests),
        row("auth-signin-redirect-param", Token, "The parameter that carries the original URL there.").or("rd").on(Requests),
        row("auth-cache-key", CacheKey, "Each replica keeps the answer for requests with the same host, `auth-url` and key, unless it sets a cookie or its `Cache-Control` forbids that. The key must hold every credential that the server reads, and the path if it decides by path. `$remote_user` stands for all of `Authorization`.").but("nothing is kept for a request that has none of the key's headers, cookies and parameters, or has one twice").on(Requests),
        row("auth-cache-duration", Lifetimes, "For how long, by status.").or("200 202 401 5m").on(Requests),
        row("auth-always-set-cookie", Boolean, "Relays the answer's `Set-Cookie` on errors too.").but("it is always relayed").on(Requests),
        row("enable-global-auth", Boolean, "Whether the ConfigMap's `global-auth-url` holds for an Ingress with no `auth-url`.").or("true"),
        row("auth-tls-secret", Object, "A Secret with the `ca.crt`, and perhaps `ca.crl`, to check clients' certificates by. It holds for the whole host, whose plain HTTP is always redirected, and a younger Ingress that asks for another check answers 503.").guard(),
        row("auth-tls-verify-client", Choice(&["on", "off", "optional", "optional_no_ca"]), "Whether a missing or bad certificate gets 400.").or("on").guard(),
        row("auth-tls-verify-depth", Number(0, 100), "The longest chain.").strict().but(ANY_DEPTH),
        row("auth-tls-match-cn", Pattern, "What the subject must match, or the answer is 403.").guard(),
        row("auth-tls-pass-certificate-to-upstream", Boolean, "Sends the certificate in `ssl-client-cert`.").or("false"),
        row("auth-tls-error-page", Location, "Where a client is redirected to instead of the 400."),
    ]),
    ("Snippets", &[
        row("configuration-snippet", Snippet, "Directives for the Ingress's paths.").guard().but(AS_DATA),
        row("server-snippet", Snippet, "Directives for its hosts, in every Ingress of its namespace.").guard().but(AS_DATA),
        row("auth-snippet", Snippet, "`proxy_set_header` for the request to `auth-url`.").guard(),
        row("ignore-snippets", Boolean, "Serves the Ingress without its snippets and ModSecurity, as `--ignore-snippets` does for all.").or("false"),
    ]),
    ("Harmless to ignore", &[
        inert("proxy-buffering", STREAMED),
        inert("proxy-buffer-size", STREAMED),
        inert("proxy-buffers-number", STREAMED),
        inert("proxy-busy-buffers-size", STREAMED),
        inert("proxy-max-temp-file-size", STREAMED),
        inert("proxy-request-buffering", STREAMED),
        inert("client-body-buffer-size", STREAMED),
        inert("proxy-http-version", Level::Ignored("HTTP/1.1 is spoken")),
        inert("connection-proxy-header", POOLED),
        inert("auth-keepalive", POOLED),
        inert("auth-keepalive-requests", POOLED),
        inert("auth-keepalive-share-vars", POOLED),
        inert("auth-keepalive-timeout", POOLED),
        inert("session-cookie-change-on-failure", Level::Ignored("a session always moves when its endpoint fails")),
        inert("session-cookie-conditional-samesite-none", Level::Ignored("it serves only browsers from before 2019")),
        inert("session-cookie-hash", Level::Ignored("ingress-nginx itself no longer reads it")),
        inert("enable-rewrite-log", Level::Ignored("logs are set for the whole replica")),
        inert("http2-push-preload", Level::Ignored("browsers have dropped server push")),
        inert("opentelemetry-operation-name", Level::Ignored("a span has the name that OpenTelemetry's conventions give it")),
        inert("relative-redirects", Level::Ignored("a redirect's `Location` is as written")),
        inert("use-port-in-redirects", Level::Ignored("the redirect to HTTPS goes to port 443")),
    ]),
    ("Unsupported", &[
        inert("stream-snippet", Level::Code),
        inert("enable-modsecurity", Level::Code),
        inert("enable-owasp-core-rules", Level::Code),
        inert("modsecurity-snippet", Level::Code),
        inert("modsecurity-transaction-id", Level::Unsupported("there is no ModSecurity")),
        inert("fastcgi-index", NO_FASTCGI),
        inert("fastcgi-params-configmap", NO_FASTCGI),
        inert("upstream-hash-by-subset", WHOLE_SET),
        inert("upstream-hash-by-subset-size", WHOLE_SET),
        inert("ssl-ciphers", FIXED_TLS),
        inert("ssl-prefer-server-ciphers", FIXED_TLS),
        inert("proxy-ssl-ciphers", FIXED_TLS),
    ]),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_unique_and_defaults_are_valid() {
        for row in all() {
            assert_eq!(
                all().filter(|other| other.name == row.name).count(),
                1,
                "{}",
                row.name
            );
            assert_eq!(
                default_of(row.name).is_some(),
                !row.default.is_empty(),
                "{}",
                row.name
            );
        }
    }
}
