//! Keeps the layout's backends, with their servers and files, in step with the snapshot and DNS.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use holdfast_common::{
    model::{Backend, Endpoints},
    value::{Name, is_local_address},
};

use super::{Layout, Resource, Text, health, profile, put, servers::Servers};
use crate::{
    contract::reason,
    dns::{Answers, Query},
    haproxy::Release,
};

pub(super) struct Backends {
    release: Release,
    /// Those whose servers depend on DNS.
    by_dns: BTreeMap<Name, Backend>,
    /// The certificates, authorities and entries of `programs` of those that have any.
    files: BTreeMap<Name, Vec<Resource>>,
    answers: Answers,
    /// Those that have had all their endpoints ejected.
    pub(super) exhausted: BTreeSet<Name>,
    /// The replica's own.
    pub(super) zone: Option<Name>,
    pub(super) direct_http2: bool,
}

impl Backends {
    pub(super) fn new(release: Release) -> Self {
        Self {
            release,
            by_dns: BTreeMap::new(),
            files: BTreeMap::new(),
            answers: Answers::new(),
            exhausted: BTreeSet::new(),
            zone: None,
            direct_http2: false,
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

    pub(super) fn names(&self) -> impl Iterator<Item = Query> {
        self.by_dns.values().filter_map(Query::of)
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

    pub(super) fn lower(&mut self, backend: &Backend, layout: &mut Layout) {
        let mut profile = vec![profile::of(backend)];
        profile.extend(health::backend_lines(backend, self.release));
        let resource = Resource::Backend(backend.name.clone());
        put(&mut layout.resources, resource, Some(&profile.join("\n  ")));
        let servers = Servers {
            backend,
            release: self.release,
            zone: self.zone.as_ref(),
            is_exhausted: self.exhausted.contains(&backend.name),
            direct_http2: self.direct_http2,
        };
        let (mut files, options) = servers.options();
        let addresses = self.addresses(backend);
        set_servers(&backend.name, &servers.at(&addresses, &options), layout);
        // HAProxy loads only the files that a server names, so others would be missing after a reload.
        files.retain(|_| !addresses.is_empty());
        files.extend(health::active(backend).and_then(|it| health::path_entry(&backend.name, it)));
        files.extend(profile::marks(backend));
        files.extend(addresses.is_empty().then(|| why_empty(backend)));
        self.set_files(&backend.name, files, layout);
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

    fn addresses(&self, backend: &Backend) -> Vec<SocketAddr> {
        let answer = Query::of(backend).and_then(|it| self.answers.get(&it));
        match &backend.endpoints {
            Endpoints::Addresses(addresses) => addresses.iter().copied().collect(),
            Endpoints::Dns {
                port, allow_local, ..
            } => (answer.into_iter().flatten())
                .filter(|address| *allow_local || !is_local_address(**address))
                .map(|address| SocketAddr::new(*address, *port))
                .collect(),
        }
    }
}

/// The entry of `programs` that has the reason for the failures of a backend with no server.
fn why_empty(backend: &Backend) -> (Resource, String) {
    let reason = match backend.endpoints {
        _ if backend.is_missing => reason::MISSING_SERVICE,
        Endpoints::Dns { .. } => reason::NO_ADDRESS,
        Endpoints::Addresses(_) => reason::NO_ENDPOINT,
    };
    let key = format!("{}{}", backend.name, reason::EMPTY_KEY);
    (Resource::Program(key.into()), reason.key())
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
        put(
            &mut layout.resources,
            server,
            wanted.get(name).map(String::as_str),
        );
    }
}
