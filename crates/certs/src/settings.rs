//! What a rotator is asked to keep, and whether it may write.

use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The settings of a [`Rotator`](crate::Rotator).
#[derive(Clone, Debug)]
pub struct RotatorSettings {
    /// The namespace of the Secret.
    pub namespace: String,
    /// The name of the Secret.
    pub secret_name: String,
    /// What the leaf must be valid for: the names by which the API server calls the webhook.
    /// Peers need none. Names that other replicas asked for are kept, up to 100.
    pub names: Vec<Name>,
    /// How long certificates last and when they are renewed.
    pub validity: Validity,
    /// Whether this replica writes the Secret.
    pub write: WritePolicy,
    /// The configurations whose `caBundle` follows the Secret. One that does not exist is waited for.
    pub webhooks: Vec<WebhookConfiguration>,
}

impl RotatorSettings {
    /// Settings that always write, with the default validity and no names or webhooks.
    pub fn new(namespace: impl Into<String>, secret_name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            secret_name: secret_name.into(),
            names: Vec::new(),
            validity: Validity::default(),
            write: WritePolicy::Always,
            webhooks: Vec::new(),
        }
    }
}

/// A subject alternative name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Name {
    /// A DNS name.
    Dns(String),
    /// An IP address.
    Ip(IpAddr),
}

impl From<&str> for Name {
    /// Takes the text as an address if it is one, and otherwise as a DNS name.
    fn from(text: &str) -> Self {
        text.parse()
            .map_or_else(|_| Self::Dns(text.to_owned()), Self::Ip)
    }
}

/// When a replica may write.
#[derive(Clone)]
pub enum WritePolicy {
    /// Whenever something is due. Of replicas that race, the first wins and the rest adopt its result.
    Always,
    /// Only while the predicate holds. It is asked before each write, of the Secret or a `caBundle`.
    While(Arc<dyn Fn() -> bool + Send + Sync>),
    /// Something else manages the Secret. Any listed webhook configurations are still kept in step.
    Never,
}

impl fmt::Debug for WritePolicy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Always => "Always",
            Self::While(_) => "While(..)",
            Self::Never => "Never",
        })
    }
}

impl WritePolicy {
    pub(crate) fn is_suspended(&self) -> bool {
        matches!(self, Self::While(allowed) if !allowed())
    }
}

/// An admission webhook configuration, by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WebhookConfiguration {
    /// A `ValidatingWebhookConfiguration`.
    Validating(String),
    /// A `MutatingWebhookConfiguration`.
    Mutating(String),
}

/// Lifetimes that have been checked against each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    pub(crate) authority: Duration,
    pub(crate) leaf: Duration,
    pub(crate) lookahead: Duration,
}

/// Lifetimes with which rotation could not work.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValidityError {
    /// Certificates count in whole seconds, and a rotation has three stages to fit in.
    #[error("the certificate lookahead must be at least 2s")]
    LookaheadTooShort,
    /// A new leaf would be due for renewal at once.
    #[error("the certificate validity must be at least 2s longer than the lookahead")]
    LeafTooShort,
    /// One rotation of the CA would run into the next.
    #[error("the CA validity must be at least the certificate validity, and twice the lookahead")]
    AuthorityTooShort,
    /// The expiry would not be a sensible date.
    #[error("the CA validity must be at most 100 years")]
    AuthorityTooLong,
}

impl Validity {
    /// Checks the lifetimes of the CA and the leaf, and how far ahead of expiry each is replaced.
    pub fn new(
        authority: Duration,
        leaf: Duration,
        lookahead: Duration,
    ) -> Result<Self, ValidityError> {
        let margin = Duration::from_secs(2);
        if lookahead < margin {
            Err(ValidityError::LookaheadTooShort)
        } else if leaf < lookahead.saturating_add(margin) {
            Err(ValidityError::LeafTooShort)
        } else if authority < leaf || authority < lookahead.saturating_mul(2) {
            Err(ValidityError::AuthorityTooShort)
        } else if authority > DAY * 36_525 {
            Err(ValidityError::AuthorityTooLong)
        } else {
            Ok(Self {
                authority,
                leaf,
                lookahead,
            })
        }
    }

    /// How long each stage of a CA rotation is left to spread before the next.
    pub(crate) fn settling_time(&self) -> Duration {
        (self.lookahead / 4).min(Duration::from_secs(10 * 60))
    }
}

impl Default for Validity {
    /// Ten years for the CA and one for the leaf, each replaced 90 days ahead.
    fn default() -> Self {
        Self {
            authority: DAY * 3650,
            leaf: DAY * 365,
            lookahead: DAY * 90,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lifetimes_are_checked_against_each_other() {
        let check = |authority: u64, leaf: u64, lookahead: u64| {
            let seconds = Duration::from_secs;
            Validity::new(seconds(authority), seconds(leaf), seconds(lookahead)).err()
        };
        assert_eq!(check(8, 6, 4), None);
        assert_eq!(check(8, 6, 1), Some(ValidityError::LookaheadTooShort));
        assert_eq!(check(80, 4, 6), Some(ValidityError::LeafTooShort));
        assert_eq!(check(7, 6, 4), Some(ValidityError::AuthorityTooShort));
        assert_eq!(check(9, 10, 4), Some(ValidityError::AuthorityTooShort));
        assert_eq!(check(u64::MAX, 6, 4), Some(ValidityError::AuthorityTooLong));
    }
}
