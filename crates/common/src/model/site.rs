//! Hosts, and what holds for a whole host.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ClientAuth, Target, is_default};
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

/// A host that has routes.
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
    /// Whether a request that none of its routes takes goes on to the next most specific site.
    #[serde(default, skip_serializing_if = "is_default")]
    pub falls_through: bool,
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

/// What becomes of the connections for some server names, on a [`Tls`](super::Protocol::Tls) port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    /// Which names.
    pub id: SiteId,
    /// Who ends their TLS.
    pub handling: Handling,
    /// One is picked by weight, unless they hold HTTP. With none the connection is closed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub targets: Vec<Target>,
}

/// Who ends the TLS of a [`Stream`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    /// The backend.
    Pass,
    /// Holdfast, which passes the bytes on.
    Terminate,
    /// Holdfast, which routes the requests by the table's sites.
    Http,
}

impl Site {
    /// A site that asks nothing of its clients.
    pub fn new(id: SiteId, tls: bool) -> Self {
        Self {
            id,
            tls,
            client_auth: None,
            stand_in: None,
            falls_through: false,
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

impl Entry for Stream {
    const KIND: &'static str = "stream";

    fn id(&self) -> String {
        self.id.to_string()
    }
}

impl fmt::Display for SiteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.table, self.host)
    }
}
