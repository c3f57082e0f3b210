//! Works out, from the states of the Lease and our own clock alone, when it may be taken.

use std::{net::SocketAddr, time::Duration};

use tokio::time::Instant;

use super::record::{Record, Stamp};

/// What has been seen of the Lease.
#[derive(Debug)]
pub(super) struct Observer {
    lease_duration: Duration,
    /// The last state in which it existed.
    last: Option<Record>,
    exists: bool,
    /// When the last replica to write it has surely stopped leading. No edit brings this forward.
    replica_stopped: Instant,
    /// When the present spec runs out, by client-go's rule.
    spec_expires: Instant,
    pub(super) highest_term: u64,
    pub(super) peers: Vec<SocketAddr>,
}

impl Observer {
    pub(super) fn new(lease_duration: Duration, now: Instant) -> Self {
        Self {
            lease_duration,
            last: None,
            exists: false,
            replica_stopped: now,
            spec_expires: now,
            highest_term: 0,
            peers: Vec::new(),
        }
    }

    pub(super) fn record(&self) -> Option<&Record> {
        self.last.as_ref().filter(|_| self.exists)
    }

    pub(super) fn has_ever_existed(&self) -> bool {
        self.last.is_some()
    }

    /// When [`Self::record`] may be replaced by a claim.
    pub(super) fn free_at(&self) -> Instant {
        self.replica_stopped.max(self.spec_expires)
    }

    /// `floor` is the highest term known from snapshots.
    pub(super) fn see(&mut self, record: Option<Record>, floor: u64, now: Instant) {
        self.exists = record.is_some();
        let Some(record) = record else { return };
        let earlier = self.last.take();
        let remade = earlier.as_ref().is_some_and(|last| last.uid != record.uid);
        let earlier = earlier.filter(|_| !remade);
        self.highest_term = self.highest_term.max(record.term);

        let same_stamp = earlier
            .as_ref()
            .is_some_and(|last| last.stamp == record.stamp);
        let same_state = earlier
            .as_ref()
            .is_some_and(|last| last.resource_version == record.resource_version);
        let after = |duration: Duration| now + duration.max(self.lease_duration);
        let stopped = self.replica_stopped;
        self.replica_stopped = match &record.stamp {
            Some(_) if same_stamp => stopped,
            Some(Stamp::Held { lease_duration, .. }) => after(*lease_duration),
            // A release on another object, such as one from a backup, says nothing of the last holder.
            Some(Stamp::Released) if !remade => now,
            None if same_state => stopped,
            // Made beforehand by a chart, or only ever used by another elector.
            None if self.highest_term.max(floor) == 0 && !remade => now,
            Some(Stamp::Released) | None => after(self.lease_duration).max(stopped),
        };

        let spec = |record: &Record| (record.holder.clone(), record.renewed, record.duration);
        if earlier.is_none_or(|last| spec(&last) != spec(&record)) {
            self.spec_expires = match record.holder {
                Some(_) => now + record.duration,
                None => now,
            };
        }
        if !record.peers.is_empty() {
            self.peers.clone_from(&record.peers);
        }
        self.last = Some(record);
    }
}
