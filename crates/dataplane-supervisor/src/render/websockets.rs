//! Turns a WebSocket over HTTP/2 into one over HTTP/1.1, for an endpoint that speaks h2c.
//!
//! HAProxy 3.4 speaks HTTP/2 to the tunnel in spite of `ws h1`. The tunnel brings such a connection
//! here, with the endpoint in a PROXY header.

use super::{frontend::lenient_parsing, section};
use crate::{contract::tunnel::WEBSOCKETS, haproxy::Release};

pub(super) fn sections(release: Release) -> String {
    // The first hop has the route's own timeouts and retries.
    let frontend = [
        &format!("bind unix@{WEBSOCKETS} mode 600 accept-proxy"),
        "timeout client 24d",
        lenient_parsing(release),
        "default_backend holdfast.websockets",
    ];
    let backend = [
        "timeout server 24d",
        "timeout tunnel 24d",
        "retries 0",
        "http-reuse never",
        "server endpoint 0.0.0.0",
    ];
    section("frontend websockets from frontends", frontend)
        + &section("backend holdfast.websockets from own", backend)
}
