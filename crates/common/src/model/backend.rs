//! Where requests are sent.

use std::{collections::BTreeSet, net::SocketAddr};

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{
    Entry,
    value::{Hostname, Name},
};

/// A set of endpoints that requests are balanced over. With no endpoint it answers 503.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backend {
    /// What rules call it.
    pub name: Name,
    /// Those that take new requests. One that leaves still finishes the requests that it has.
    pub endpoints: Endpoints,
}

/// The addresses of a backend.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Endpoints {
    /// Known addresses.
    Addresses(BTreeSet<SocketAddr>),
    /// A name that each replica resolves for itself, so that the digest does not depend on DNS.
    Dns {
        /// The name to resolve.
        host: Hostname,
        /// The port on each address.
        port: u16,
        /// Whether loopback and link-local answers are used.
        #[serde(default, skip_serializing_if = "is_default")]
        allow_local: bool,
    },
}

impl Default for Endpoints {
    fn default() -> Self {
        Self::Addresses(BTreeSet::new())
    }
}

impl Entry for Backend {
    const KIND: &'static str = "backend";

    fn id(&self) -> String {
        self.name.to_string()
    }
}
