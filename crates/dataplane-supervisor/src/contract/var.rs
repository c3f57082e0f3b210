//! The variables that more than one of the frontends, the profiles, the logs and the Lua use.

macro_rules! variables {
    ($($(#[$doc:meta])* $name:ident = $text:literal;)+) => {
        $($(#[$doc])* pub(crate) const $name: &str = $text;)+

        #[cfg(test)]
        pub(super) const ALL: &[(&str, &str)] = &[$((stringify!($name), $text),)+];
    };
}

variables! {
    /// The table of a listener, unless it is the ingress table.
    TABLE = "txn.table";
    /// The host or server name to look up in that table.
    NAME = "txn.name";
    /// The path, as it came.
    PATH = "txn.path";
    /// The client's address, as the end of a key of a list.
    ADDRESS = "sess.address";
    /// Takes its place where proxies are trusted, since each request may then have another client.
    BEHIND_PROXY = "txn.address";
    /// A [`SiteValue`](super::SiteValue).
    SITE = "txn.site";
    /// A [`RouteValue`](super::RouteValue), whose backend gets the request in the end.
    ROUTE = "txn.route";
    /// A [`StreamValue`](super::StreamValue), whose backend gets the connection in the end.
    STREAM = "txn.stream";
    /// Who ends a stream's TLS. Without it, the connection is closed.
    HANDLING = "txn.handling";
    /// A [`LimitValue`](super::LimitValue), which has the request counted.
    LIMIT = "txn.limit";
    /// Set once the request has been counted and found within its limits.
    ADMITTED = "txn.admitted";
    /// The rule's body limit, in place of its table's. Zero is none.
    BODY_LIMIT = "txn.body_limit";
    /// The backend of a second hop, which the request takes to its own.
    RELAY = "txn.relay";
    /// Set if its body has grown beyond that limit there.
    TOO_LARGE = "txn.too_large";
    /// The milliseconds after which the response is ended there.
    DEADLINE = "txn.deadline";
    /// The mirrors that get a copy of its body there.
    MIRRORS = "txn.mirrors";
    /// The endpoint that it then reached.
    ENDPOINT = "txn.endpoint";
    /// The bytes a second at which its response is sent.
    BANDWIDTH = "txn.bandwidth";
    /// 1 if the Lua keeps the request out of the access log.
    UNLOGGED = "txn.unlogged";
    /// A [`RateValue`](super::RateValue), which has the request counted.
    RATE = "txn.rate_limit";
    /// The value of that rate's header, if the request has just one.
    RATE_KEY = "txn.rate_key";
    /// Once it has been counted: the seconds until it would be let in, or 0 if it is.
    WAIT = "txn.wait";
    /// The digest of a token with its verifier, if HAProxy's own rules have looked for it.
    TOKEN = "txn.token";
    /// The key under which they looked.
    TOKEN_SLOT = "txn.token_slot";
    /// An [`UpstreamValue`](super::UpstreamValue).
    UPSTREAM = "txn.upstream";
    /// The text that a backend's endpoints are hashed by.
    HASH = "txn.hash";
    /// A [`CookieValue`](super::CookieValue).
    COOKIE = "txn.cookie";
    /// Set if the Lua has steps for the response.
    RESPOND = "txn.respond";
    /// Set if the request is refused because its backend has had its share of the replica.
    SHED = "txn.shed";
    /// The details of its [`Reason`](super::reason::Reason), if it has failed and more is known than HAProxy's state.
    REASON = "txn.reason";
    /// The `grpc-status` among the response's headers.
    GRPC_STATUS = "txn.grpc_status";
    /// Set if the Lua has found that its rule compresses.
    COMPRESSION = "txn.compression";
    /// What its rule says of tracing, as the [code](super::trace_code) of that.
    TRACING = "txn.tracing";
    /// The id of its trace.
    TRACE_ID = "txn.trace_id";
    /// A [`SpanValue`](super::SpanValue), if it is sampled.
    SPAN = "txn.span";
    /// A number of its own, for a request that could not be sent again if its connection failed.
    UNREPEATABLE = "txn.unrepeatable";
    /// What names the idle connections that it may use. It starts as that number if the request is
    /// also the first of the client's connection.
    POOL = "txn.pool";
    /// A number of the client's connection, which keeps its further tries off old connections.
    NONCE = "sess.nonce";
    /// The subject of the client's certificate.
    SUBJECT = "sess.subject";
    /// Its issuer.
    ISSUER = "sess.issuer";
}
