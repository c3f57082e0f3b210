//! A watch that outlasts any failure of the API.

use std::{fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use holdfast_certs::api::{CallError, Complaint, WATCH_SECONDS};
use kube::{
    Api, Resource,
    runtime::watcher::{Config, Event, watcher},
};
use serde::de::DeserializeOwned;

const RETRY_PERIOD: Duration = Duration::from_secs(1);

/// Never ends. `description` names the resource in the log.
pub(crate) fn events<K>(api: Api<K>, description: &str) -> BoxStream<'static, Event<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let complaint = Complaint::new(format!("watch {description}"), "list and watch");
    let source = watcher(api, Config::default().timeout(WATCH_SECONDS)).boxed();
    let events = stream::unfold((source, complaint), |(mut source, mut complaint)| async {
        loop {
            let error: CallError = match source.next().await? {
                Ok(event) => {
                    // A list is announced before it is tried.
                    if !matches!(event, Event::Init) {
                        complaint.clear();
                    }
                    return Some((event, (source, complaint)));
                }
                Err(error) => error.into(),
            };
            if error.code() != Some(410) {
                complaint.raise(&error);
            }
            tokio::time::sleep(RETRY_PERIOD).await;
        }
    });
    events.boxed()
}
