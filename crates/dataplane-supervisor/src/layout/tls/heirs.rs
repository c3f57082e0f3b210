//! The hosts that have routes and no certificate of their own, and so get that of a wildcard or the default.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_common::{
    model::SiteId,
    value::{HostMatch, Hostname, Name},
};

/// By their table, and then by the wildcard that could serve them, or `Any` for a name of one label.
#[derive(Default)]
pub(super) struct Heirs(BTreeMap<Name, BTreeMap<HostMatch, BTreeSet<Hostname>>>);

impl Heirs {
    /// Gives whether that is news.
    pub(super) fn set(&mut self, id: &SiteId, is_heir: bool) -> bool {
        let HostMatch::Exact(host) = &id.host else {
            return false;
        };
        let above = host.parent().map_or(HostMatch::Any, HostMatch::Wildcard);
        let table = self.0.entry(id.table.clone()).or_default();
        let hosts = table.entry(above.clone()).or_default();
        let is_news = match is_heir {
            true => hosts.insert(host.clone()),
            false => hosts.remove(host),
        };
        if hosts.is_empty() {
            table.remove(&above);
        }
        if table.is_empty() {
            self.0.remove(&id.table);
        }
        is_news
    }

    pub(super) fn below(
        &self,
        table: &Name,
        wildcard: &HostMatch,
    ) -> impl Iterator<Item = &Hostname> + use<'_> {
        let hosts = self.0.get(table).and_then(|it| it.get(wildcard));
        hosts.into_iter().flatten()
    }

    /// Those that are below no wildcard that `is_served`.
    pub(super) fn of_default(
        &self,
        table: &Name,
        is_served: impl Fn(&HostMatch) -> bool,
    ) -> impl Iterator<Item = &Hostname> {
        let all = self.0.get(table).into_iter().flatten();
        all.filter(move |(above, _)| **above == HostMatch::Any || !is_served(above))
            .flat_map(|(_, hosts)| hosts)
    }
}
