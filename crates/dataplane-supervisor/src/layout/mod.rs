//! A snapshot restated in HAProxy's terms: map lines and runtime objects.

mod authentication;
mod backends;
pub(crate) mod health;
mod patterns;
mod policy;
mod profile;
mod programs;
mod ranges;
mod rewrite;
mod routes;
mod rules;
mod servers;
mod sites;
mod tls;
mod trust;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use holdfast_common::{
    Change, Config, Entry, EntryError,
    model::{
        Authorities, Backend, Certificate, Defaults, Issuer, LateClaim, Listener, Passwords,
        PathMatch, Route, ServerName, Site, Stream,
    },
    value::Name,
};
use imbl::OrdMap;

use self::{backends::Backends, patterns::Patterns, programs::Programs, tls::Bindings};
pub(crate) use self::{
    profile::{HOP, profiles},
    trust::of_listener as listener_trust,
};
use crate::{
    Settings,
    dns::{Answers, Query},
    haproxy::Release,
    resource::{Resource, Text},
};

/// Everything that HAProxy holds beside its skeleton. Comparing two costs what differs.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) frame: Frame,
    /// Whether any host's TLS is passed through.
    pub(crate) passes_through: bool,
    pub(crate) resources: OrdMap<Resource, Text>,
    pub(crate) sites: OrdMap<Text, Text>,
    pub(crate) routes: OrdMap<Text, Text>,
}

/// What a snapshot adds to the skeleton.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Frame {
    pub(crate) listeners: BTreeMap<u16, Listener>,
    pub(crate) defaults: Defaults,
}

/// Keeps a [`Layout`] equal to a configuration, redoing only what a change touches.
pub(crate) struct Lowering {
    config: Config,
    layout: Layout,
    backends: Backends,
    bindings: Bindings,
    patterns: Patterns,
    programs: Programs,
    release: Release,
}

