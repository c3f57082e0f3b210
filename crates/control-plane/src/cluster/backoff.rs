//! How long to wait after a call has failed.

use std::time::Duration;

use holdfast_certs::api::CallError;

/// Waits that grow from 100 ms to 2 s. They stay short: a stale cache means stale endpoints.
#[derive(Default)]
pub(super) struct Backoff(u32);

impl Backoff {
    /// A watch that resumes never says when it has caught up, so after more than one broken
    /// connection only a list will do. Lost rights are not worth waiting for.
    pub(super) fn needs_list(&self, error: &CallError) -> bool {
        let is_outage = self.0 > 0 && matches!(error.code(), None | Some(429 | 500..));
        is_outage || error.code() == Some(410)
    }

    pub(super) fn next(&mut self) -> Duration {
        let millis = (100 << self.0.min(5)).min(2000);
        self.0 += 1;
        Duration::from_millis(rand::random_range(millis / 2..=millis))
    }

    pub(super) async fn wait(&mut self) {
        tokio::time::sleep(self.next()).await;
    }
}
