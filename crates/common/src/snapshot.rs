//! A configuration with its place in the order of publication.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Config, Delta};

/// What the Lease holder publishes and every replica serves. Cloning is constant time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// When it was published.
    pub version: Version,
    /// What to serve.
    pub config: Config,
}

/// Orders snapshots: first by the holder's term, then within that term.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Version {
    /// The term of the holder that published it.
    pub term: u64,
    /// Rises with each publication.
    pub sequence: u64,
}

impl Snapshot {
    /// What turns `base` into this snapshot; without a base, the whole snapshot.
    pub fn delta_since(&self, base: Option<&Self>) -> Delta {
        Delta::between(base, self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.term, self.sequence)
    }
}
