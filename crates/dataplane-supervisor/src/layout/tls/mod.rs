//! Certificates and the crt-list lines that select them.
//!
//! HAProxy builds a TLS context for each line, and cannot edit one. So each line has a copy of its
//! certificate, named after all that the line holds, and any change adds the new line before the old
//! one goes. A newer HAProxy resumes a TLS session only on the line that it began on, and knows the
//! line by that name.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_common::{
    Config, Entry, content_id,
    model::{Certificate, KeyKind, Protocol, ServerName, Site, SiteId, Trust, ingress_table},
    value::{HostMatch, Hostname, Name},
};

use super::{Layout, Resource, Text, put, trust};

/// Up to this many hosts of a certificate have a line each, so that no session resumes across them.
/// More share their lines, since each takes 38 KiB and must be loaded again at a renewal.
const MOST_APART: usize = 16;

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
}

pub(super) struct Bindings {
    fallback: Text,
    /// The tables that have a TLS listener.
    tables: BTreeSet<Name>,
    groups: BTreeMap<Group, Members>,
    group_of: BTreeMap<SiteId, Group>,
    /// The exact hosts under each possible wildcard.
    below: BTreeMap<SiteId, BTreeSet<Hostname>>,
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
            kinds: BTreeMap::new(),
            changed: BTreeSet::new(),
            changed_defaults: BTreeSet::new(),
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
        let trust = config
            .get::<Site>(&key)
            .and_then(|site| site.client_auth?.trust);
        let group = (certificate.is_some() || trust.is_some()).then(|| Group {
            certificate,
            table: id.table.clone(),
            trust,
            twin,
        });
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
        let wanted = self.resources(group, &members.hosts, config);
        for resource in members.resources.iter().chain(wanted.keys()) {
            let text = wanted.get(resource).map(String::as_str);
            put(&mut layout.resources, resource.clone(), text);
        }
        members.resources = wanted.into_keys().collect();
        if !members.hosts.is_empty() {
            self.groups.insert(group.clone(), members);
        }
    }

    fn resources(
        &self,
        group: &Group,
        hosts: &BTreeSet<HostMatch>,
        config: &Config,
    ) -> BTreeMap<Resource, String> {
        let mut resources = BTreeMap::new();
        let pem = group
            .certificate
            .as_ref()
            .and_then(|name| pem(config, name));
        let pem = pem.or_else(|| {
            group
                .trust
                .as_ref()
                .map(|_| self.default_pem(&group.table, config))
        });
        let Some(pem) = pem.filter(|_| self.tables.contains(&group.table) && !hosts.is_empty())
        else {
            return resources;
        };
        let owner = format!(
            "{} {}",
            group.table,
            group.certificate.as_ref().map_or("", Name::as_str)
        );
        // Two groups of one certificate must not make the same line, as each removes its own.
        let owner = group
            .twin
            .iter()
            .fold(owner, |it, twin| format!("{it} {twin}"));
        let mut options = String::new();
        if let Some(trust) = &group.trust {
            let revocations = trust.revocations.as_ref().map_or("", |it| it.as_str());
            let (files, keywords) = trust::lower(
                &[&owner, trust.authorities.as_str(), revocations].concat(),
                trust,
            );
            resources.extend(files);
            // The handshake takes any certificate, so that the router can answer over HTTP.
            options = format!("[verify optional{keywords}] ");
        }
        for filters in self.filters(group, hosts) {
            let line = format!("{options}{filters}");
            let certificate = Name::of_content(&[&owner, &pem, &line].map(|it| it.as_bytes()));
            resources.insert(Resource::Certificate(certificate.clone()), pem.clone());
            let table = group.table.clone();
            resources.insert(Resource::Binding { table, certificate }, line);
        }
        resources
    }

    /// The SNI filters of each line of a group.
    fn filters(&self, group: &Group, hosts: &BTreeSet<HostMatch>) -> Vec<String> {
        let (mut lines, mut line) = (Vec::new(), Vec::new());
        for host in hosts {
            match host {
                HostMatch::Exact(name) if hosts.len() <= MOST_APART => lines.push(name.to_string()),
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

    /// HAProxy picks between an exact name and its wildcard by the kind of key, unless the wildcard
    /// excludes the name. It prefers ECDSA, and a client can steer it either way.
    fn wildcard_filters(&self, group: &Group, wildcard: &HostMatch) -> String {
        let id = |host: HostMatch| SiteId {
            table: group.table.clone(),
            host,
        };
        let is_rsa = |name: &Name| self.kinds.get(name) == Some(&KeyKind::Rsa);
        let is_own_rsa = group.certificate.as_ref().is_some_and(is_rsa);
        let has_only_rsa = |it: &Group| {
            it.certificate.is_some() && it.certificate.iter().chain(&it.twin).all(is_rsa)
        };
        let mut excluded: Vec<(bool, &Hostname)> = Vec::new();
        for host in self.below.get(&id(wildcard.clone())).into_iter().flatten() {
            let own = self.group_of.get(&id(HostMatch::Exact(host.clone())));
            if let Some(own) =
                own.filter(|own| own.trust != group.trust || has_only_rsa(own) && !is_own_rsa)
            {
                excluded.push((own.trust.is_none(), host));
            }
        }
        // A line must fit a buffer, so the hosts that check clients' certificates come first.
        excluded.sort();
        let mut filters = wildcard.to_string();
        for (_, host) in excluded {
            if filters.len() < 24_000 {
                filters.push_str(&format!(" !{host}"));
            }
        }
        filters
    }

    fn default_of(&self, table: &Name) -> Option<&Name> {
        let (table, host) = (table.clone(), HostMatch::Any);
        self.group_of
            .get(&SiteId { table, host })?
            .certificate
            .as_ref()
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
