//! The last few changes of what this replica serves.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use holdfast_common::{Config, Snapshot, Version};
use tokio::sync::watch;

const MOST_CHANGES: usize = 20;
const MOST_ENTRIES: usize = 4;
/// Snapshots that come closer together make one change, so that a burst costs little.
const PAUSE: Duration = Duration::from_secs(1);

/// The newest first.
pub(crate) type Changes = VecDeque<Change>;

#[derive(Clone)]
pub(crate) struct Change {
    pub(super) time: SystemTime,
    pub(super) version: Version,
    /// What happened to each, and its key. Never its content, which may be a private key.
    pub(super) entries: Vec<(&'static str, String)>,
    pub(super) further_entries: usize,
}

/// Notes each change of the snapshot that `read` finds in `source`. It never ends.
pub(crate) async fn record<T>(
    mut source: watch::Receiver<T>,
    read: fn(&T) -> Option<Snapshot>,
    changes: watch::Sender<Changes>,
) {
    let mut before = Config::default();
    loop {
        let snapshot = read(&source.borrow_and_update());
        if let Some(snapshot) = snapshot.filter(|it| it.config != before) {
            let change = Change::between(&before, &snapshot);
            changes.send_modify(|changes| {
                changes.push_front(change);
                changes.truncate(MOST_CHANGES);
            });
            before = snapshot.config;
            tokio::time::sleep(PAUSE).await;
        }
        if source.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

impl Change {
    fn between(before: &Config, after: &Snapshot) -> Self {
        let mut differences = after.config.changes_since(before);
        let entries = differences.by_ref().take(MOST_ENTRIES).map(|it| {
            let verb = match (it.old, it.new) {
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            };
            (verb, it.key.to_owned())
        });
        Self {
            time: SystemTime::now(),
            version: after.version,
            entries: entries.collect(),
            further_entries: differences.count(),
        }
    }
}
