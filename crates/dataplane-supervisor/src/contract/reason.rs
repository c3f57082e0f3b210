//! Why a request failed. `Proxy-Status`, the access log, the metrics and spans all say the same.

/// One cause of failure.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reason {
    /// Its type of error in RFC 9209.
    pub error: &'static str,
    /// Our own word, which tells it from the others of that type.
    pub details: &'static str,
    /// What has happened, for an operator.
    pub meaning: &'static str,
    /// HAProxy's termination states that mean it, unless more is known.
    states: &'static [&'static str],
}

macro_rules! reasons {
    ($($name:ident = $details:literal, $error:literal, [$($state:literal),*], $meaning:literal;)+) => {
        $(pub(crate) const $name: &Reason = &Reason { error: $error, details: $details, meaning: $meaning, states: &[$($state),*] };)+

        impl Reason {
            /// Every reason.
            pub const ALL: &[&Self] = &[$($name),+];
        }
    };
}

reasons! {
    NO_ROUTE = "no_route", "destination_not_found", [], "No rule takes this host and path.";
    MISSING_SERVICE = "missing_service", "destination_not_found", [], "The rule names a Service or a port that does not exist, or that it may not use.";
    NO_ENDPOINT = "no_endpoint", "destination_unavailable", [], "The Service has no ready endpoint.";
    EJECTED = "endpoints_ejected", "destination_unavailable", [], "Every endpoint is left out after failed connections or health checks.";
    NO_ADDRESS = "no_address", "dns_error", [], "The name of an ExternalName Service has no address that may be used.";
    REFUSED = "refused", "connection_refused", ["SC"], "The endpoint refused the connection, or cannot be reached.";
    CONNECT_TIMEOUT = "connect_timeout", "connection_timeout", ["sC"], "The endpoint did not answer the attempt to connect.";
    BACKEND_CERTIFICATE = "backend_certificate", "tls_certificate_error", [], "The endpoint's certificate has the wrong name or authority, or has expired.";
    BACKEND_TLS = "backend_tls", "tls_protocol_error", [], "The TLS handshake with the endpoint failed.";
    RESPONSE_TIMEOUT = "response_timeout", "http_response_timeout", ["sH"], "The endpoint took the request, and did not answer in time.";
    BACKEND_CLOSED = "backend_closed", "connection_terminated", ["SH"], "The endpoint closed the connection without an answer. It may have crashed, or expect TLS.";
    BAD_RESPONSE = "bad_response", "http_protocol_error", ["PH"], "The endpoint's answer is not valid HTTP, or its headers are too large.";
    RESPONSE_BROKEN = "response_broken", "http_response_incomplete", ["SD"], "The response had begun, and the endpoint broke it off.";
    RESPONSE_STALLED = "response_stalled", "connection_read_timeout", ["sD"], "The response had begun, and the endpoint fell silent.";
    CLOSED_ROUTE = "closed_route", "proxy_configuration_error", [], "The rule is closed, as a guard or a filter of it cannot be enforced. Its object has an Event that says why.";
    ADDRESS_DENIED = "address_denied", "http_request_denied", [], "An address list keeps the client out.";
    LOGIN = "login_required", "http_request_denied", [], "The request has no valid password, token or session.";
    FORBIDDEN = "forbidden", "http_request_denied", [], "An authentication server or a snippet refused the request.";
    CLIENT_CERTIFICATE = "client_certificate", "http_request_denied", [], "The client has no certificate that the host accepts.";
    RATE_LIMIT = "rate_limit", "http_request_denied", [], "The client is beyond the rate of an EdgePolicy.";
    CLIENT_LIMIT = "client_limit", "http_request_denied", [], "The client is beyond limit-rps, limit-rpm or limit-connections.";
    BODY_LIMIT = "body_limit", "http_request_denied", [], "The request's body is larger than its rule allows.";
    BACKEND_SHARE = "backend_share", "connection_limit_reached", [], "The backend has so many open requests that it has had its share of the replica.";
    REPLICA_FULL = "replica_full", "connection_limit_reached", [], "The replica is near its limit of connections.";
    LOGIN_SERVER_BUSY = "login_server_busy", "connection_limit_reached", [], "The authentication server has so many open requests that it has had its share of the replica.";
    LOGIN_SERVER = "login_server", "destination_unavailable", [], "The authentication server, or the issuer of tokens, gave no usable answer.";
    BAD_REQUEST = "bad_request", "http_request_error", ["PR"], "The request is not valid HTTP, is too large, or has an ambiguous path.";
    MISDIRECTED = "misdirected", "http_request_error", [], "The TLS connection was made for another host. Browsers try again on a new one.";
    CLIENT_TIMEOUT = "client_timeout", "http_request_error", ["cR", "cH"], "The client was too slow to send its request.";
    CLIENT_CLOSED = "client_closed", "http_request_error", ["CR", "CQ", "CC", "CH"], "The client went away before there was an answer.";
    INTERNAL = "internal", "proxy_internal_error", ["RR", "RC", "RH", "IR", "IC", "IH", "PC"], "HAProxy ran out of memory, ports or room for a header. The replica's log may say more.";
}

/// The header in which a `return` rule names its reason, until the last rules take it out.
pub(crate) const HEADER: &str = "x-holdfast-reason";
/// Follows the name of a backend that has no server, in the key of `programs` that says why.
pub(crate) const EMPTY_KEY: &str = "?empty";

impl Reason {
    /// By what a log line has: the variable's value, and else the termination state.
    pub(crate) fn of_line(details: &str, state: &str, status: u64) -> Option<&'static Self> {
        // A WebSocket ends in any way that it likes.
        if (details == "-" && state == "--") || status == 101 {
            return None;
        }
        let mut all = Self::ALL.iter().copied();
        all.clone()
            .find(|it| it.details == details)
            .or_else(|| all.find(|it| it.states.contains(&state)))
    }

    /// What the map of reasons turns into its details. Any other text leads to none.
    pub(crate) fn key(&self) -> String {
        format!("={}", self.details)
    }

    /// That map. It also turns details into the value of `Proxy-Status`.
    pub(crate) fn map() -> String {
        let mut text = String::new();
        for reason @ Self {
            error,
            details,
            states,
            ..
        } in Self::ALL
        {
            text += &format!(
                "{details} holdfast; error={error}; details=\"{details}\"\n{} {details}\n",
                reason.key()
            );
            text.extend(states.iter().map(|state| format!("{state} {details}\n")));
        }
        text
    }
}
