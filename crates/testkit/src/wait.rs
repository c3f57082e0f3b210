//! Waiting for conditions rather than for time to pass.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// How long anything may take before a test gives up. Generous, because test machines are busy.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);

/// Calls `condition` until it returns `Ok`. After [`PATIENCE`], fails with its last error.
pub async fn eventually<T>(
    description: &str,
    condition: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    eventually_within(PATIENCE, description, condition).await
}

/// [`eventually`], with another deadline.
pub async fn eventually_within<T>(
    limit: Duration,
    description: &str,
    mut condition: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut last = anyhow!("the check itself never returned");
    while Instant::now() < deadline {
        match timeout_at(deadline, condition()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        sleep(POLL).await;
    }
    Err(last.context(format!("waited {limit:?} until {description}")))
}

/// Checks `condition` again and again for `period`, to show that something does not happen.
pub async fn throughout(
    period: Duration,
    description: &str,
    mut condition: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let end = Instant::now() + period;
    loop {
        let last_round = Instant::now() >= end;
        condition()
            .await
            .with_context(|| format!("it stopped being true that {description}"))?;
        if last_round {
            return Ok(());
        }
        sleep(POLL * 4).await;
    }
}
