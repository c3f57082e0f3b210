//! The crt-list lines of a group of hosts, and the files that they name.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_common::{
    Config, content_id,
    model::{KeyKind, SiteId},
    value::{HostMatch, Hostname, Name},
};

use super::{Bindings, Group, default_id, pem};
use crate::{layout::trust, resource::Resource};

impl Bindings {
    /// The hosts that a group's wildcards serve, and then those that it serves as the default.
    pub(super) fn heirs_of(
        &self,
        group: &Group,
        hosts: &BTreeSet<HostMatch>,
    ) -> [Vec<&Hostname>; 2] {
        let table = &group.table;
        let wildcards = hosts
            .iter()
            .filter(|it| matches!(it, HostMatch::Wildcard(_)));
        let is_default =
            group.certificate.is_some() && self.group_of.get(&default_id(table)) == Some(group);
        let is_served = |host: &HostMatch| {
            let (table, host) = (table.clone(), host.clone());
            self.group_of.contains_key(&SiteId { table, host })
        };
        let of_default = is_default.then(|| self.heirs.of_default(table, is_served));
        // One more is enough to tell that they are too many.
        let most = self.most_apart.saturating_add(1);
        [
            wildcards
                .flat_map(|it| self.heirs.below(table, it))
                .take(most)
                .collect(),
            of_default.into_iter().flatten().take(most).collect(),
        ]
    }

    /// With no `heirs`, the hosts share their lines.
    pub(super) fn resources(
        &self,
        group: &Group,
        hosts: &BTreeSet<HostMatch>,
        heirs: Option<[Vec<&Hostname>; 2]>,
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
        let (mut options, mut version) = (String::new(), String::new());
        if let Some(trust) = &group.trust {
            let revocations = trust.revocations.as_ref().map_or("", |it| it.as_str());
            let (files, keywords) = trust::lower(
                &[&owner, trust.authorities.as_str(), revocations].concat(),
                trust,
            );
            resources.extend(files);
            // The handshake takes any certificate, so that the router can answer over HTTP.
            options = format!("[verify optional{keywords}] ");
            // HAProxy knows a revocation list only by its issuer and its number, which it may lack.
            // This further name keeps a revoked client from resuming its session.
            if !revocations.is_empty() {
                version = format!(" {}.invalid", content_id(&[revocations.as_bytes()]));
            }
        }
        let mut filters = self.filters(group, hosts, heirs.is_some());
        let [below, of_default] = heirs.unwrap_or_default();
        filters.extend(below.iter().map(ToString::to_string));
        let lines = filters.iter().map(|it| format!("{options}{it}{version}"));
        // The default's own line has no options either.
        for line in lines.chain(of_default.iter().map(ToString::to_string)) {
            let certificate =
                Name::of_content(&[&owner, &options, &pem, &line].map(|it| it.as_bytes()));
            resources.insert(Resource::Certificate(certificate.clone()), pem.clone());
            let table = group.table.clone();
            resources.insert(Resource::Binding { table, certificate }, line);
        }
        resources
    }

    /// The SNI filters of each line of a group.
    fn filters(&self, group: &Group, hosts: &BTreeSet<HostMatch>, are_apart: bool) -> Vec<String> {
        let (mut lines, mut line) = (Vec::new(), Vec::new());
        for host in hosts {
            match host {
                HostMatch::Exact(name) if are_apart => lines.push(name.to_string()),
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
}
