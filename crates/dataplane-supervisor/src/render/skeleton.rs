//! The part of the configuration that only a reload can change. It holds no text from any user.

use holdfast_common::model::{Protocol, ingress_table};

use super::frontend::Frontend;
use crate::{
    Settings,
    folder::ADMIN_SOCKET,
    haproxy::Release,
    layout::{Layout, NOT_FOUND, UNAVAILABLE, profiles},
    limits::Limits,
};

/// What is fixed for the life of a replica.
#[derive(Clone, Debug)]
pub(crate) struct Environment {
    pub(crate) release: Release,
    pub(crate) limits: Limits,
    /// The `bind` addresses of the replica's own HTTP and HTTPS ports.
    pub(crate) http: Vec<String>,
    pub(crate) https: Vec<String>,
    /// The addresses, without a port, that further listeners bind.
    pub(crate) hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Skeleton {
    pub(crate) text: String,
    pub(crate) trusted_proxies: String,
}

impl Environment {
    pub(crate) fn typical() -> Self {
        Self {
            release: Release(3, 4),
            limits: Limits::within(2, None, u64::MAX),
            http: vec![":8080".to_owned()],
            https: vec![":8443".to_owned()],
            hosts: vec![String::new()],
        }
    }
}

impl Skeleton {
    pub(crate) fn new(environment: &Environment, settings: &Settings, layout: &Layout) -> Self {
        let mut text = global(environment, settings);
        text += &section("defaults frontends", FRONTEND_DEFAULTS);
        let own = [
            ("http", &environment.http, false),
            ("https", &environment.https, true),
        ];
        for (name, binds, tls) in own {
            let table = &ingress_table();
            let frontend = Frontend {
                binds,
                table,
                tls,
                settings,
            };
            text += &section(&format!("frontend {name} from frontends"), frontend.lines());
        }
        for (port, listener) in &layout.listeners {
            let hosts = environment.hosts.iter();
            let binds: &Vec<String> = &hosts.map(|host| format!("{host}:{port}")).collect();
            let (table, tls) = match &listener.protocol {
                Protocol::Http { table } => (table, false),
                Protocol::Https { table } => (table, true),
            };
            let frontend = Frontend {
                binds,
                table,
                tls,
                settings,
            };
            let heading = format!("frontend port-{port} from frontends");
            text += &section(&heading, frontend.lines());
        }
        for (name, lines) in profiles() {
            let shared = BACKEND_DEFAULTS.map(str::to_owned).into_iter();
            text += &section(&format!("defaults profile.{name}"), shared.chain(lines));
        }
        for (name, status, body) in [
            (NOT_FOUND, 404, "No route matches this request."),
            (UNAVAILABLE, 503, "This route is unavailable."),
        ] {
            let reply = format!(
                "http-request return status {status} content-type text/plain string \"{body}\\n\""
            );
            text += &section(&format!("backend {name} from profile.http"), [reply]);
        }
        let trusted = settings.trusted_proxies.iter();
        Self {
            text,
            trusted_proxies: trusted.map(|net| format!("{}\n", net.trunc())).collect(),
        }
    }
}

fn global(environment: &Environment, settings: &Settings) -> String {
    let Limits {
        threads,
        connections,
    } = environment.limits;
    let threads = settings.threads.map_or(threads, u32::from);
    let connections = settings.max_connections.map_or(connections, u32::from);
    let mut lines = vec![
        format!("nbthread {threads}"),
        format!("maxconn {connections}"),
        format!("stats socket unix@{ADMIN_SOCKET} mode 600 level admin"),
        "stats maxconn 64".to_owned(),
        "stats timeout 1m".to_owned(),
        // Two programs on one port would each get a share of its connections, in silence.
        "noreuseport".to_owned(),
        // This log drops lines that its reader is too slow for, so it cannot hold up a request.
        "log stderr format raw daemon warning".to_owned(),
        // Room for 28 KiB of headers, and for the ones that are added.
        "tune.bufsize 32768".to_owned(),
        "tune.maxrewrite 4096".to_owned(),
        "tune.http.maxhdr 256".to_owned(),
        // The cache of match results takes a lock and saves nothing on trees and short patterns.
        "tune.pattern.cache-size 0".to_owned(),
        "ssl-default-bind-options ssl-min-ver TLSv1.2".to_owned(),
        "ssl-default-bind-ciphers ECDHE+AESGCM:ECDHE+CHACHA20".to_owned(),
        "ssl-load-extra-files none".to_owned(),
        "tune.lua.log.stderr off".to_owned(),
    ];
    if environment.release >= Release(3, 2) {
        lines.push("tune.lua.bool-sample-conversion normal".to_owned());
    }
    lines.push("lua-prepend-path config/?.lua".to_owned());
    lines.push("lua-load-per-thread config/main.lua".to_owned());
    section("global", lines)
}

const FRONTEND_DEFAULTS: [&str; 5] = [
    "mode http",
    "timeout client 60s",
    "timeout http-request 60s",
    "timeout http-keep-alive 75s",
    // Closing an idle connection at a reload would fail a request that is just being sent.
    "option idle-close-on-response",
];

const BACKEND_DEFAULTS: [&str; 5] = [
    "timeout connect 5s",
    "timeout server 60s",
    "timeout tunnel 1h",
    "retries 2",
    "option redispatch 1",
];

fn section(heading: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut text = format!("\n{heading}\n");
    for line in lines {
        text.extend(["  ", line.as_ref(), "\n"]);
    }
    text
}
