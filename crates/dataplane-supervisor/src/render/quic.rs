//! HTTP/3: a UDP socket beside each port that speaks HTTPS, on the frontend that ends its TLS.

use holdfast_common::model::{Clients, TlsVersion};

use super::Environment;
use crate::{
    Settings,
    haproxy::{Quic, Release, handshakes::PAUSED},
};

/// How long a client may remember that HTTP/3 is offered.
const SECONDS: u32 = 3600;

/// No PROXY header comes with a datagram, so guards would see the load balancer's address. And QUIC
/// needs TLS 1.3.
fn is_served(settings: &Settings, clients: &Clients) -> bool {
    !settings.proxy_protocol && clients.only_tls != Some(TlsVersion::V1_2)
}

/// The `bind` addresses for a listener's port, or with none for the replica's own.
pub(super) fn binds(
    environment: &Environment,
    settings: &Settings,
    clients: &Clients,
    port: Option<u16>,
) -> Vec<String> {
    let Some((_, own)) = environment
        .quic
        .as_ref()
        .filter(|_| is_served(settings, clients))
    else {
        return Vec::new();
    };
    let further = port.map(|port| {
        Vec::from_iter(
            environment
                .hosts
                .iter()
                .map(|host| format!("{host}:{port}")),
        )
    });
    let bind = |address: &String| match address.starts_with('[') {
        true => format!("quic6@{address} v6only"),
        false => format!("quic4@{address}"),
    };
    further.as_ref().unwrap_or(own).iter().map(bind).collect()
}

/// The rule that obeys [`PAUSED`].
pub(super) fn pausing() -> String {
    format!("quic-initial dgram-drop if {{ var({PAUSED}) -m bool }}")
}

pub(super) fn global(environment: &Environment) -> Vec<String> {
    let Some((quic, _)) = &environment.quic else {
        return Vec::new();
    };
    let limited = (*quic == Quic::Limited).then_some("limited-quic");
    // Where a stream may have several buffers, HAProxy 3.4.7 stalls about one large upload in ten.
    // This is a hundredth of what a connection may have, which is one buffer.
    let one_buffer = match environment.release >= Release(3, 3) {
        true => "tune.quic.fe.stream.data-ratio 1",
        false => "tune.quic.frontend.stream-data-ratio 1",
    };
    limited
        .into_iter()
        .chain([one_buffer])
        .map(str::to_owned)
        .collect()
}

/// The rules for a request and for its response. The port is the one that the client has used, as
/// the one that is bound here is behind a Service. Another proxy's clients would not reach it.
pub(super) fn advertising() -> [String; 2] {
    [
        "set-var(txn.port) req.fhdr(x-forwarded-port) unless { var(txn.peer) -m found }".to_owned(),
        format!(
            r#"set-header alt-svc 'h3=":%[var(txn.port)]"; ma={SECONDS}' if {{ var(txn.port) -m found }}"#
        ),
    ]
}
