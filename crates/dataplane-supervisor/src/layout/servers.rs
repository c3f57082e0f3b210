//! The names and arguments of one backend's servers.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use holdfast_common::{
    content_id,
    model::{Backend, BackendProtocol, Balance, ServerNameSent},
    value::Name,
};

use super::{Resource, Text, health, trust};
use crate::{
    contract::{
        tunnel::{self, Target},
        var::{NONCE, POOL, UNREPEATABLE},
    },
    folder,
    haproxy::Release,
};

/// A backend, and all of the replica that its servers depend on.
pub(super) struct Servers<'a> {
    pub(super) backend: &'a Backend,
    pub(super) release: Release,
    pub(super) zone: Option<&'a Name>,
    pub(super) is_exhausted: bool,
    pub(super) direct_http2: bool,
}

impl Servers<'_> {
    /// The arguments of each server, by its name.
    pub(super) fn at(&self, addresses: &[SocketAddr], options: &str) -> BTreeMap<Text, String> {
        let (backend, is_tunnelled) = (self.backend, self.is_tunnelled());
        // A server cannot be edited, so one with other options is another server.
        let tunnel_id = backend
            .tls
            .as_deref()
            .filter(|_| is_tunnelled)
            .map(tunnel::id);
        let variant = match (options, &tunnel_id) {
            ("", _) => String::new(),
            (options, None) => format!("-{:.12}", content_id(&[options.as_bytes()])),
            (options, Some(id)) => {
                format!("-{:.12}", content_id(&[options.as_bytes(), id.as_bytes()]))
            }
        };
        let near = self.zone.and_then(|zone| backend.zones.get(zone));
        // Spares would share the rank of the other zones, and so the requests of one that is back.
        let near = near.filter(|_| !self.is_exhausted);
        let is_far = |address: &SocketAddr| near.is_some_and(|near| !near.contains(address));
        // A spare is an endpoint's second server, which is never ejected and is used once all are.
        // HAProxy has one rank of backups, so where other zones have that, spares come only at need.
        // A lone endpoint's next try needs its spare at once, and finds it if it was restarting.
        let has_spares = self.is_exhausted
            || addresses.len() == 1
            || (is_easily_exhausted(backend) && !addresses.iter().any(is_far));
        let mut options = format!("{options}{}", pool_name(backend));
        if is_h2c(backend) {
            // Few servers take WebSockets over HTTP/2, and most that speak h2c speak HTTP/1.1 too.
            options += " ws h1";
        }
        let mut servers = BTreeMap::new();
        for address in addresses {
            let (ip, port) = (address.ip(), address.port());
            let mut name = format!("{ip}:{port}{variant}");
            let target = is_tunnelled.then_some(Target::Endpoint(*address, tunnel_id.as_deref()));
            let mut arguments = match target.map(|it| it.sni(sends_host(backend))) {
                Some(sni) => format!("{}{options} sni {sni}", tunnel::address()),
                None => format!("{}{options}", SocketAddr::new(ip, port)),
            };
            if has_spares {
                servers.insert(
                    format!("{name}-spare").into(),
                    format!("{arguments} backup"),
                );
            }
            arguments +=
                &health::keywords(backend, *address, target, is_far(address), self.release);
            if backend.balance == Balance::Cookie {
                let id = content_id(&[address.to_string().as_bytes()]);
                arguments += &format!(" cookie {id:.16}");
            }
            if is_far(address) {
                name += "-far";
                arguments += " backup";
            }
            servers.insert(name.into(), arguments);
        }
        if is_tunnelled && backend.balance == Balance::Hash {
            add_ids(&mut servers);
        }
        servers
    }

    /// What all servers of a backend share: files, and keywords that each start with a space.
    pub(super) fn options(&self) -> (Vec<(Resource, String)>, String) {
        let (backend, is_tunnelled) = (self.backend, self.is_tunnelled());
        let (mut files, mut options) = (Vec::new(), String::new());
        // Unless it awaits an answer to its ALPN, HAProxy 3.4 takes a connection of HTTP/2 that fails
        // for one that was made. The tunnel never answers, so it always waits.
        options += match backend.protocol {
            BackendProtocol::Http2 if is_tunnelled || backend.tls.is_some() => " proto h2 alpn h2",
            BackendProtocol::Http2 => " proto h2",
            BackendProtocol::TcpWithProxyHeader => " send-proxy",
            _ => "",
        };
        if backend.balance == Balance::Hash {
            // By default it goes by a server's position, which differs between replicas.
            options += if is_tunnelled {
                " hash-key id"
            } else {
                " hash-key addr-port"
            };
        }
        if is_tunnelled {
            // The agent is at the other end, and it checks the endpoint.
            return (files, options + " ssl verify none");
        }
        let Some(tls) = &backend.tls else {
            return (files, options);
        };
        options += " ssl verify ";
        options += if tls.trust.is_some() {
            "required"
        } else {
            "none"
        };
        if let Some(trust) = &tls.trust {
            let keywords;
            (files, keywords) = trust::lower(backend.name.as_str(), trust);
            options += &keywords;
            options.extend(tls.name.iter().map(|name| format!(" verifyhost {name}")));
        }
        match (tls.server_name, &tls.name) {
            (ServerNameSent::Name, Some(name)) => options += &format!(" sni str({name})"),
            (ServerNameSent::Name, None) => options += " sni req.fhdr(host),host_only",
            (ServerNameSent::None, _) if self.release >= Release(3, 3) => options += " no-sni-auto",
            (ServerNameSent::None, _) => {}
        }
        if let Some(version) = tls.only_version.map(|it| it.as_str()) {
            options += &format!(" ssl-min-ver {version} ssl-max-ver {version}");
        }
        if let Some(client) = &tls.client {
            let pem = client.expose();
            let name = Name::of_content(&[backend.name.as_str().as_bytes(), pem.as_bytes()]);
            options += &format!(" crt {}", folder::certificate(&name));
            files.push((Resource::Certificate(name), pem));
        }
        (files, options)
    }

    /// Whether HAProxy cannot check its certificate as that asks, or must be kept from its headers.
    fn is_tunnelled(&self) -> bool {
        health::has_peer_check(self.backend)
            || (self.backend.protocol == BackendProtocol::Http2 && !self.direct_http2)
    }
}

