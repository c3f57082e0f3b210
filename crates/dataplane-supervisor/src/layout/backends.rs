//! Backends and their servers.

use std::{collections::BTreeMap, net::SocketAddr};

use holdfast_common::{
    content_id,
    model::{Backend, BackendProtocol, Balance, Endpoints, ServerNameSent},
    value::{Hostname, Name, is_local_address},
};

use super::{Layout, Resource, Text, profile, put, trust};
use crate::{dns::Answers, folder, haproxy::Release};

pub(super) struct Backends {
    release: Release,
    /// Those whose servers depend on DNS.
    by_dns: BTreeMap<Name, Backend>,
    /// The certificates and authorities of those that have any.
    files: BTreeMap<Name, Vec<Resource>>,
    answers: Answers,
}

impl Backends {
    pub(super) fn new(release: Release) -> Self {
        Self {
            release,
            by_dns: BTreeMap::new(),
            files: BTreeMap::new(),
            answers: Answers::new(),
        }
    }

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
                self.set_files(&backend.name, Vec::new(), layout);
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
            for backend in self.by_dns.clone().values() {
                self.lower(backend, layout);
            }
        }
    }

    /// The backend that a file belongs to.
    pub(super) fn owner(&self, file: &Resource) -> Option<&Name> {
        let mut owners = self.files.iter();
        owners.find_map(|(name, files)| files.contains(file).then_some(name))
    }

    fn lower(&mut self, backend: &Backend, layout: &mut Layout) {
        let resource = Resource::Backend(backend.name.clone());
        put(&mut layout.resources, resource, Some(&profile::of(backend)));
        let (mut files, options) = self.options(backend);
        let addresses = self.addresses(&backend.endpoints).into_iter();
        // HAProxy loads only the files that a server names, so others would be missing after a reload.
        files.retain(|_| addresses.len() > 0);
        self.set_files(&backend.name, files, layout);
        // A server cannot be edited, so one with other options is another server.
        let variant = match options.as_str() {
            "" => String::new(),
            options => format!("-{:.12}", content_id(&[options.as_bytes()])),
        };
        let server = |address: SocketAddr| {
            let (ip, port) = (address.ip(), address.port());
            let mut arguments = format!("{}{options}", SocketAddr::new(ip, port));
            if backend.balance == Balance::Cookie {
                let id = content_id(&[address.to_string().as_bytes()]);
                arguments += &format!(" cookie {id:.16}");
            }
            (format!("{ip}:{port}{variant}").into(), arguments)
        };
        set_servers(&backend.name, &addresses.map(server).collect(), layout);
    }

    /// What all servers of a backend share: files, and keywords that each start with a space.
    fn options(&self, backend: &Backend) -> (Vec<(Resource, String)>, String) {
        let (mut files, mut options) = (Vec::new(), String::new());
        options += match (backend.protocol, &backend.tls) {
            (BackendProtocol::Http2, None) => " proto h2",
            (BackendProtocol::Http2, Some(_)) => " proto h2 alpn h2",
            (BackendProtocol::TcpWithProxyHeader, _) => " send-proxy",
            _ => "",
        };
        if backend.balance == Balance::Hash {
            // By default it goes by a server's position, which differs between replicas.
            options += " hash-key addr-port";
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
        if let Some(client) = &tls.client {
            let pem = client.expose();
            let name = Name::of_content(&[backend.name.as_str().as_bytes(), pem.as_bytes()]);
            options += &format!(" crt {}", folder::certificate(&name));
            files.push((Resource::Certificate(name), pem));
        }
        (files, options)
    }

    fn set_files(&mut self, backend: &Name, files: Vec<(Resource, String)>, layout: &mut Layout) {
        for old in self.files.remove(backend).unwrap_or_default() {
            if !files.iter().any(|(file, _)| *file == old) {
                put(&mut layout.resources, old, None);
            }
        }
        for (file, text) in files {
            put(&mut layout.resources, file.clone(), Some(&text));
            self.files.entry(backend.clone()).or_default().push(file);
        }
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
        if arguments == Some(name) && !layout.resources.contains_key(&server) {
            // Most servers are named by their only argument, and one copy will do for both.
            layout.resources.insert(server, name.clone());
        } else {
            put(&mut layout.resources, server, arguments);
        }
    }
}
