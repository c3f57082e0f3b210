//! Paces the holder's writes, and retries those that fail.

use std::{collections::BTreeSet, time::Duration};

use holdfast_certs::api::{CallError, Complaint};
use tokio::time::{Instant, sleep_until};

use super::watch::Backoff;

/// The least time between writes: 100 a second.
pub(super) const PACE: Duration = Duration::from_millis(10);
/// A route is live before its status says so, and the write keeps out of its way.
const HEAD_START: Duration = Duration::from_millis(50);

/// The objects that may need a write. Each is in it once, however often it changes.
pub(super) struct Queue<K> {
    keys: BTreeSet<K>,
    last: Option<K>,
    next_write: Instant,
    backoff: Backoff,
    complaint: Complaint,
}

impl<K: Ord + Clone> Queue<K> {
    pub(super) fn new(complaint: Complaint) -> Self {
        Self {
            keys: BTreeSet::new(),
            last: None,
            next_write: Instant::now(),
            backoff: Backoff::default(),
            complaint,
        }
    }

    pub(super) fn push(&mut self, key: K) {
        if self.keys.is_empty() {
            self.next_write = self.next_write.max(Instant::now() + HEAD_START);
        }
        self.keys.insert(key);
    }

    /// Waits for the next turn. It goes round, so one that always fails holds up no other.
    pub(super) async fn next(&mut self) -> K {
        let after = |last: &K| self.keys.range(last..).find(|key| *key != last);
        let Some(key) = self
            .last
            .as_ref()
            .and_then(after)
            .or(self.keys.first())
            .cloned()
        else {
            return std::future::pending().await;
        };
        if self.next_write > Instant::now() {
            sleep_until(self.next_write).await;
        }
        self.keys.remove(&key);
        self.last.insert(key).clone()
    }

    pub(super) fn written(&mut self, key: K, result: Result<(), &CallError>) {
        let mut pause = PACE;
        match result {
            // If it is gone or has changed, the watch says so.
            Err(error) if !matches!(error.code(), Some(404 | 409)) => {
                self.complaint.raise(error);
                self.keys.insert(key);
                pause += self.backoff.next();
            }
            _ => {
                self.complaint.clear();
                self.backoff = Backoff::default();
            }
        }
        self.next_write = Instant::now() + pause;
    }
}
