//! What the supervisor shows of itself.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use holdfast_common::{Histogram, Rejection, Report, Snapshot};
use tokio::sync::watch;

use crate::{
    Flow,
    haproxy::{self, Socket},
    traffic::Traffic,
};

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
    /// Why the newest snapshot or settings are not in force, if they are not.
    pub error: Option<String>,
}

/// Why HAProxy was reloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReloadReason {
    /// A setting or a listening port changed, or on HAProxy older than 3.4, what is trusted.
    Skeleton,
    /// HAProxy older than 3.4 met a new backend.
    NewBackend,
    /// Socket commands could not bring HAProxy to the snapshot.
    Repair,
    /// Most of the configuration changed while no connection was open, so a reload was quicker.
    Bulk,
}

/// A view of a supervisor, for health checks and status.
#[derive(Clone, Debug)]
pub struct Monitor {
    pub(crate) state: watch::Receiver<State>,
    pub(crate) socket: Socket,
    pub(crate) traffic: Traffic,
    pub(crate) dropped_log_lines: Arc<AtomicU64>,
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

impl Monitor {
    /// The state and its changes.
    pub fn state(&self) -> watch::Receiver<State> {
        self.state.clone()
    }

    /// The requests so far, for each route that is still served. It reads every route, so it blocks.
    pub fn traffic(&self) -> Vec<Flow> {
        self.traffic.flows()
    }

    /// The lines of the access log that its reader was too slow for.
    pub fn dropped_log_lines(&self) -> u64 {
        self.dropped_log_lines.load(Ordering::Relaxed)
    }

    /// The lines that HAProxy's current worker could not hand over, if it answers.
    pub async fn dropped_lines(&self) -> Option<u32> {
        let info = tokio::time::timeout(Duration::from_secs(1), self.socket.ask("show info"));
        haproxy::number(&info.await.ok()?.ok()?, "DroppedLogs")
    }

    /// Asks HAProxy itself. Gives what is awaited, unless it answers with a snapshot applied.
    pub async fn waiting_for(&self) -> Option<String> {
        let (applied, error) = {
            let state = self.state.borrow();
            (state.applied.is_some(), state.error.clone())
        };
        if !applied {
            return Some(error.map_or_else(
                || "the first configuration".to_owned(),
                |error| format!("HAProxy to start: {error}"),
            ));
        }
        let answer = self.socket.ask("show version");
        match tokio::time::timeout(Duration::from_secs(3), answer).await {
            Ok(Ok(_)) => None,
            _ => Some("HAProxy to answer".to_owned()),
        }
    }
}
