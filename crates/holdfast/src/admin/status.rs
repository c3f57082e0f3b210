//! The JSON of `/status`.

use holdfast_common::Report;
use holdfast_dataplane_supervisor::State;
use serde_json::{Value, json};

use super::Admin;

impl Admin {
    /// This replica and those that stream from it. `lag` counts the snapshots that each is behind.
    fn replicas(&self, leader: Option<&str>, own: Option<Report>) -> Vec<Value> {
        let newest = self.link.newest().map(|it| it.version);
        let row = |identity: &str, address: Option<String>, report: &Report| {
            let versions = newest
                .zip(report.applied)
                .filter(|(newest, applied)| newest.term == applied.term);
            json!({
                "identity": identity,
                "role": if Some(identity) == leader { "leader" } else { "follower" },
                "digest": report.digest,
                "lag": versions.map(|(newest, applied)| newest.sequence.saturating_sub(applied.sequence)),
                "haproxy": report.haproxy,
                "address": address,
            })
        };
        let replicas = self.link.replicas().borrow().clone();
        if replicas.is_empty() {
            return vec![row(&self.identity, None, &own.unwrap_or_default())];
        }
        let rows = replicas.values();
        rows.map(|it| row(&it.identity, Some(it.address.ip().to_string()), &it.report))
            .collect()
    }

    pub(super) fn status(&self) -> Value {
        let leadership = self.leadership.borrow().clone();
        let progress = self.progress.borrow().clone();
        let state = self.haproxy.as_ref().map(|it| it.state().borrow().clone());
        // A replica without HAProxy shows what it would hand to one.
        let snapshot = match &state {
            Some(state) => state.applied.as_ref().map(|it| it.snapshot.clone()),
            None => self.link.newest(),
        };
        let link = self.link.status();
        json!({
            "identity": self.identity,
            "version": env!("CARGO_PKG_VERSION"),
            "role": if leadership.is_leading() { "leader" } else { "follower" },
            "leader": leadership.leader(),
            "term": leadership.term_number,
            "renders": progress.renders,
            "synced": progress.waiting_for.is_none(),
            "problems": progress.problems.len(),
            "draining": self.draining.is_cancelled(),
            "config": {
                "digest": snapshot.as_ref().map(|it| it.config.digest()),
                "version": snapshot.as_ref().map(|it| it.version.to_string()),
                "entries": snapshot.as_ref().map(|it| it.config.len()),
                "source": link.source,
                "lag_seconds": link.lag.as_secs_f64(),
            },
            "replicas": self.replicas(leadership.leader(), state.as_ref().map(State::report)),
            "stream": {"followers": link.followers, "encodings": link.encodings},
            "haproxy": state.map(|state| json!({
                "version": state.version,
                "master_pid": state.master_pid,
                "worker_pid": state.worker_pid,
                "reloads": state.reloads.values().sum::<u64>(),
                "old_workers": state.old_workers,
                "restarts": state.restarts,
                "commands": state.commands,
                "repairs": state.repairs,
                "rejected": state.rejected,
                "error": state.error,
            })),
        })
    }
}
