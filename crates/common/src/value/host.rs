//! Host names, and the ways a rule can select them.

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{Invalid, at_most};

checked_text! {
    /// A DNS name in lower case, without a final dot.
    Hostname
}

impl Hostname {
    /// Checks a DNS name, folding its case and dropping a final dot.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let name = text.strip_suffix('.').unwrap_or(text);
        at_most(253, name)?;
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let is_label = |label: &str| {
            !label.is_empty() && !label.starts_with('-') && label.chars().all(allowed)
        };
        if !name.split('.').all(is_label) {
            return Err(Invalid::new(
                text,
                "is not a DNS name: use letters, digits, '-' and '.', with no scheme or port",
            ));
        }
        Ok(Self(name.to_ascii_lowercase().into()))
    }

    /// The name without its first label.
    pub fn parent(&self) -> Option<Self> {
        self.0.split_once('.').map(|(_, rest)| Self(rest.into()))
    }
}

/// The hosts that a site or a certificate answers for. The most specific match wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum HostMatch {
    /// One name.
    Exact(Hostname),
    /// A label in front of this name or, outside the ingress table, any number of them.
    Wildcard(Hostname),
    /// Every host that nothing else matches.
    Any,
    /// Every request that its own site has no route for, whatever its host.
    Unrouted,
}

impl HostMatch {
    /// Reads `name`, `*.name`, or empty text for any host.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        match text.strip_prefix("*.") {
            Some(parent) => Hostname::parse(parent).map(Self::Wildcard),
            None if text.is_empty() => Ok(Self::Any),
            None => Hostname::parse(text).map(Self::Exact),
        }
    }

    /// Whether this is `other`, or a wildcard that takes it.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Wildcard(parent), Self::Exact(host)) => host.parent().as_ref() == Some(parent),
            _ => self == other,
        }
    }

    /// This, and then each wider match that takes all its hosts if wildcards span labels.
    pub fn widening(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |host| match host {
            Self::Exact(name) | Self::Wildcard(name) => {
                Some(name.parent().map_or(Self::Any, Self::Wildcard))
            }
            Self::Any | Self::Unrouted => None,
        })
    }
}

impl fmt::Display for HostMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(host) => write!(f, "{host}"),
            Self::Wildcard(parent) => write!(f, "*.{parent}"),
            Self::Any => f.write_str("*"),
            Self::Unrouted => f.write_str("!"),
        }
    }
}

impl From<HostMatch> for String {
    fn from(host: HostMatch) -> Self {
        host.to_string()
    }
}

impl TryFrom<String> for HostMatch {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        match text.as_str() {
            "*" => Ok(Self::Any),
            "!" => Ok(Self::Unrouted),
            text => Self::parse(text),
        }
    }
}

/// Whether an address reaches the replica itself or its link, where the admin port and cloud
/// metadata services listen.
pub fn is_local_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_link_local() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unicast_link_local() || v6.is_unspecified(),
    }
}
