//! Decides how to get from what HAProxy runs to what is wanted. It does no I/O.

use std::{cmp::Reverse, collections::BTreeSet};

use holdfast_common::value::Name;
use imbl::ordmap::DiffItem;
use tokio::time::Instant;

use crate::{
    ReloadReason,
    command::{self, Command},
    contract::{SiteValue, key},
    folder::{ROUTES, SITES},
    haproxy::Release,
    layout::Layout,
    resource::{Resource, Text},
    retired::Retired,
};

/// What the current worker holds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Running {
    pub(crate) layout: Layout,
    pub(crate) retired: Retired,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Plan {
    Unchanged,
    Runtime(Script),
    Reload(ReloadReason),
}

/// Commands in stages. A stage is sent only if the one before it worked whole.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Script {
    /// Makes what no map points at yet.
    pub(crate) prepare: Vec<Command>,
    /// Edits the maps, then withdraws what they no longer point at.
    pub(crate) switch: Vec<Command>,
}

/// The same skeleton is taken for granted: the caller compares that.
pub(crate) fn plan(running: &Running, desired: &Layout, release: Release) -> Plan {
    let mut script = Script::default();
    let mut withdrawals = Vec::new();
    for difference in running.layout.resources.diff(&desired.resources) {
        match difference {
            DiffItem::Add(resource @ Resource::Backend(name), profile) => {
                if running.retired.contains(resource) {
                    // The servers that left with it were never disabled.
                    let servers = running.retired.servers(name);
                    script.prepare.extend(servers.filter_map(command::disable));
                    let publish = command::enable(resource).filter(|_| release.adds_backends());
                    script.prepare.extend(publish);
                } else if release.adds_backends() {
                    script.prepare.extend(command::create(resource, profile));
                } else {
                    return Plan::Reload(ReloadReason::NewBackend);
                }
            }
            DiffItem::Update {
                new: (Resource::Program(key), text),
                ..
            } => {
                script.prepare.push(command::set_program(key, text));
            }
            // It may have left with another text.
            DiffItem::Add(resource @ Resource::Program(key), text)
                if running.retired.contains(resource) =>
            {
                script.prepare.push(command::set_program(key, text));
            }
            DiffItem::Add(resource @ Resource::Binding { certificate, .. }, text) => {
                script.prepare.extend(command::create(resource, text));
                script
                    .prepare
                    .extend(bind_sessions(certificate, desired, release));
            }
            DiffItem::Add(resource, _) if running.retired.contains(resource) => {
                script.prepare.extend(command::enable(resource));
            }
            DiffItem::Add(resource, text)
            | DiffItem::Update {
                new: (resource @ Resource::DefaultCertificate(_), text),
                ..
            } => script.prepare.extend(command::create(resource, text)),
            DiffItem::Update { .. } => return Plan::Reload(ReloadReason::Repair),
            DiffItem::Remove(resource, _) => withdrawals.extend(withdraw(resource, desired)),
        }
    }
    script.switch = edit_maps(&running.layout, desired);
    script.switch.extend(withdrawals);
    if script == Script::default() {
        return Plan::Unchanged;
    }
    Plan::Runtime(script)
}

/// HAProxy ties TLS sessions to the names of a line that is added at run time only once it loads
/// the line's certificate again. Until then they cross hosts, and resume on no replica that has the
/// line from its files.
fn bind_sessions(certificate: &Name, desired: &Layout, release: Release) -> Vec<Command> {
    let file = Resource::Certificate(certificate.clone());
    let pem = (desired.resources.get(&file)).filter(|_| release >= Release(3, 2));
    pem.map_or_else(Vec::new, |pem| command::load_file(&file, pem))
}

fn withdraw(resource: &Resource, desired: &Layout) -> Option<Command> {
    match resource {
        Resource::Binding { .. } => command::delete(resource),
        // A backend that goes keeps its servers, for requests that have just picked it.
        Resource::Server { backend, .. } => {
            let stays = (desired.resources).contains_key(&Resource::Backend(backend.clone()));
            command::disable(resource).filter(|_| stays)
        }
        _ => None,
    }
}

