//! Backends and their servers.

use std::{collections::BTreeMap, net::SocketAddr};

use holdfast_common::{
    model::{Backend, Endpoints},
    value::{Hostname, Name, is_local_address},
};

use super::{Layout, Resource, Text, put};
use crate::dns::Answers;

/// The `defaults` sections that backends can inherit, with their lines. A backend added at run
/// time can only name one that is already loaded, so all are declared up front.
pub(crate) fn profiles() -> Vec<(String, Vec<String>)> {
    let lines = [
        "mode http",
        "balance roundrobin",
        "retry-on conn-failure empty-response",
        "http-request disable-l7-retry unless { method GET HEAD OPTIONS }",
    ];
    vec![("http".to_owned(), lines.map(str::to_owned).to_vec())]
}

#[derive(Default)]
pub(super) struct Backends {
    /// Those whose servers depend on DNS.
    by_dns: BTreeMap<Name, Backend>,
    answers: Answers,
}

impl Backends {
    pub(super) fn replace(
        &mut self,
        old: Option<Backend>,
        new: Option<Backend>,
        layout: &mut Layout,
    ) {
        match (old, new) {
            (_, Some(backend)) => {
                self.lower(&backend, layout);
                self.by_dns.remove(&backend.name);
                if matches!(backend.endpoints, Endpoints::Dns { .. }) {
                    self.by_dns.insert(backend.name.clone(), backend);
                }
            }
            (Some(backend), None) => {
                self.by_dns.remove(&backend.name);
                set_servers(&backend.name, &BTreeMap::new(), layout);
                put(&mut layout.resources, Resource::Backend(backend.name), None);
            }
            (None, None) => {}
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &Hostname> {
        let backends = self.by_dns.values();
        backends.filter_map(|backend| match &backend.endpoints {
            Endpoints::Dns { host, .. } => Some(host),
            Endpoints::Addresses(_) => None,
        })
    }

    pub(super) fn resolve(&mut self, answers: Answers, layout: &mut Layout) {
        if self.answers != answers {
            self.answers = answers;
            for backend in self.by_dns.values() {
                self.lower(backend, layout);
            }
        }
    }

    fn lower(&self, backend: &Backend, layout: &mut Layout) {
        let resource = Resource::Backend(backend.name.clone());
        put(&mut layout.resources, resource, Some("http"));
        let addresses = self.addresses(&backend.endpoints).into_iter();
        set_servers(&backend.name, &addresses.map(server).collect(), layout);
    }

    fn addresses(&self, endpoints: &Endpoints) -> Vec<SocketAddr> {
        match endpoints {
            Endpoints::Addresses(addresses) => addresses.iter().copied().collect(),
            Endpoints::Dns {
                host,
                port,
                allow_local,
            } => (self.answers.get(host).into_iter().flatten())
                .filter(|address| *allow_local || !is_local_address(**address))
                .map(|address| SocketAddr::new(*address, *port))
                .collect(),
        }
    }
}

/// A server's name and arguments.
fn server(address: SocketAddr) -> (Text, String) {
    let (ip, port) = (address.ip(), address.port());
    let name = format!("{ip}:{port}").into();
    (name, SocketAddr::new(ip, port).to_string())
}

fn set_servers(backend: &Name, wanted: &BTreeMap<Text, String>, layout: &mut Layout) {
    let gone: Vec<Text> = (layout.servers(backend))
        .filter(|(name, _)| !wanted.contains_key(*name))
        .map(|(name, _)| name.clone())
        .collect();
    for name in gone.iter().chain(wanted.keys()) {
        let server = Resource::Server {
            backend: backend.clone(),
            name: name.clone(),
        };
        let arguments = wanted.get(name).map(String::as_str);
        put(&mut layout.resources, server, arguments);
    }
}
