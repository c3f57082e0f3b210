//! The ports that traffic arrives on.

use serde::{Deserialize, Serialize};

use crate::{Entry, value::Name};

/// The table behind each replica's own HTTP and HTTPS binds, which need no [`Listener`].
pub fn ingress_table() -> Name {
    Name::fixed("ingress")
}

/// A further port, the same on every replica.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    /// The port to listen on.
    pub port: u16,
    /// What is spoken there.
    pub protocol: Protocol,
}

/// What a listener speaks, and where it sends it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    /// Plain HTTP.
    Http {
        /// The table of sites.
        table: Name,
    },
    /// HTTP inside TLS.
    Https {
        /// The table of sites and server names.
        table: Name,
    },
}

impl Entry for Listener {
    const KIND: &'static str = "listener";

    fn id(&self) -> String {
        self.port.to_string()
    }
}
