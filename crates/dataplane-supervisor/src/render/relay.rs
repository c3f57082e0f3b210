//! A second hop through HAProxy, for the few requests that need a filter or an error page.
//!
//! A filter in a frontend costs every request, and a backend that is added at run time can have
//! none. So such a request goes to a fixed backend that has them, and from there over a socket to a
//! frontend that only names the real one. HAProxy's own errors come back that way as responses.
//!
//! A request's body is filtered only in that second frontend. HAProxy aborts if it filters one whose
//! trailers come over HTTP/2 or HTTP/3 and are too large, and gRPC gets there through the tunnel.

use holdfast_common::model::Compression;

use super::{
    compression,
    frontend::lenient_parsing,
    reasons::{self, refuse},
    section,
};
use crate::{
    bulkhead::Capacity,
    contract::{
        RouteValue, UNAVAILABLE, reason,
        relay::{
            BACKEND, COMPRESSING, COUNTING, GRPC_SERVER, OUTCOME, PREFIX, ROUTE as ROUTE_HEADER,
            SERVER, SOCKETS,
        },
        tunnel::{self, Target},
        var::{
            BANDWIDTH, BODY_LIMIT, COMPRESSION, DEADLINE, ENDPOINT, HASH, MIRRORS, REASON, RELAY,
            ROUTE, TOO_LARGE, UPSTREAM,
        },
    },
    folder::REASONS,
    haproxy::Release,
};

/// The named tests that [`UNSIZED`] is made of.
pub(super) const TESTS: [&str; 5] = [
    "is_chunked req.fhdr(transfer-encoding) -m found",
    "is_unstreamed method GET HEAD OPTIONS",
    "is_unstreamed req.fhdr(content-length) -m found",
    "is_unstreamed fc_http_major lt 2",
    // Its stream is many messages, and not one body.
    "is_unstreamed req.fhdr(content-type) -m beg application/grpc",
];
/// Either holds for a body with no declared length: the first on HTTP/1, the second on HTTP/2.
pub(super) const UNSIZED: [&str; 2] = ["is_chunked", "!is_unstreamed"];

/// What the real backend's profile reads.
const CARRIED: [(&str, &str); 2] = [("upstream", UPSTREAM), ("hash", HASH)];
/// What the filter reads.
const FOR_FILTER: [(&str, &str); 3] = [
    ("limit", BODY_LIMIT),
    ("deadline", DEADLINE),
    ("mirrors", MIRRORS),
];

/// The last rules of a frontend. They put the hop's backend in front of the route's own.
pub(super) fn rules(table_limit: Option<u64>) -> Vec<String> {
    let mut rules = Vec::from_iter(
        table_limit.map(|limit| format!("set-var({BODY_LIMIT},ifnotset) int({limit})")),
    );
    let has_limit = format!("{{ var({BODY_LIMIT}) -m int gt 0 }}");
    let is_counted = UNSIZED.map(|it| format!("{has_limit} {it}")).join(" || ");
    rules.extend([
        format!("set-var({RELAY}) str({COUNTING}) if {is_counted}"),
        format!(
            "set-var-fmt({RELAY}) %[var({RELAY},{BACKEND})]{COMPRESSING} if {{ var({COMPRESSION}) -m found }} {}",
            compression::IS_WANTED
        ),
        // A worker that is stopping no longer listens on the socket.
        format!(
            "set-var-fmt({ROUTE}) %[var({RELAY})]|%[var({ROUTE})] if {{ var({RELAY}) -m found }} !{{ stopping }}"
        ),
    ]);
    rules
}

