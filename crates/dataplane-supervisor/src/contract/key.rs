//! The keys of the maps.
//!
//! They are built from any text, so that a rule or the Lua can ask for a key with a part left open.

use std::fmt::Display;

use holdfast_common::{model::SiteId, value::HostMatch};

use crate::folder::PROGRAMS;

/// Ends a path, and so makes a key of `routes` an exact match. No path holds one.
pub(crate) const END: &str = "?";

/// Follows a backend's name in the key of `programs` that says that it speaks HTTP/2.
pub(crate) const HTTP2_KEY: &str = "?http2";
/// The same for one that is sent no request twice.
pub(crate) const ONCE_KEY: &str = "?once";

/// The sample that gives the entry of `programs` whose key is the backend's name and then `suffix`.
pub(crate) fn of_backend(suffix: &str) -> String {
    format!("be_name,concat({suffix}),map_beg({PROGRAMS})")
}

/// The test for such an entry that has its suffix as its value.
pub(crate) fn has_mark(suffix: &str) -> String {
    format!("{{ {} -m str {suffix} }}", of_backend(suffix))
}

/// In `sites`, a host of a table. The empty host stands for any.
pub(crate) fn host(host: impl Display, table: impl Display) -> String {
    format!("{host}/{table}")
}

/// In `sites`, the wildcard in front of a name.
pub(crate) fn wildcard(parent: impl Display, table: impl Display) -> String {
    format!("{parent}/*{table}")
}

/// In `sites`, takes the place of a table for its server names, whose values are streams.
pub(crate) fn server_names(table: impl Display) -> String {
    format!("{table}/sni")
}

/// In `sites`, the key for some hosts. A table's last resort has none.
pub(crate) fn hosts(hosts: &HostMatch, table: impl Display) -> Option<String> {
    match hosts {
        HostMatch::Exact(name) => Some(host(name, table)),
        HostMatch::Wildcard(parent) => Some(wildcard(parent, table)),
        HostMatch::Any => Some(host("", table)),
        HostMatch::Unrouted => None,
    }
}

/// Of two keys of `sites` that take a host, the one with the larger number wins.
pub(crate) fn specificity_of_host(key: &str) -> usize {
    match (key.starts_with('/'), key.contains('*')) {
        (true, _) => 0,
        (false, true) => key.len(),
        (false, false) => usize::MAX,
    }
}

/// In `routes`, what the paths of a site follow. Alone, it is the key of the site's fallback.
pub(crate) fn paths(site: &SiteId) -> String {
    paths_of(&site.table, &site.host)
}

/// The same, from its parts.
pub(crate) fn paths_of(table: impl Display, host: impl Display) -> String {
    format!("{table}/{host}:")
}

/// In `routes`, the last resort of a table.
pub(crate) fn unrouted(table: impl Display) -> String {
    paths_of(table, HostMatch::Unrouted)
}

/// In `routes`, what the starts of a site's regular expressions follow, in lower case.
pub(crate) fn patterns(site: &SiteId) -> String {
    format!("{site}{}", super::PATTERNS)
}

/// The site that a key of `routes` belongs to.
pub(crate) fn site_of(key: &str) -> &str {
    key.split([':', super::PATTERNS]).next().unwrap_or(key)
}

/// Of two keys of `routes` that take a request, the one with the larger number wins.
pub(crate) fn specificity_of_path(key: &str) -> usize {
    match key.ends_with(&unrouted("")) {
        true => 0,
        false => key.len(),
    }
}

/// In `programs`, one piece of a program.
pub(crate) fn piece(id: impl Display, number: impl Display) -> String {
    format!("{id}.{number}.")
}

/// In `programs`, an address in a list, as the count of its hex digits and those digits. A range is
/// stored as the first digits of its addresses, and the list's id alone takes all other addresses.
pub(crate) fn address(list: impl Display, length: impl Display, digits: impl Display) -> String {
    format!("{list}/{length}/{digits}")
}

/// In `programs`, a text in a set, as its hex digits.
pub(crate) fn member(set: impl Display, digits: impl Display) -> String {
    format!("{set}={digits}.")
}

/// In `programs`, a path that some rule sends its authentication requests to, at a host or a site.
pub(crate) fn asked(place: impl Display, path: impl Display) -> String {
    format!("@{place}{path}")
}