impl Lowering {
    /// `fallback` is the PEM to serve where the configuration has no default certificate.
    pub(crate) fn new(fallback: Text, release: Release) -> Self {
        let mut layout = Layout::default();
        let mut bindings = Bindings::new(fallback);
        bindings.listeners_changed(&layout);
        bindings.settle(&Config::default(), &mut layout);
        Self {
            config: Config::default(),
            layout,
            backends: Backends::new(release),
            bindings,
            patterns: Patterns::default(),
            programs: Programs::default(),
            release,
        }
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Moves to `config`. Gives the keys of entries that cannot be read, which count as absent.
    pub(crate) fn update(&mut self, config: &Config) -> Vec<(String, EntryError)> {
        let old = std::mem::replace(&mut self.config, config.clone());
        let (layout, programs) = (&mut self.layout, &mut self.programs);
        let mut unreadable = Vec::new();
        let (mut sites, mut hosts) = (BTreeSet::new(), BTreeSet::new());
        for change in config.changes_since(&old) {
            if let Some((old, new)) = read::<Backend>(&change, &mut unreadable) {
                self.backends.replace(old, new, layout);
            } else if let Some((old, new)) = read::<Route>(&change, &mut unreadable) {
                match new.as_ref().or(old.as_ref()).map(|it| (&it.site, &it.path)) {
                    Some((site, PathMatch::Regex(pattern))) => {
                        let (place, route) = ((site, pattern), new.as_ref());
                        (self.patterns).replace(place, route, self.release, programs, layout);
                        sites.insert(site.clone());
                    }
                    Some(place) => routes::lower(config, place, self.release, programs, layout),
                    None => {}
                }
            } else if let Some((old, new)) = read::<Site>(&change, &mut unreadable) {
                let id = new.or(old).map(|site| site.id);
                hosts.extend(id.clone());
                sites.extend(id);
            } else if let Some((old, new)) = read::<ServerName>(&change, &mut unreadable) {
                hosts.extend(new.or(old).map(|name| name.id));
            } else if let Some((old, new)) = read::<Certificate>(&change, &mut unreadable) {
                let kind = new.as_ref().map(|new| new.key_kind);
                if let Some(certificate) = new.or(old) {
                    self.bindings.certificate_changed(&certificate.name, kind);
                }
            } else if let Some((old, new)) = read::<Stream>(&change, &mut unreadable) {
                if let Some(stream) = new.or(old) {
                    sites::lower_stream(config, &stream.id, programs, layout);
                }
            } else if let Some((_, new)) = read::<Defaults>(&change, &mut unreadable) {
                layout.frame.defaults = new.unwrap_or_default();
            } else if let Some((old, new)) = read::<Listener>(&change, &mut unreadable) {
                layout.replace_listener(old, new);
                self.bindings.listeners_changed(layout);
            } else if read::<Passwords>(&change, &mut unreadable).is_none()
                && read::<Issuer>(&change, &mut unreadable).is_none()
                && read::<Authorities>(&change, &mut unreadable).is_none()
                && read::<LateClaim>(&change, &mut unreadable).is_none()
                && change.new.is_some()
            {
                unreadable.push((change.key.to_owned(), EntryError::unknown_kind()));
            }
        }
        self.patterns.settle(programs, layout);
        for site in &sites {
            let rank = self.patterns.highest_rank(site);
            sites::lower(config, site, rank, programs, layout);
        }
        for host in &hosts {
            self.bindings.host_changed(host, config);
        }
        self.bindings.settle(config, layout);
        unreadable
    }

    /// The DNS names that backends need.
    pub(crate) fn names(&self) -> impl Iterator<Item = Query> {
        self.backends.names()
    }

    /// Takes new DNS answers.
    pub(crate) fn resolve(&mut self, answers: Answers) {
        self.backends.resolve(answers, &mut self.layout);
    }

    /// Takes those of the replica's own settings that bear on the layout, as of the next update.
    pub(crate) fn set_settings(&mut self, settings: &Settings) {
        self.bindings
            .set_most_apart(settings.max_isolated_tls_hosts);
        let backends = &mut self.backends;
        if backends.zone != settings.zone || backends.direct_http2 != settings.direct_http2 {
            (backends.zone, backends.direct_http2) = (settings.zone.clone(), settings.direct_http2);
            for backend in self.config.entries::<Backend>("") {
                self.backends.lower(&backend, &mut self.layout);
            }
        }
    }

    /// Gives spare servers to the backends that have lost all their others.
    pub(crate) fn set_exhausted(&mut self, backends: BTreeSet<Name>) {
        let changed = &backends ^ &self.backends.exhausted;
        self.backends.exhausted = backends;
        for name in changed {
            if let Some(backend) = self.config.get(name.as_str()) {
                self.backends.lower(&backend, &mut self.layout);
            }
        }
    }

    /// The key of the entry that a resource comes from.
    pub(crate) fn owner(&self, resource: &Resource) -> Option<String> {
        match resource {
            Resource::Backend(backend) | Resource::Server { backend, .. } => {
                Some(Backend::key_of(backend.as_str()))
            }
            Resource::Program(_) => None,
            _ => (self.backends.owner(resource))
                .map(|backend| Backend::key_of(backend.as_str()))
                .or_else(|| self.bindings.owner(resource))
                .or_else(|| {
                    let has_it = |it: &&Listener| {
                        (listener_trust(it).0.iter()).any(|(file, _)| file == resource)
                    };
                    let mut listeners = self.layout.frame.listeners.values();
                    listeners.find(has_it).map(Listener::key)
                }),
        }
    }
}

/// Both sides of a change, if it is to an entry of this kind.
fn read<E: Entry>(
    change: &Change<'_>,
    unreadable: &mut Vec<(String, EntryError)>,
) -> Option<(Option<E>, Option<E>)> {
    E::id_in(change.key)?;
    let old = change.old.and_then(|old| old.decode().ok());
    let new = change.new.and_then(|new| {
        let refuse = |error| unreadable.push((change.key.to_owned(), error));
        new.decode().map_err(refuse).ok()
    });
    Some((old, new))
}

/// Sets or clears a key, leaving the map's nodes shared if that changes nothing.
fn put<K: Ord + Clone>(map: &mut OrdMap<K, Text>, key: K, value: Option<&str>) {
    match value {
        _ if map.get(&key).map(|old| &**old) == value => {}
        Some(value) => _ = map.insert(key, value.into()),
        None => _ = map.remove(&key),
    }
}

impl Layout {
    fn replace_listener(&mut self, old: Option<Listener>, new: Option<Listener>) {
        if let Some(old) = old {
            for (file, _) in listener_trust(&old).0 {
                put(&mut self.resources, file, None);
            }
            self.frame.listeners.remove(&old.port);
        }
        if let Some(new) = new {
            for (file, text) in listener_trust(&new).0 {
                put(&mut self.resources, file, Some(&text));
            }
            self.frame.listeners.insert(new.port, new);
        }
    }

    /// The servers of one backend.
    pub(crate) fn servers<'a>(
        &'a self,
        of: &'a Name,
    ) -> impl Iterator<Item = (&'a Text, &'a Text)> {
        let servers = self.resources.range(Resource::first_server(of)..);
        servers.map_while(move |(resource, arguments)| match resource {
            Resource::Server { backend, name } if backend == of => Some((name, arguments)),
            _ => None,
        })
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The values of resources may be private keys.
        f.debug_struct("Layout")
            .field("resources", &self.resources.keys().collect::<Vec<_>>())
            .field("sites", &self.sites)
            .field("routes", &self.routes)
            .finish()
    }
}