/// Orders the edits so that every request gets its old result or its new one, never a third.
///
/// The most specific key wins a lookup. So new keys go in from the most specific down, then values
/// change, then old keys go out from the least specific up. A new site takes its requests, with all
/// its routes, before the site that had them changes. One that goes keeps them until after.
///
/// That cannot be kept for a request that depends on two lookups which change at once: through a
/// regular expression, a condition that fails, or the last resort of a host that changes site.
fn edit_maps(running: &Layout, desired: &Layout) -> Vec<Command> {
    let (mut arriving, mut leaving) = (BTreeSet::new(), BTreeSet::new());
    for difference in running.sites.diff(&desired.sites) {
        match difference {
            DiffItem::Add(_, value) => {
                _ = arriving.insert(key::site_of(SiteValue::paths().of(value)))
            }
            DiffItem::Remove(_, value) => {
                _ = leaving.insert(key::site_of(SiteValue::paths().of(value)))
            }
            DiffItem::Update { .. } => {}
        }
    }
    let (mut first, mut staying, mut last) = (Vec::new(), Vec::new(), Vec::new());
    for difference in running.routes.diff(&desired.routes) {
        let (DiffItem::Add(key, _)
        | DiffItem::Remove(key, _)
        | DiffItem::Update { new: (key, _), .. }) = difference;
        match key::site_of(key) {
            site if arriving.contains(site) => first.push(difference),
            site if leaving.contains(site) => last.push(difference),
            _ => staying.push(difference),
        }
    }
    let [first, staying, last] =
        [first, staying, last].map(|it| Edits::of(ROUTES, it, key::specificity_of_path));
    let sites = Edits::of(
        SITES,
        running.sites.diff(&desired.sites),
        key::specificity_of_host,
    );
    let arrivals = [first.add, first.set, first.delete, sites.add];
    let changes = [staying.add, staying.set, sites.set, staying.delete];
    let departures = [sites.delete, last.add, last.set, last.delete];
    [arrivals, changes, departures]
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}

struct Edits {
    add: Vec<Command>,
    set: Vec<Command>,
    delete: Vec<Command>,
}

impl Edits {
    fn of<'a>(
        map: &str,
        differences: impl IntoIterator<Item = DiffItem<'a, 'a, Text, Text>>,
        specificity: fn(&str) -> usize,
    ) -> Self {
        let (mut add, mut set, mut delete) = (Vec::new(), Vec::new(), Vec::new());
        for difference in differences {
            match difference {
                DiffItem::Add(key, value) => add.push((key, value)),
                DiffItem::Update { new, .. } => set.push(new),
                DiffItem::Remove(key, _) => delete.push(key),
            }
        }
        add.sort_by_key(|(key, _)| Reverse(specificity(key)));
        delete.sort_by_key(|key| specificity(key));
        let write = |verb: &str, entries: Vec<(&Text, &Text)>| {
            let line = |(key, value)| Command::new(format!("{verb} map {map} {key} {value}"));
            entries.into_iter().map(line).collect()
        };
        let line = |key| Command::new(format!("del map {map} {key}"));
        Self {
            add: write("add", add),
            set: write("set", set),
            delete: delete.into_iter().map(line).collect(),
        }
    }
}

impl Running {
    /// Records that the plan for `desired` was carried out.
    pub(crate) fn advance(&mut self, desired: &Layout, now: Instant) {
        for difference in self.layout.resources.diff(&desired.resources) {
            match difference {
                DiffItem::Add(resource, _) => self.retired.remove(resource),
                DiffItem::Update { .. } | DiffItem::Remove(Resource::Binding { .. }, _) => {}
                DiffItem::Remove(resource, _) => self.retired.insert(resource.clone(), now),
            }
        }
        self.layout = desired.clone();
    }
}

impl Script {
    pub(crate) fn len(&self) -> usize {
        self.prepare.len() + self.switch.len()
    }
}

#[cfg(test)]
mod tests;
