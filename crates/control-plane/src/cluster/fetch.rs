//! Fetches the Secrets or ConfigMaps that are referred to, and no others.
//!
//! One watch of metadata says when any changes. It starts from the present, with no list, so those
//! that nothing refers to cost no memory however many and large they are.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use holdfast_certs::api::{CallError, Complaint, WATCH_SECONDS, within};
use holdfast_common::value::Name;
use kube::{
    Api, Client,
    api::{GetParams, ListParams, WatchEvent, WatchParams},
};
use tokio::{sync::mpsc, time::timeout};

use super::{
    backoff::Backoff,
    watch::{Message, describe},
    wire::{Wire, api},
};
use crate::{
    ObjectName,
    objects::Update,
    resource::{Data, DataKind, Kind, Object, Reference},
};

const CALL: Duration = Duration::from_secs(10);
const MOST_FAILURES: u32 = 10;
const AT_ONCE: usize = 16;

pub(super) enum Demand {
    Want(ObjectName),
    Forget(ObjectName),
}

enum Signal {
    /// With the version that the watch has reached.
    Changed(ObjectName, String),
    /// Changes may have been missed. The watch goes on from this version, if it works at all.
    Gap(Option<String>),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Idle,
    Queued,
    Fetching,
    /// It changed while it was being fetched.
    Outdated,
}

#[derive(Default)]
struct Wanted {
    stages: HashMap<ObjectName, Stage>,
    queue: VecDeque<ObjectName>,
    /// Those that have never been delivered, with how often the API has answered 500 for each.
    undelivered: HashMap<ObjectName, u32>,
}

impl Wanted {
    /// What to deliver. A first render waits for every object, so one that the API keeps failing
    /// on, as when it cannot decrypt it, must count as unreadable in the end.
    fn settle(&mut self, name: &ObjectName, fetched: Result<Data, CallError>) -> Option<Data> {
        let data = match fetched {
            Ok(data) => data,
            Err(error) => {
                let failures = self.undelivered.get_mut(name)?;
                *failures += u32::from(error.code() == Some(500));
                let fault = || Data::Unreadable("the API server fails to read it".to_owned());
                (*failures >= MOST_FAILURES).then(fault)?
            }
        };
        self.undelivered.remove(name);
        Some(data)
    }

    fn refresh(&mut self, name: &ObjectName) {
        match self.stages.get_mut(name) {
            Some(stage @ Stage::Idle) => {
                *stage = Stage::Queued;
                self.queue.push_back(name.clone());
            }
            Some(stage @ Stage::Fetching) => *stage = Stage::Outdated,
            _ => {}
        }
    }
}

/// Serves demands until their sender is gone.
pub(super) async fn serve<K: Kind>(
    client: Client,
    kind: DataKind,
    namespace: Option<Name>,
    mut demands: mpsc::UnboundedReceiver<Demand>,
    out: mpsc::Sender<Message>,
) {
    let (signal, mut signals) = mpsc::channel(256);
    let description = describe::<K>(namespace.as_ref());
    let watching = notice_changes(api::<K>(&client, namespace.as_ref()), description, signal);
    let serving = async {
        let mut wanted = Wanted::default();
        let mut calls: FuturesUnordered<BoxFuture<'_, Fetched>> = FuturesUnordered::new();
        // Fetching before the watch has its starting point would only have to be done again.
        let mut seen = match signals.recv().await {
            Some(Signal::Gap(version)) => version,
            _ => None,
        };
        loop {
            tokio::select! {
                demand = demands.recv() => match demand {
                    Some(Demand::Want(name)) => {
                        wanted.stages.entry(name.clone()).or_insert(Stage::Idle);
                        wanted.undelivered.insert(name.clone(), 0);
                        wanted.refresh(&name);
                    }
                    Some(Demand::Forget(name)) => {
                        wanted.stages.remove(&name);
                        wanted.undelivered.remove(&name);
                    }
                    None => return,
                },
                Some(signal) = signals.recv() => match signal {
                    Signal::Changed(name, version) => {
                        seen = Some(version);
                        wanted.refresh(&name);
                    }
                    Signal::Gap(version) => {
                        seen = version;
                        let all: Vec<ObjectName> = wanted.stages.keys().cloned().collect();
                        all.iter().for_each(|name| wanted.refresh(name));
                    }
                },
                Some((name, data)) = calls.next() => {
                    let Some(stage) = wanted.stages.get_mut(&name) else { continue };
                    if std::mem::replace(stage, Stage::Idle) != Stage::Fetching || data.is_err() {
                        wanted.refresh(&name);
                    }
                    if let Some(data) = wanted.settle(&name, data) {
                        let object = Object::Data(Reference { kind, name }, data);
                        _ = out.send(Message::Update(Update::Put(object))).await;
                    }
                }
            }
            while calls.len() < AT_ONCE
                && let Some(name) = wanted.queue.pop_front()
            {
                if let Some(stage @ Stage::Queued) = wanted.stages.get_mut(&name) {
                    *stage = Stage::Fetching;
                    calls.push(Box::pin(fetch_or_pause::<K>(&client, name, seen.clone())));
                }
            }
        }
    };
    tokio::select! {
        () = watching => {}
        () = serving => {}
    }
}

