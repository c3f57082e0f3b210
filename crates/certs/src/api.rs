//! Calling the API through outages, and watching one named object with the least RBAC.
//!
//! The election, the control plane and the sharder use this too. `kube`'s own watcher logs every
//! refusal and lets a list hang for ever.

use std::{fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api,
    api::{ListParams, WatchEvent, WatchParams},
    runtime::watcher,
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

/// The time allowed for a call that has no deadline of its own.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Watches are short, because a connection that died silently is only noticed when one should end.
pub const WATCH_SECONDS: u32 = 55;
const RETRY_PERIOD: Duration = Duration::from_millis(500);
const REMINDER_PERIOD: Duration = Duration::from_secs(5 * 60);

/// A call that did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The API refused, or could not be reached.
    #[error(transparent)]
    Failed(#[from] kube::Error),
    /// No answer came in time. A write may still take effect.
    #[error("the API server did not answer in time")]
    TimedOut,
}

impl CallError {
    /// The HTTP status of a refusal.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Failed(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }
}

impl From<watcher::Error> for CallError {
    fn from(error: watcher::Error) -> Self {
        match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => error.into(),
            watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
            other => kube::Error::Service(other.into()).into(),
        }
    }
}

/// Makes a call with a time limit.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, CallError> {
    Ok(timeout(limit, call)
        .await
        .map_err(|_| CallError::TimedOut)??)
}

/// Logs a failure that repeats once, then every five minutes, and says when it is over.
#[derive(Debug)]
pub struct Complaint {
    action: String,
    verbs: &'static str,
    last: Option<(Option<u16>, Instant)>,
}

impl Complaint {
    /// `action` completes "cannot …", and `verbs` are those that RBAC must allow for it.
    pub fn new(action: String, verbs: &'static str) -> Self {
        Self {
            action,
            verbs,
            last: None,
        }
    }

    /// Notes a failure, and logs it if it is news.
    pub fn raise(&mut self, error: &CallError) {
        let code = error.code();
        let action = &self.action;
        if self
            .last
            .is_some_and(|(last, at)| last == code && at.elapsed() < REMINDER_PERIOD)
        {
            tracing::debug!("still cannot {action}: {error}");
            return;
        }
        self.last = Some((code, Instant::now()));
        match error {
            CallError::Failed(kube::Error::Api(status)) if status.code == 403 => tracing::error!(
                "cannot {action}: grant this account {} on it with RBAC ({})",
                self.verbs,
                status.message
            ),
            CallError::Failed(kube::Error::Api(status)) => {
                tracing::warn!("cannot {action}, retrying: {}", status.message);
            }
            _ => tracing::warn!("cannot {action}, retrying: {error}"),
        }
    }

    /// Notes a success.
    pub fn clear(&mut self) {
        if self.last.take().is_some() {
            tracing::info!("can {} again", self.action);
        }
    }
}

/// Follows one object for ever, giving `None` when it does not exist. States may repeat.
///
/// It selects by name, so a Role may restrict `list` and `watch` with `resourceNames`.
/// `description` names the object in the log.
pub fn watch_named<K>(api: Api<K>, name: &str, description: &str) -> BoxStream<'static, Option<K>>
where
    K: Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let watch = NamedWatch {
        api,
        selector: format!("metadata.name={name}"),
        complaint: Complaint::new(format!("watch {description}"), "get, list and watch"),
        next_list: Instant::now(),
        phase: Phase::Unlisted,
    };
    stream::unfold(watch, |mut watch| async move {
        loop {
            match watch.step().await {
                Ok(Step::Saw(object)) => return Some((object, watch)),
                Ok(Step::Nothing) => {}
                Err(error) => watch.complaint.raise(&error),
            }
        }
    })
    .boxed()
}

struct NamedWatch<K> {
    api: Api<K>,
    selector: String,
    complaint: Complaint,
    next_list: Instant,
    phase: Phase<K>,
}

/// Listing one object is as cheap as resuming a watch, so every ending leads back to `Unlisted`.
enum Phase<K> {
    Unlisted,
    Listed {
        resource_version: String,
    },
    Watching {
        events: BoxStream<'static, kube::Result<WatchEvent<K>>>,
        until: Instant,
    },
}

enum Step<K> {
    Saw(Option<K>),
    Nothing,
}

impl<K: Clone + Debug + DeserializeOwned + Send + Sync + 'static> NamedWatch<K> {
    async fn step(&mut self) -> Result<Step<K>, CallError> {
        match std::mem::replace(&mut self.phase, Phase::Unlisted) {
            Phase::Unlisted => {
                sleep_until(self.next_list).await;
                self.next_list = Instant::now() + RETRY_PERIOD;
                let params = ListParams::default().fields(&self.selector);
                let list = within(CALL_TIMEOUT, self.api.list(&params)).await?;
                self.phase = Phase::Listed {
                    resource_version: list.metadata.resource_version.unwrap_or_default(),
                };
                Ok(Step::Saw(list.items.into_iter().next()))
            }
            Phase::Listed { resource_version } => {
                let params = WatchParams::default()
                    .fields(&self.selector)
                    .timeout(WATCH_SECONDS);
                let events = within(CALL_TIMEOUT, self.api.watch(&params, &resource_version));
                self.phase = Phase::Watching {
                    events: events.await?.boxed(),
                    until: Instant::now() + Duration::from_secs(u64::from(WATCH_SECONDS) + 5),
                };
                Ok(Step::Nothing)
            }
            Phase::Watching { mut events, until } => {
                let Ok(Some(event)) = timeout_at(until, events.next()).await else {
                    return Ok(Step::Nothing);
                };
                let step = match event? {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                        Step::Saw(Some(object))
                    }
                    WatchEvent::Deleted(_) => Step::Saw(None),
                    WatchEvent::Bookmark(_) => Step::Nothing,
                    WatchEvent::Error(status) if status.code == 410 => return Ok(Step::Nothing),
                    WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
                };
                // Only an event proves that the watch works: a refusal arrives as its first item.
                self.complaint.clear();
                self.phase = Phase::Watching { events, until };
                Ok(step)
            }
        }
    }
}
