//! Certificates and the crt-list lines that select them.
//!
//! HAProxy builds a TLS context for each line, and cannot edit one. So each line has a copy of its
//! certificate, named after all that the line holds, and any change adds the new line before the old
//! one goes. A newer HAProxy resumes a TLS session only on a line with the same certificate, names and
//! authorities. So each host has a line, also one that a wildcard or the default would serve.

mod heirs;
mod lines;

use std::collections::{BTreeMap, BTreeSet};

use holdfast_common::{
    Config, Entry,
    model::{Certificate, KeyKind, Protocol, ServerName, Site, SiteId, Trust, ingress_table},
    value::{HostMatch, Hostname, Name},
};

use self::heirs::Heirs;
use super::{Layout, Resource, Text, put};
use crate::Settings;

/// The hosts that can share a line.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    /// None for the table's default.
    certificate: Option<Name>,
    table: Name,
    /// Set if clients are asked for a certificate.
    trust: Option<Trust>,
    /// The certificate that the same hosts have on a line beside this one.
    twin: Option<Name>,
}

impl Group {
    /// Itself, and the group of the line beside it.
    fn with_twin(&self) -> impl Iterator<Item = Self> + use<> {
        let twin = self.twin.clone().map(|twin| Self {
            certificate: Some(twin),
            twin: self.certificate.clone(),
            ..self.clone()
        });
        [self.clone()].into_iter().chain(twin)
    }
}

#[derive(Default)]
struct Members {
    hosts: BTreeSet<HostMatch>,
    /// What was made for them.
    resources: Vec<Resource>,
    /// Whether they are too many for a line each.
    are_sharing: bool,
}

impl Members {
    fn exact_hosts(&self) -> impl Iterator<Item = &HostMatch> {
        (self.hosts.iter()).filter(|it| matches!(it, HostMatch::Exact(_)))
    }
}

pub(super) struct Bindings {
    fallback: Text,
    /// The tables that have a TLS listener.
    tables: BTreeSet<Name>,
    groups: BTreeMap<Group, Members>,
    group_of: BTreeMap<SiteId, Group>,
    /// The exact hosts under each possible wildcard.
    below: BTreeMap<SiteId, BTreeSet<Hostname>>,
    heirs: Heirs,
    /// Up to this many hosts of a group have a line each. More share their lines, since each takes
    /// 38 KiB and must be loaded again at a renewal.
    most_apart: usize,
    kinds: BTreeMap<Name, KeyKind>,
    changed: BTreeSet<Group>,
    changed_defaults: BTreeSet<Name>,
}

impl Bindings {
    pub(super) fn new(fallback: Text) -> Self {
        Self {
            fallback,
            tables: BTreeSet::new(),
            groups: BTreeMap::new(),
            group_of: BTreeMap::new(),
            below: BTreeMap::new(),
            heirs: Heirs::default(),
            most_apart: Settings::default().max_isolated_tls_hosts,
            kinds: BTreeMap::new(),
            changed: BTreeSet::new(),
            changed_defaults: BTreeSet::new(),
        }
    }

    pub(super) fn set_most_apart(&mut self, hosts: usize) {
        if std::mem::replace(&mut self.most_apart, hosts) != hosts {
            self.changed.extend(self.groups.keys().cloned());
        }
    }

