//! An installation's place in a `ShardRing`.

use std::collections::BTreeMap;

use holdfast_sharder::contract::{LEASE_HANDOVER, LEASE_RING, LEASE_SHARD, Labels, Placement};

use crate::resource::Ingress;

/// One shard of a ring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    ring: String,
    pub(crate) name: String,
    pub(crate) labels: Labels,
}

impl Shard {
    /// The shard `name` of `ring`.
    pub fn new(ring: &str, name: &str) -> Self {
        Self {
            ring: ring.to_owned(),
            name: name.to_owned(),
            labels: Labels::new(ring),
        }
    }

    /// What makes the installation's Lease a member of the ring.
    pub fn lease_labels(&self) -> BTreeMap<String, String> {
        let labels = [
            (LEASE_RING, &*self.ring),
            (LEASE_SHARD, &self.name),
            (LEASE_HANDOVER, "true"),
        ];
        labels
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into()
    }

    pub(crate) fn placement(&self, ingress: &Ingress) -> Placement {
        self.labels.read(ingress.metadata.labels.iter())
    }
}