type Fetched = (ObjectName, Result<Data, CallError>);

async fn fetch_or_pause<K: Kind>(
    client: &Client,
    name: ObjectName,
    seen: Option<String>,
) -> Fetched {
    // The API server's cache spares etcd a read, and the watch reports whatever comes after `seen`.
    // Only a find is believed: the cache may not have an object yet that was made with its Ingress.
    if let Some(version) = seen {
        let (api, parameters) = (
            api::<K>(client, Some(&name.namespace)),
            GetParams::at(&version),
        );
        let cached = within(CALL, api.get_with(name.name.as_str(), &parameters)).await;
        if let Ok(Ok(Object::Data(_, data))) = cached.map(|wire| wire.object) {
            return (name, Ok(data));
        }
    }
    let data = try_fetch::<K>(client, &name, CALL).await;
    if data.is_err() {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    (name, data)
}

/// None if the API is away, which says nothing about the object.
pub(super) async fn fetch<K: Kind>(
    client: &Client,
    name: &ObjectName,
    limit: Duration,
) -> Option<Data> {
    try_fetch::<K>(client, name, limit).await.ok()
}

async fn try_fetch<K: Kind>(
    client: &Client,
    name: &ObjectName,
    limit: Duration,
) -> Result<Data, CallError> {
    let api = api::<K>(client, Some(&name.namespace));
    match within(limit, api.get(name.name.as_str())).await {
        Ok(Wire {
            object: Ok(Object::Data(_, data)),
            ..
        }) => Ok(data),
        Ok(_) => Ok(Data::Unreadable("it cannot be decoded".to_owned())),
        Err(error) => match error.code() {
            Some(404) => Ok(Data::Missing),
            Some(403) => Ok(Data::Unreadable(format!(
                "Holdfast may not read it; grant its ServiceAccount get, list and watch on {}",
                K::PLURAL
            ))),
            _ => Err(error),
        },
    }
}

async fn notice_changes<K: Kind>(
    api: Api<Wire<K>>,
    description: String,
    out: mpsc::Sender<Signal>,
) {
    let mut complaint = Complaint::new(format!("watch {description}"), "get, list and watch");
    let (mut backoff, mut version) = (Backoff::default(), None);
    loop {
        let Err(error) = watch_once(&api, &mut version, &out).await else {
            complaint.clear();
            backoff = Backoff::default();
            continue;
        };
        match error.code() {
            Some(410) => version = None,
            // What may be fetched but not watched is fetched again now and then.
            Some(403) => {
                complaint.raise(&error);
                _ = out.send(Signal::Gap(None)).await;
                tokio::time::sleep(CALL).await;
            }
            _ => complaint.raise(&error),
        }
        backoff.wait().await;
    }
}

async fn watch_once<K: Kind>(
    api: &Api<Wire<K>>,
    version: &mut Option<String>,
    out: &mpsc::Sender<Signal>,
) -> Result<(), CallError> {
    let version = match version {
        Some(version) => version,
        None => {
            let list = within(CALL, api.list_metadata(&ListParams::default().limit(1))).await?;
            let listed = list.metadata.resource_version;
            _ = out.send(Signal::Gap(listed.clone())).await;
            version.insert(listed.unwrap_or_default())
        }
    };
    let parameters = WatchParams::default().timeout(WATCH_SECONDS);
    let start = version.clone();
    let mut events = within(CALL, api.watch_metadata(&parameters, &start))
        .await?
        .boxed();
    let silence = Duration::from_secs(WATCH_SECONDS.into()) + CALL;
    while let Ok(Some(event)) = timeout(silence, events.next()).await {
        let meta = match event? {
            WatchEvent::Added(it) | WatchEvent::Modified(it) | WatchEvent::Deleted(it) => {
                it.metadata
            }
            WatchEvent::Bookmark(bookmark) => {
                *version = bookmark.metadata.resource_version;
                continue;
            }
            WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
        };
        *version = meta.resource_version.unwrap_or_default();
        let (namespace, name) = (
            meta.namespace.unwrap_or_default(),
            meta.name.unwrap_or_default(),
        );
        if let Ok(name) = format!("{namespace}/{name}").parse() {
            _ = out.send(Signal::Changed(name, version.clone())).await;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(code: u16) -> Result<Data, CallError> {
        Err(kube::Error::Api(Box::new(
            kube::core::Status::failure("", "").with_code(code),
        ))
        .into())
    }

    #[test]
    fn only_an_object_that_never_came_is_given_up_on() {
        let name: ObjectName = "a/b".parse().unwrap();
        let mut wanted = Wanted::default();
        wanted.undelivered.insert(name.clone(), 0);
        let mut delivered = |code: u16| {
            (0..30)
                .filter_map(|_| wanted.settle(&name, failure(code)))
                .count()
        };
        assert_eq!([delivered(503), delivered(500), delivered(500)], [0, 1, 0]);
    }
}
