//! The part of the configuration that only a reload can change. It holds no text from any user.

use std::num::NonZeroU32;

use holdfast_common::model::{Clients, ingress_table};

use super::{
    Environment, counting,
    frontend::{self, Frontend},
    listener, passthrough, quic, rates,
    reasons::refuse,
    relay, section, websockets,
};
use crate::{
    Settings,
    bulkhead::{self, Capacity},
    contract::{NOT_FOUND, UNAVAILABLE, reason, tunnel},
    folder::ADMIN_SOCKET,
    haproxy::{Release, handshakes::PAUSED},
    layout::{Frame, Layout, health, profiles},
    resource::Text,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Skeleton {
    text: Text,
    /// The frontend that ends TLS at once, which is left out while any host is passed through.
    https: Text,
    pub(crate) trusted_proxies: String,
}

impl Skeleton {
    pub(crate) fn new(environment: &Environment, settings: &Settings, frame: &Frame) -> Self {
        let listening = environment.descriptors(frame.listeners.values());
        let clients = &frame.defaults.clients;
        let buffers = [&Clients::default(), clients].map(buffer_size);
        let environment = &Environment {
            limits: environment.limits.with_buffers(buffers).beside(listening),
            ..environment.clone()
        };
        let quic = quic::binds(environment, settings, clients, None);
        let own = |name: &str, binds: &[String], tls: bool, is_outermost: bool| {
            let frontend = Frontend {
                binds,
                // The outer frontend of HTTPS comes and goes.
                quic: if is_outermost { &[] } else { &quic },
                offers_quic: tls && !quic.is_empty(),
                environment,
                table: &ingress_table(),
                tls,
                client_check: frontend::ANY_CLIENT,
                is_outermost,
                settings,
                defaults: &frame.defaults,
                release: environment.release,
            };
            section(&format!("frontend {name} from frontends"), frontend.lines())
        };
        let mut text = global(environment, settings, frame);
        let capacity = environment.limits.capacity(settings);
        // So that idle connections never take the last places.
        let make_room = format!(
            "http-after-response set-header connection close if {{ act_conn ge {} }} !{{ status 101 }}",
            capacity.crowded()
        );
        let lines = frontend_defaults(clients).into_iter().chain([make_room]);
        text += &section("defaults frontends", lines);
        text += &section("defaults tcp-frontends", ["mode tcp", "timeout client 1h"]);
        text += &backends(environment.release, capacity);
        text += &relay::sections(environment.release, capacity, &clients.compression);
        text += &websockets::sections(environment.release);
        text += &own("http", &environment.http, false, true);
        text += &own(
            "https-behind-sni",
            &[passthrough::inner_bind(passthrough::INNER_SOCKET)],
            true,
            false,
        );
        text += &passthrough::sections(environment, settings);
        for listener in frame.listeners.values() {
            text += &listener::sections(environment, settings, clients, listener);
        }
        let trusted = settings.trusted_proxies.iter();
        Self {
            text: text.into(),
            https: own("https", &environment.https, true, true).into(),
            trusted_proxies: trusted.map(|net| format!("{}\n", net.trunc())).collect(),
        }
    }

    pub(crate) fn pauses_handshakes(&self) -> bool {
        self.text.contains(PAUSED)
    }

    pub(super) fn for_layout(&self, layout: &Layout) -> String {
        [
            &*self.text,
            if layout.passes_through {
                ""
            } else {
                &self.https
            },
        ]
        .concat()
    }
}

/// The profiles, and the backends that are not the snapshot's.
fn backends(release: Release, capacity: Capacity) -> String {
    let mut text = String::new();
    for (name, lines) in profiles(release, capacity) {
        let shared = BACKEND_DEFAULTS.map(str::to_owned).into_iter();
        text += &section(&format!("defaults profile.{name}"), shared.chain(lines));
    }
    for (heading, lines) in health::sections(release) {
        text += &section(&heading, lines);
    }
    // Not a profile, whose rules may end before those of the backend are reached.
    text += &section(
        "defaults own",
        BACKEND_DEFAULTS.into_iter().chain(["mode http"]),
    );
    let reply = |status, reason, body| format!("http-request {}", refuse(status, reason, body));
    let table = |rest: &str| format!("stick-table type string {rest} size 100k");
    for (name, line) in [
        (
            NOT_FOUND,
            reply(404, reason::NO_ROUTE, "No route matches this request."),
        ),
        (
            UNAVAILABLE,
            reply(503, reason::CLOSED_ROUTE, "This route is unavailable."),
        ),
        (counting::TABLE, table(counting::STORED)),
        (rates::COUNTS, table(rates::COUNTS_STORE)),
        (rates::OTHERS, table(rates::OTHERS_STORE)),
        (rates::RECENT, table(rates::RECENT_STORE)),
        (bulkhead::TABLE, bulkhead::STICK_TABLE.to_owned()),
    ] {
        text += &section(&format!("backend {name} from own"), [line]);
    }
    text
}

fn global(environment: &Environment, settings: &Settings, frame: &Frame) -> String {
    let (threads, clients) = (environment.threads(settings), &frame.defaults.clients);
    let connections = environment.connections(settings);
    // An older HAProxy would resume a session for any host, and whatever that asks of clients.
    let (sessions, tickets) = match environment.binds_sessions {
        true => (4096, ""),
        false => (0, " no-tls-tickets"),
    };
    let mut lines = vec![
        format!("nbthread {threads}"),
        format!("maxconn {connections}"),
        format!("stats socket unix@{ADMIN_SOCKET} mode 600 level admin expose-fd listeners"),
        "stats maxconn 64".to_owned(),
        "stats timeout 1m".to_owned(),
        // Two programs on one port would each get a share of its connections, in silence.
        "noreuseport".to_owned(),
        // This log drops lines that its reader is too slow for, so it cannot hold up a request.
        "log stderr format raw daemon warning".to_owned(),
        format!("tune.bufsize {}", buffer_size(clients)),
        format!("tune.maxrewrite {ROOM_FOR_EDITS}"),
        format!(
            "set-var {} int({})",
            tunnel::ROOM,
            clients.room_for_headers()
        ),
        "tune.http.maxhdr 256".to_owned(),
        // A client that reads one stream slowly would hold up all others of its backend connection.
        "tune.h2.be.max-concurrent-streams 1".to_owned(),
        format!("tune.stick-counters {}", rates::STICK_COUNTERS),
        // The cache of match results takes a lock and saves nothing on trees and short patterns.
        "tune.pattern.cache-size 0".to_owned(),
        // Each thread keeps the buffers of some forty requests, and so seldom calls the allocator.
        "tune.memory.hot-size 4194304".to_owned(),
        // Only clients that take no session ticket need this cache, which is allocated up front.
        format!("tune.ssl.cachesize {sessions}"),
        match clients.only_tls.map(|it| it.as_str()) {
            Some(only) => {
                format!("ssl-default-bind-options ssl-min-ver {only} ssl-max-ver {only}{tickets}")
            }
            None => format!("ssl-default-bind-options ssl-min-ver TLSv1.2{tickets}"),
        },
        match Vec::from_iter(clients.ciphers.iter().map(|it| it.as_str())).join(":") {
            list if !list.is_empty() => format!("ssl-default-bind-ciphers {list}"),
            _ => "ssl-default-bind-ciphers ECDHE+AESGCM:ECDHE+CHACHA20".to_owned(),
        },
        "ssl-load-extra-files none".to_owned(),
        "tune.lua.log.stderr off".to_owned(),
    ];
    // No pipe is used, but this is the one setting that gives HAProxy more descriptors.
    let listening = environment.descriptors(frame.listeners.values());
    let pipes = environment.limits.further_files(connections, listening) / 2;
    lines.extend((pipes > 0).then(|| format!("maxpipes {pipes}")));
    if 2 * u64::from(connections) < environment.limits.files {
        // HAProxy counts a descriptor for each server's probe, though few are ever probed at once.
        lines.push("no strict-limits".to_owned());
    }
    if environment.release >= Release(3, 2) {
        // The kernel would otherwise hold megabytes for each client that has stopped reading.
        lines.push("tune.notsent-lowat.client 65536".to_owned());
        // More buffers make it rarer that a stream which is full in both directions stalls.
        let has_room = !environment.limits.has_memory_limit;
        lines.extend(has_room.then(|| "tune.h2.be.rxbuf 2m".to_owned()));
        lines.push("tune.lua.bool-sample-conversion normal".to_owned());
    }
    if environment.release >= Release(3, 4) {
        lines.push("tune.bufsize.small 4096".to_owned());
    }
    lines.extend(quic::global(environment));
    lines.push("lua-prepend-path config/?.lua".to_owned());
    lines.push("lua-load-per-thread config/main.lua".to_owned());
    section("global", lines)
}

/// The bytes that are kept free beside a message's headers: 10 KiB for a policy's, and our own.
const ROOM_FOR_EDITS: u32 = 12 << 10;

fn buffer_size(clients: &Clients) -> u32 {
    clients.room_for_headers() + ROOM_FOR_EDITS
}

fn frontend_defaults(clients: &Clients) -> [String; 5] {
    let timeout = |name: &str, seconds: Option<NonZeroU32>, usual: u32| {
        let seconds = seconds.map_or(usual, u32::from).min(24 * 86_400);
        format!("timeout {name} {seconds}s")
    };
    [
        "mode http".to_owned(),
        timeout("client", clients.body_seconds, 60),
        timeout("http-request", clients.header_seconds, 60),
        timeout("http-keep-alive", clients.idle_seconds, 75),
        // Closing an idle connection at a reload would fail a request that is just being sent.
        "option idle-close-on-response".to_owned(),
    ]
}

const BACKEND_DEFAULTS: [&str; 10] = [
    "timeout connect 5s",
    "timeout check 2s",
    "timeout server 60s",
    "timeout tunnel 1h",
    "option redispatch 1",
    "option allbackups",
    // A node that dies while it has a request is noticed in five seconds.
    "option srvtcpka",
    "srvtcpka-idle 2s",
    "srvtcpka-intvl 1s",
    "srvtcpka-cnt 3",
];
