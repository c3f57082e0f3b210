//! What a Lease says, in the terms that the election needs.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;

/// Terms read from outside are held below this, so that there is always a next one.
pub(crate) const HIGHEST_TERM: u64 = 1 << 62;

/// One state of the Lease.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub(crate) uid: String,
    pub(crate) resource_version: String,
    pub(crate) holder: Option<String>,
    pub(crate) duration: Duration,
    /// `renewTime` in microseconds. It is only ever compared with its earlier self.
    pub(crate) renewed: Option<i64>,
    pub(crate) term: u64,
    pub(crate) stamp: Option<Stamp>,
    pub(crate) address: Option<SocketAddr>,
    pub(crate) peers: Vec<SocketAddr>,
    /// The object that this was read from, so that a write keeps what others put on it.
    pub(crate) original: Option<Arc<Lease>>,
}

/// The mark of the last write by a replica. People and other electors edit the spec and leave this
/// alone, so it shows whether a replica may still be leading, whatever the spec now says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stamp {
    /// A claim or a renewal.
    Held {
        identity: String,
        /// Tells this process from another with the same identity, such as its predecessor.
        instance: u64,
        /// Differs for every write.
        write: u64,
        lease_duration: Duration,
    },
    /// No term is live: the holder gave up its own before it wrote this.
    Released,
}

impl Record {
    /// The process that holds the Lease, unless the holder is not a replica or was edited in.
    pub(crate) fn holding_instance(&self) -> Option<u64> {
        match &self.stamp {
            Some(Stamp::Held {
                identity, instance, ..
            }) if self.holder.as_ref() == Some(identity) => Some(*instance),
            _ => None,
        }
    }

    /// Whether this is a later state of the same object, if that can be told.
    pub(crate) fn is_after(&self, other: &Self) -> Option<bool> {
        let revision = |record: &Self| record.resource_version.parse::<u128>().ok();
        (self.uid == other.uid).then_some(revision(self)? > revision(other)?)
    }
}
