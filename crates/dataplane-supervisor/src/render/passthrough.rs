//! The way in for TLS once some host is passed through.
//!
//! Reading the SNI first costs every connection a second hop. So two frontends share the HTTPS
//! sockets, and only one of them accepts: `https` until the first such host, then `sni`.

use holdfast_common::model::ingress_table;

use super::{Environment, section};
use crate::{command::Command, folder::SITES};

/// The frontend that ends TLS behind `sni`, its socket, and the backend that leads there.
pub(crate) const INNER: &str = "holdfast.terminate";
pub(super) const INNER_BIND: &str = "unix@terminate.sock mode 600 accept-proxy";

/// `proxy_protocol` holds the rules that read a PROXY header.
pub(super) fn sections(
    environment: &Environment,
    connections: u32,
    proxy_protocol: Option<String>,
) -> String {
    let table = ingress_table();
    let binds = environment
        .https_again
        .iter()
        .map(|bind| format!("bind {bind}"));
    let name = "req.ssl_sni,lower";
    let rules = [
        // Each takes a second place for its hop, and with none left all would wait for ever.
        format!("maxconn {}", (connections / 2).max(1)),
        "tcp-request inspect-delay 10s".to_owned(),
        "tcp-request content reject unless { req.ssl_hello_type 1 }".to_owned(),
        format!(
            "tcp-request content set-var(txn.backend) {name},concat(/{table}/sni),map_str({SITES})"
        ),
        // A host that is served here beats a wildcard that is passed through.
        format!(
            "tcp-request content set-var(txn.backend) {name},field(2,.,0),concat(/*{table}/sni),map_str({SITES}) \
             unless {{ var(txn.backend) -m found }} || {{ {name},concat(/{table}),map_str({SITES}) -m found }}"
        ),
        "use_backend %[var(txn.backend)] if { var(txn.backend) -m found }".to_owned(),
        format!("default_backend {INNER}"),
    ];
    let frontend = binds.chain(proxy_protocol).chain(rules);
    let server = ["server inner unix@terminate.sock send-proxy-v2"];
    section("frontend sni from tcp-frontends", frontend)
        + &section(&format!("backend {INNER} from profile.tcp"), server)
}

/// What makes `sni` accept, or stop accepting, in an HAProxy that has both frontends.
pub(crate) fn switch(on: bool) -> Vec<Command> {
    let lines = match on {
        true => &["enable frontend sni", "disable frontend https"][..],
        false => &["disable frontend sni"],
    };
    lines.iter().copied().map(Command::new).collect()
}