pub(super) fn sections(release: Release, capacity: Capacity, gzip: &Compression) -> String {
    let mut lines = vec![
        // The second hop has the route's own timeouts and retries.
        "timeout server 24d".to_owned(),
        "option http-server-close".to_owned(),
        "filter bwlim-out each default-limit 1m default-period 1s min-size 1024".to_owned(),
        format!("http-request set-var({ROUTE}) var({ROUTE}),field(2,|,0)"),
        // Each takes a second place for its hop, and with none left all would wait for ever.
        format!(
            "http-request {} if {{ act_conn ge {} }}",
            refuse(
                503,
                reason::REPLICA_FULL,
                "This replica has too many connections."
            ),
            capacity.crowded()
        ),
        format!("http-request set-header {ROUTE_HEADER} %[var({ROUTE})]"),
        format!("http-request set-timeout server var({DEADLINE})"),
    ];
    lines.extend(CARRIED.map(carry));
    lines.extend((release < Release(3, 3)).then(|| "option abortonclose".to_owned()));
    lines.extend([
        format!("http-response set-var({REASON}) res.fhdr({OUTCOME}),field(2,/),map_str({REASONS})"),
        format!("http-response set-var({ENDPOINT}) res.fhdr({OUTCOME}),field(3,/)"),
        "http-response lua.relayed".to_owned(),
        format!("http-response del-header {OUTCOME}"),
        format!(
            "http-response set-bandwidth-limit each limit var({BANDWIDTH}) if {{ var({BANDWIDTH}) -m found }}"
        ),
    ]);
    let [limit, deadline, mirrors] = FOR_FILTER.map(carry);
    // A request that has no room left for its mirrors goes on without them.
    let counting = [
        limit,
        deadline,
        "http-request strict-mode off".to_owned(),
        mirrors,
    ];
    let mut text = String::new();
    for (position, name, own) in [(0, BACKEND, &[][..]), (1, COUNTING, &counting)] {
        let servers = [
            format!(
                "use-server {GRPC_SERVER} if {{ req.fhdr(content-type) -m beg application/grpc }} {{ fc_http_major ge 2 }}"
            ),
            format!("server {SERVER} unix@{}", SOCKETS[position]),
            format!(
                "server {GRPC_SERVER} {} proto h2 alpn h2 ssl verify none sni {} weight 0",
                tunnel::address(),
                Target::Relay(position).sni(false)
            ),
        ];
        for (ending, filter) in [
            ("", Vec::new()),
            (COMPRESSING, compression::lines(gzip, release)),
        ] {
            text += &section(
                &format!("backend {name}{ending} from own"),
                [&filter, &lines, own, &servers].concat(),
            );
        }
    }
    text += &section(
        "frontend relayed from frontends",
        inner(release, SOCKETS[0], &[]),
    );
    let heading = "frontend relayed-counting from frontends";
    text + &section(heading, inner(release, SOCKETS[1], &filtering()))
}

/// The rule that puts a variable into a header.
fn carry((name, var): (&str, &str)) -> String {
    format!("http-request set-header {PREFIX}{name} %[var({var})]")
}

/// The rule that takes it out again.
fn receive((name, var): (&str, &str)) -> String {
    format!("http-request set-var({var},ifnotempty) req.fhdr({PREFIX}{name})")
}

fn filtering() -> Vec<String> {
    let is_too_large = format!("if {{ var({TOO_LARGE}) -m found }}");
    let lines = [
        "filter lua.payload".to_owned(),
        r#"http-error status 400 content-type text/plain string "The body is too large, or broken.\n""#.to_owned(),
        format!("http-after-response set-status 413 {is_too_large}"),
        format!("http-after-response set-var({REASON}) str({}) {is_too_large}", reason::BODY_LIMIT.details),
    ];
    lines.into_iter().chain(FOR_FILTER.map(receive)).collect()
}

fn inner(release: Release, socket: &str, own: &[String]) -> Vec<String> {
    let mut lines = vec![
        format!("bind unix@{socket} mode 600"),
        "timeout client 24d".to_owned(),
        // The first hop has judged the request already.
        lenient_parsing(release).to_owned(),
        format!("tcp-request session {}", super::frontend::draw_nonce()),
        format!("http-request set-var({ROUTE}) req.fhdr({ROUTE_HEADER})"),
    ];
    lines.extend(CARRIED.map(receive));
    lines.extend_from_slice(own);
    lines.extend([
        format!("http-request del-header {PREFIX} -m beg"),
        "http-response set-var(txn.answered) status".to_owned(),
    ]);
    lines.extend(
        reasons::finding()
            .iter()
            .map(|it| format!("http-after-response {it}")),
    );
    lines.extend([
        format!(
            "http-after-response set-header {OUTCOME} %[var(txn.answered,0)]/=%[var({REASON})]/%s"
        ),
        format!("use_backend %[var({ROUTE}),{}]", RouteValue::backend()),
        format!("default_backend {UNAVAILABLE}"),
    ]);
    lines
}
