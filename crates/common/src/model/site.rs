//! Hosts, and what holds for a whole host.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ClientAuth, is_default};
use crate::{
    Entry,
    value::{HostMatch, Hostname, Name},
};

/// Names a site: a host within a table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteId {
    /// The table, which keeps the hosts of different listeners apart.
    pub table: Name,
    /// The hosts that it takes.
    pub host: HostMatch,
}

/// A host that has routes. A request never falls through from one site to a less specific one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// Which host.
    pub id: SiteId,
    /// Whether the host has TLS, so that plain requests are redirected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tls: bool,
    /// What it asks of clients' certificates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub client_auth: Option<Box<ClientAuth>>,
    /// Set if it has no routes of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stand_in: Option<StandIn>,
}

/// How a site stands for another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StandIn {
    /// It is served as that site of the same table, with all its routes and restrictions.
    Alias(HostMatch),
    /// It answers with 308 to that host.
    Redirect(Hostname),
}

/// A host whose TLS connections go to a backend as they are, by SNI.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passthrough {
    /// Which host.
    pub id: SiteId,
    /// A backend that speaks TCP.
    pub backend: Name,
}

impl Site {
    /// A site that asks nothing of its clients.
    pub fn new(id: SiteId, tls: bool) -> Self {
        Self {
            id,
            tls,
            client_auth: None,
            stand_in: None,
        }
    }
}

impl Entry for Site {
    const KIND: &'static str = "site";

    fn id(&self) -> String {
        self.id.to_string()
    }
}

impl Entry for Passthrough {
    const KIND: &'static str = "passthrough";

    fn id(&self) -> String {
        self.id.to_string()
    }
}

impl fmt::Display for SiteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.table, self.host)
    }
}
