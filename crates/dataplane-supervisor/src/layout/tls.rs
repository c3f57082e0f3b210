//! Certificates and the crt-list lines that select them.
//!
//! HAProxy builds a TLS context for each line, and cannot edit one. So the hosts of a certificate
//! share a few lines, each with a copy of the certificate named after all that the line holds.
//! Any change adds the new line before the old one goes.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_common::{
    Config, content_id,
    model::{Certificate, KeyKind, Protocol, ServerName, SiteId, ingress_table},
    value::{HostMatch, Hostname, Name},
};

use super::{Layout, Resource, Text, put};

/// The hosts that share a certificate in one table.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    certificate: Name,
    table: Name,
}

#[derive(Default)]
struct Members {
    hosts: BTreeSet<HostMatch>,
    /// The names of the lines made for them.
    lines: Vec<Name>,
}

pub(super) struct Bindings {
    fallback: Text,
    /// The tables that have a TLS listener.
    tables: BTreeSet<Name>,
    groups: BTreeMap<Group, Members>,
    /// The certificate of each wildcard and default.
    broad: BTreeMap<SiteId, Name>,
    /// The exact hosts, with their certificates, under each possible wildcard.
    below: BTreeMap<SiteId, BTreeMap<Hostname, Name>>,
    rsa: BTreeSet<Name>,
    changed: BTreeSet<Group>,
    changed_defaults: BTreeSet<Name>,
}

impl Bindings {
    pub(super) fn new(fallback: Text) -> Self {
        Self {
            fallback,
            tables: BTreeSet::new(),
            groups: BTreeMap::new(),
            broad: BTreeMap::new(),
            below: BTreeMap::new(),
            rsa: BTreeSet::new(),
            changed: BTreeSet::new(),
            changed_defaults: BTreeSet::new(),
        }
    }

    pub(super) fn listeners_changed(&mut self, layout: &Layout) {
        let listeners = layout.listeners.values();
        let tables = listeners.filter_map(|listener| match &listener.protocol {
            Protocol::Https { table } => Some(table.clone()),
            _ => None,
        });
        let tables: BTreeSet<Name> = tables.chain([ingress_table()]).collect();
        for table in tables.symmetric_difference(&self.tables) {
            let groups = self.groups.keys().filter(|group| group.table == *table);
            self.changed.extend(groups.cloned());
            self.changed_defaults.insert(table.clone());
        }
        self.tables = tables;
    }

    pub(super) fn replace_server_name(&mut self, old: Option<ServerName>, new: Option<ServerName>) {
        let sides = [(old, false), (new, true)].into_iter();
        for (name, present) in sides.filter_map(|(name, present)| Some((name?, present))) {
            let group = Group {
                certificate: name.certificate.clone(),
                table: name.id.table.clone(),
            };
            let hosts = &mut self.groups.entry(group.clone()).or_default().hosts;
            match present {
                true => hosts.insert(name.id.host.clone()),
                false => hosts.remove(&name.id.host),
            };
            self.changed.insert(group);
            self.touch_neighbours(&name.id);
            match (&name.id.host, wildcard_above(&name.id)) {
                (HostMatch::Exact(host), Some(wildcard)) => {
                    let below = self.below.entry(wildcard.clone()).or_default();
                    match present {
                        true => below.insert(host.clone(), name.certificate),
                        false => below.remove(host),
                    };
                    if below.is_empty() {
                        self.below.remove(&wildcard);
                    }
                }
                (HostMatch::Exact(_), None) => {}
                _ if present => _ = self.broad.insert(name.id, name.certificate),
                _ => _ = self.broad.remove(&name.id),
            }
        }
    }

    pub(super) fn replace_certificate(
        &mut self,
        old: Option<Certificate>,
        new: Option<Certificate>,
    ) {
        let Some(name) = new.as_ref().or(old.as_ref()).map(|it| it.name.clone()) else {
            return;
        };
        match new {
            Some(new) if new.key_kind == KeyKind::Rsa => self.rsa.insert(name.clone()),
            _ => self.rsa.remove(&name),
        };
        for table in self.tables.clone() {
            let certificate = name.clone();
            let group = Group { certificate, table };
            let Some(members) = self.groups.get(&group) else {
                continue;
            };
            for host in members.hosts.clone() {
                let table = group.table.clone();
                self.touch_neighbours(&SiteId { table, host });
            }
            self.changed.insert(group);
        }
    }

    /// Marks what depends on a host's certificate, beside the host's own line.
    fn touch_neighbours(&mut self, id: &SiteId) {
        let table = id.table.clone();
        if id.host == HostMatch::Any {
            self.changed_defaults.insert(table);
        } else if let Some(certificate) = wildcard_above(id).and_then(|it| self.broad.get(&it)) {
            let certificate = certificate.clone();
            self.changed.insert(Group { certificate, table });
        }
    }