/// Whether all its endpoints can be ejected while they serve most requests well: by a check, a
/// failing path, or a host that fails the handshake. It cannot wait a moment for its spares then.
fn is_easily_exhausted(backend: &Backend) -> bool {
    sends_host(backend)
        || backend.health.eject_on_errors.is_some()
        || health::active(backend).is_some()
}

fn is_h2c(backend: &Backend) -> bool {
    backend.protocol == BackendProtocol::Http2 && backend.tls.is_none()
}

/// Gives each server an id that follows from its name, for hashing where all have one address.
fn add_ids(servers: &mut BTreeMap<Text, String>) {
    let mut taken = BTreeSet::new();
    for (name, arguments) in servers {
        let digits = content_id(&[name.as_bytes()]);
        // Above those that HAProxy gives out by itself.
        let mut id = (1 << 30) + u32::from_str_radix(&digits[..7], 16).unwrap_or_default();
        while !taken.insert(id) {
            id += 1;
        }
        *arguments += &format!(" id {id}");
    }
}

/// Whether the SNI is each request's own host.
fn sends_host(backend: &Backend) -> bool {
    (backend.tls.as_ref())
        .is_some_and(|it| it.server_name == ServerNameSent::Name && it.name.is_none())
}

/// Requests share a connection only if this is the same for them.
///
/// When a reused connection fails, HAProxy closes the client's without a word, and leaves trying
/// again to the client. No client does that for its first request, and some routes want none to.
/// A further try has a name of its own, since the other idle connections may be as stale.
///
/// Each step of the name costs HAProxy some 250 bytes for every server.
fn pool_name(backend: &Backend) -> String {
    let name = match (backend.protocol.is_http(), sends_host(backend)) {
        // A name starts from one sample only, and this one must keep the hosts apart.
        (true, true) => format!("req.fhdr(host),host_only,concat(/,{POOL})"),
        // The connection of a WebSocket leads to the endpoint's HTTP/1, so no other request may use it.
        (true, false) if is_h2c(backend) => {
            format!("req.hdr_cnt(upgrade),neg,concat(,{POOL}),mul({NONCE}),crc32,set-var({POOL})")
        }
        // HAProxy works out the name once for each try, and does not offer their count here. So
        // each name follows from the one before, and only zero gives all clients the same.
        (true, false) => format!("var({POOL},0),mul({NONCE}),crc32,set-var({POOL})"),
        (false, _) => return String::new(),
    };
    match backend.send_once {
        true => format!(" pool-conn-name {name},concat(/,{UNREPEATABLE})"),
        false => format!(" pool-conn-name {name}"),
    }
}
