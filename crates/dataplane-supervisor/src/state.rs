//! What the supervisor shows of itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use holdfast_common::{Histogram, Rejection, Report, Snapshot, value::Name};

/// HAProxy as the supervisor last saw it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// HAProxy's version.
    pub version: String,
    /// The master's process id, while it runs.
    pub master_pid: Option<u32>,
    /// The process id of the worker that takes new connections.
    pub worker_pid: Option<u32>,
    /// Workers that still finish connections from before a reload.
    pub old_workers: usize,
    /// Reloads since this process started.
    pub reloads: BTreeMap<ReloadReason, u64>,
    /// Times that HAProxy died and was started again.
    pub restarts: u64,
    /// Socket commands sent to apply snapshots.
    pub commands: u64,
    /// Times that HAProxy's live state was found to differ and was put right.
    pub repairs: u64,
    /// How long each snapshot took to apply.
    pub apply_times: Histogram,
    /// What HAProxy serves.
    pub applied: Option<Snapshot>,
    /// The entries of that snapshot that were left out.
    pub rejected: Vec<Rejection>,
    /// The endpoints that are left out for their failures, by backend.
    pub ejected: BTreeMap<Name, BTreeSet<SocketAddr>>,
    /// Times that an endpoint was left out.
    pub ejections: u64,
    /// Why the newest snapshot or settings are not in force, if they are not.
    pub error: Option<String>,
}

/// Why HAProxy was reloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReloadReason {
    /// A setting or a listening port changed.
    Skeleton,
    /// HAProxy older than 3.4 met a new backend.
    NewBackend,
    /// Socket commands could not bring HAProxy to the snapshot.
    Repair,
    /// Most of the configuration changed while no connection was open, so a reload was quicker.
    Bulk,
}

impl State {
    /// What the holder is told.
    pub fn report(&self) -> Report {
        Report {
            applied: self.applied.as_ref().map(|it| it.version),
            digest: self.applied.as_ref().map(|it| it.config.digest()),
            haproxy: Some(self.version.clone()),
            rejected: self.rejected.clone(),
        }
    }
}

impl ReloadReason {
    /// Every reason.
    pub const ALL: [Self; 4] = [Self::Skeleton, Self::NewBackend, Self::Repair, Self::Bulk];

    /// The reason as a log field or a metric label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Skeleton => "skeleton",
            Self::NewBackend => "new_backend",
            Self::Repair => "repair",
            Self::Bulk => "bulk",
        }
    }
}