    /// Brings the layout up to date with all that was marked.
    pub(super) fn settle(&mut self, config: &Config, layout: &mut Layout) {
        for group in std::mem::take(&mut self.changed) {
            self.lower_group(&group, config, layout);
        }
        for table in std::mem::take(&mut self.changed_defaults) {
            let own = self.default_of(&table).and_then(|name| pem(config, name));
            let pem = own.as_deref().unwrap_or(&self.fallback);
            let pem = self.tables.contains(&table).then_some(pem);
            put(
                &mut layout.resources,
                Resource::DefaultCertificate(table),
                pem,
            );
        }
    }

    fn lower_group(&mut self, group: &Group, config: &Config, layout: &mut Layout) {
        let Some(mut members) = self.groups.remove(group) else {
            return;
        };
        let mut lines = BTreeMap::new();
        let pem = pem(config, &group.certificate).filter(|_| self.tables.contains(&group.table));
        if let Some(pem) = &pem {
            for filters in self.filters(group, &members.hosts) {
                let parts = [
                    group.table.as_str(),
                    group.certificate.as_str(),
                    pem,
                    &filters,
                ];
                lines.insert(Name::of_content(&parts.map(str::as_bytes)), filters);
            }
        }
        for name in members.lines.iter().chain(lines.keys()) {
            let filters = lines.get(name).map(String::as_str);
            let copy = Resource::Certificate(name.clone());
            put(&mut layout.resources, copy, filters.and(pem.as_deref()));
            let binding = Resource::Binding {
                table: group.table.clone(),
                certificate: name.clone(),
            };
            put(&mut layout.resources, binding, filters);
        }
        members.lines = lines.into_keys().collect();
        if !members.hosts.is_empty() {
            self.groups.insert(group.clone(), members);
        }
    }

    /// The SNI filters of each line of a group.
    fn filters(&self, group: &Group, hosts: &BTreeSet<HostMatch>) -> Vec<String> {
        let (mut lines, mut line) = (Vec::new(), Vec::new());
        for host in hosts {
            match host {
                HostMatch::Exact(name) => {
                    line.push(name.as_str());
                    // A break that depends on the name alone leaves the other lines as they are
                    // when a host comes or goes.
                    if line.len() == 64 || content_id(&[name.as_str().as_bytes()]).ends_with('0') {
                        lines.push(std::mem::take(&mut line).join(" "));
                    }
                }
                HostMatch::Wildcard(_) => lines.push(self.wildcard_filters(group, host)),
                HostMatch::Any | HostMatch::Unrouted => {}
            }
        }
        lines.extend((!line.is_empty()).then(|| line.join(" ")));
        lines
    }

    /// HAProxy prefers a wildcard's ECDSA key to an exact name's RSA key, unless told otherwise.
    fn wildcard_filters(&self, group: &Group, wildcard: &HostMatch) -> String {
        let id = SiteId {
            table: group.table.clone(),
            host: wildcard.clone(),
        };
        let mut filters = wildcard.to_string();
        if !self.rsa.contains(&group.certificate) {
            for (host, certificate) in self.below.get(&id).into_iter().flatten() {
                // A line must fit a buffer. Hosts beyond that get the wildcard, which covers them.
                if self.rsa.contains(certificate) && filters.len() < 15_000 {
                    filters.push_str(&format!(" !{host}"));
                }
            }
        }
        filters
    }

    fn default_of(&self, table: &Name) -> Option<&Name> {
        self.broad.get(&SiteId {
            table: table.clone(),
            host: HostMatch::Any,
        })
    }

    /// The model's certificate that a resource was made from.
    pub(super) fn owner(&self, resource: &Resource) -> Option<&Name> {
        match resource {
            Resource::DefaultCertificate(table) => self.default_of(table),
            Resource::Certificate(line)
            | Resource::Binding {
                certificate: line, ..
            } => (self.groups.iter())
                .find(|(_, members)| members.lines.contains(line))
                .map(|(group, _)| &group.certificate),
            _ => None,
        }
    }
}

fn wildcard_above(id: &SiteId) -> Option<SiteId> {
    let HostMatch::Exact(host) = &id.host else {
        return None;
    };
    Some(SiteId {
        table: id.table.clone(),
        host: HostMatch::Wildcard(host.parent()?),
    })
}

fn pem(config: &Config, name: &Name) -> Option<String> {
    let certificate: Certificate = config.get(name.as_str())?;
    Some([certificate.key.expose(), certificate.chain.as_str()].concat())
}