    pub(super) fn listeners_changed(&mut self, layout: &Layout) {
        let listeners = layout.frame.listeners.values();
        let tables = listeners.filter_map(|listener| match &listener.protocol {
            Protocol::Https { table, .. } | Protocol::Tls { table, .. } => Some(table.clone()),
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

    /// Moves a host to its group, after a change to its server name or its site.
    pub(super) fn host_changed(&mut self, id: &SiteId, config: &Config) {
        let key = id.to_string();
        let name = config.get::<ServerName>(&key);
        let (certificate, twin) =
            name.map_or((None, None), |it| (Some(it.certificate), it.alternative));
        let site = config.get::<Site>(&key);
        let has_routes = site.as_ref().is_some_and(|it| !it.only_challenges);
        let trust = site.and_then(|site| site.client_auth?.trust);
        let group = (certificate.is_some() || trust.is_some()).then(|| Group {
            certificate,
            table: id.table.clone(),
            trust,
            twin,
        });
        if self.heirs.set(id, has_routes && group.is_none()) {
            let above = wildcard_above(id).filter(|it| self.group_of.contains_key(it));
            self.touch_heirs_of(&above.unwrap_or_else(|| default_id(&id.table)));
        }
        if self.group_of.get(id) == group.as_ref() {
            return;
        }
        for old in self.group_of.remove(id).iter().flat_map(Group::with_twin) {
            self.groups
                .entry(old.clone())
                .or_default()
                .hosts
                .remove(&id.host);
            self.changed.insert(old);
        }
        if let (HostMatch::Exact(host), Some(wildcard)) = (&id.host, wildcard_above(id)) {
            let below = self.below.entry(wildcard.clone()).or_default();
            match group {
                Some(_) => below.insert(host.clone()),
                None => below.remove(host),
            };
            if below.is_empty() {
                self.below.remove(&wildcard);
            }
        }
        for group in group.iter().flat_map(Group::with_twin) {
            self.groups
                .entry(group.clone())
                .or_default()
                .hosts
                .insert(id.host.clone());
            self.changed.insert(group);
        }
        self.group_of.extend(group.map(|it| (id.clone(), it)));
        self.touch_neighbours(id);
        if matches!(id.host, HostMatch::Wildcard(_)) {
            self.touch_heirs_of(&default_id(&id.table));
        }
    }

    /// Marks the lines of the hosts that a wildcard or the default serves, if they can have any.
    fn touch_heirs_of(&mut self, id: &SiteId) {
        // A group with too many hosts of its own has none, and is dear to lower again.
        let is_full = |it: &Members| it.exact_hosts().nth(self.most_apart).is_some();
        let group = (self.group_of.get(id)).filter(|it| !self.groups.get(it).is_some_and(is_full));
        self.changed
            .extend(group.into_iter().flat_map(Group::with_twin));
    }

    pub(super) fn certificate_changed(&mut self, name: &Name, kind: Option<KeyKind>) {
        match kind {
            Some(kind) => self.kinds.insert(name.clone(), kind),
            None => self.kinds.remove(name),
        };
        for group in self.groups_of(Some(name)) {
            for host in self
                .groups
                .get(&group)
                .map(|it| it.hosts.clone())
                .unwrap_or_default()
            {
                let table = group.table.clone();
                self.touch_neighbours(&SiteId { table, host });
            }
            self.changed.insert(group);
        }
    }

    fn groups_of(&self, certificate: Option<&Name>) -> Vec<Group> {
        let first = Group {
            certificate: certificate.cloned(),
            table: Name::fixed("0"),
            trust: None,
            twin: None,
        };
        let groups = self.groups.range(first..).map(|(group, _)| group);
        groups
            .take_while(|it| it.certificate.as_ref() == certificate)
            .cloned()
            .collect()
    }

    /// Marks what depends on a host's certificate, beside the host's own line.
    fn touch_neighbours(&mut self, id: &SiteId) {
        if id.host == HostMatch::Any {
            self.changed_defaults.insert(id.table.clone());
            self.changed.extend(self.groups_of(None));
        } else if let Some(group) = wildcard_above(id).and_then(|it| self.group_of.get(&it)) {
            self.changed.extend(group.with_twin());
        }
    }

    /// Brings the layout up to date with all that was marked.
    pub(super) fn settle(&mut self, config: &Config, layout: &mut Layout) {
        for group in std::mem::take(&mut self.changed) {
            self.lower_group(&group, config, layout);
        }
        for table in std::mem::take(&mut self.changed_defaults) {
            let pem = self
                .tables
                .contains(&table)
                .then(|| self.default_pem(&table, config));
            put(
                &mut layout.resources,
                Resource::DefaultCertificate(table),
                pem.as_deref(),
            );
        }
    }

    fn lower_group(&mut self, group: &Group, config: &Config, layout: &mut Layout) {
        let Some(mut members) = self.groups.remove(group) else {
            return;
        };
        let heirs = self.heirs_of(group, &members.hosts);
        let own = members.exact_hosts().count();
        let are_sharing = own + heirs[0].len() + heirs[1].len() > self.most_apart;
        if are_sharing && !members.are_sharing {
            tracing::info!(
                certificate = group.certificate.as_ref().map(Name::as_str),
                "more than {} hosts have one certificate, so they share TLS sessions; see --max-isolated-tls-hosts",
                self.most_apart
            );
        }
        members.are_sharing = are_sharing;
        let wanted = self.resources(
            group,
            &members.hosts,
            (!are_sharing).then_some(heirs),
            config,
        );
        for resource in members.resources.iter().chain(wanted.keys()) {
            let text = wanted.get(resource).map(String::as_str);
            put(&mut layout.resources, resource.clone(), text);
        }
        members.resources = wanted.into_keys().collect();
        if !members.hosts.is_empty() {
            self.groups.insert(group.clone(), members);
        }
    }

    fn default_of(&self, table: &Name) -> Option<&Name> {
        self.group_of.get(&default_id(table))?.certificate.as_ref()
    }

    fn default_pem(&self, table: &Name, config: &Config) -> String {
        let own = self.default_of(table).and_then(|name| pem(config, name));
        own.unwrap_or_else(|| self.fallback.to_string())
    }

    /// The key of the entry that a resource was made from.
    pub(super) fn owner(&self, resource: &Resource) -> Option<String> {
        let certificate = match resource {
            Resource::DefaultCertificate(table) => self.default_of(table)?,
            _ => {
                let mut groups = self.groups.iter();
                let (group, members) =
                    groups.find(|(_, members)| members.resources.contains(resource))?;
                if group.trust.is_some() {
                    let (table, host) = (group.table.clone(), members.hosts.first()?.clone());
                    return Some(Site::key_of(&SiteId { table, host }.to_string()));
                }
                group.certificate.as_ref()?
            }
        };
        Some(Certificate::key_of(certificate.as_str()))
    }
}

fn default_id(table: &Name) -> SiteId {
    let (table, host) = (table.clone(), HostMatch::Any);
    SiteId { table, host }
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
    config
        .get::<Certificate>(name.as_str())
        .map(|it| it.expose())
}

#[cfg(test)]
mod tests;
