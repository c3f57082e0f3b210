//! How HAProxy finds that a server is sick, and that it is well again.
//!
//! Every server is observed: a failed connection marks it down before the request is tried again,
//! so no try comes back to it. HAProxy probes it from then on, and otherwise only if asked to.

use std::net::SocketAddr;

use holdfast_common::{
    model::{Backend, BackendProtocol, HealthCheck, Probe},
    value::Name,
};

use crate::{
    contract::{key, tunnel::Target},
    haproxy::Release,
    resource::Resource,
};

/// Follows a backend's name in the key of `programs` that holds the path of its check.
const PATH_KEY: &str = "?check";

/// The keywords of each of a backend's servers, each after a space.
///
/// One in another zone stands in for the spares, so no answer to a client ejects it.
pub(super) fn keywords(
    backend: &Backend,
    endpoint: SocketAddr,
    tunnel: Option<Target<'_>>,
    is_far: bool,
    release: Release,
) -> String {
    let errors = (backend.health.eject_on_errors).filter(|_| backend.protocol.is_http() && !is_far);
    let (layer, limit, pause) = errors.map_or((4, 1, "1s"), |limit| (7, limit.get(), "10s"));
    let mut keywords = format!(" observe layer{layer} error-limit {limit} on-error mark-down");
    // With a port of its own, a probe only connects, whatever the server speaks. One that must
    // find more goes through the tunnel, as requests do.
    let port = endpoint.port();
    let place = match tunnel {
        Some(target) if active(backend).is_some() || has_peer_check(backend) => {
            format!(" check-ssl check-sni {}", target.check_sni())
        }
        Some(_) => format!(" addr {endpoint} port {port}"),
        None if active(backend).is_none() => format!(" port {port}"),
        // The check of a server that is added at run time does not inherit `ssl`.
        None if backend.tls.is_some() => " check-ssl".to_owned(),
        None => String::new(),
    };
    keywords += &match active(backend) {
        None => {
            format!(" check{place} inter 24h fastinter {pause} downinter {pause} rise 1 fall 1")
        }
        Some(check) => {
            let period = format!("{}s", check.interval_seconds);
            format!(" check{place} inter {period} fastinter {period} rise 1 fall 2")
        }
    };
    if let Some(check) = active(backend) {
        keywords += &transport(backend, &check.probe, tunnel.is_some());
        if release.adds_backends() {
            keywords += &format!(" healthcheck {}", Kind::of(&check.probe).name());
        }
    }
    if let Some(seconds) = backend.health.slow_start_seconds {
        keywords += &format!(" slowstart {seconds}s");
    }
    keywords
}

fn transport(backend: &Backend, probe: &Probe, is_tunnelled: bool) -> String {
    let mut keywords = String::new();
    let is_http2 = backend.protocol == BackendProtocol::Http2;
    if is_http2 && *probe != Probe::Grpc {
        keywords += " check-proto h2";
    }
    if let Some(tls) = &backend.tls {
        let name = tls.name.iter().filter(|_| !is_tunnelled);
        keywords.extend(name.map(|name| format!(" check-sni {name}")));
        keywords.extend((is_http2 || *probe == Probe::Grpc).then_some(" check-alpn h2"));
    }
    keywords
}

/// The check of a backend that has one.
pub(super) fn active(backend: &Backend) -> Option<&HealthCheck> {
    (backend.health.check.as_ref()).filter(|_| backend.protocol.is_http())
}

/// Whether the agent checks its endpoints' certificates, so that a probe must get as far.
pub(super) fn has_peer_check(backend: &Backend) -> bool {
    (backend.tls.as_ref()).is_some_and(|it| it.peer_check.is_some())
}

/// The entry of `programs` that an HTTP check reads its path from.
pub(super) fn path_entry(name: &Name, check: &HealthCheck) -> Option<(Resource, String)> {
    let Probe::Http(path) = &check.probe else {
        return None;
    };
    let key = format!("{name}{PATH_KEY}").into();
    Some((Resource::Program(key), path.to_string()))
}

/// The sections that servers name their checks from, with their lines.
pub(crate) fn sections(release: Release) -> Vec<(String, Vec<String>)> {
    let section = |kind: Kind| (format!("healthcheck {}", kind.name()), kind.lines("type"));
    let kinds = [Kind::Http, Kind::Grpc].into_iter();
    kinds
        .filter(|_| release.adds_backends())
        .map(section)
        .collect()
}

/// What an older HAProxy needs in the backend itself. It has every backend from its files.
pub(super) fn backend_lines(backend: &Backend, release: Release) -> Vec<String> {
    let check = active(backend).filter(|_| !release.adds_backends());
    check.map_or_else(Vec::new, |it| Kind::of(&it.probe).lines("option"))
}

#[derive(Clone, Copy)]
enum Kind {
    Http,
    Grpc,
}

impl Kind {
    fn of(probe: &Probe) -> Self {
        match probe {
            Probe::Http(_) => Self::Http,
            Probe::Grpc => Self::Grpc,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Grpc => "grpc",
        }
    }

    fn lines(self, keyword: &str) -> Vec<String> {
        match self {
            Self::Http => vec![
                format!("{keyword} httpchk"),
                format!("http-check set-var(check.path) {}", key::of_backend(PATH_KEY)),
                "http-check connect default".to_owned(),
                r#"http-check set-var(check.host) 'srv_name,regsub(":[^:]*$",""),regsub("^(.*:.*)$","[\1]")'"#.to_owned(),
                "http-check send meth GET uri-lf %[var(check.path)] ver HTTP/1.1 hdr host %[var(check.host,localhost)]"
                    .to_owned(),
            ],
            Self::Grpc => vec![
                format!("{keyword} tcp-check"),
                format!("tcp-check send-binary {}", hex(&grpc_request())),
                format!("tcp-check expect binary {}", hex(&GRPC_SERVING)),
            ],
        }
    }
}

/// A message of two bytes, whose first field is `SERVING`.
const GRPC_SERVING: [u8; 7] = [0, 0, 0, 0, 2, 8, 1];

/// A whole HTTP/2 connection that asks for the health of the server. An `http-check` cannot send
/// the zeros that an empty gRPC message consists of.
fn grpc_request() -> Vec<u8> {
    let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let header = |(name, value)| [vec![0], text(name), text(value)].concat();
    let headers = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", Probe::GRPC_PATH),
        (":authority", "localhost"),
        ("content-type", "application/grpc"),
        ("te", "trailers"),
    ];
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [
            &[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream],
            payload,
        ]
        .concat()
    };
    let (data, head, settings, end_stream, end_headers) = (0, 1, 4, 1, 4);
    [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
        frame(settings, 0, 0, &[]),
        frame(head, end_headers, 1, &headers.map(header).concat()),
        frame(data, end_stream, 1, &[0; 5]),
    ]
    .concat()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
