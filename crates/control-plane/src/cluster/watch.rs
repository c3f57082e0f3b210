//! Lists and watches one kind of object.

use std::{borrow::Cow, collections::HashSet, fmt, marker::PhantomData, time::Duration};

use futures::StreamExt;
use holdfast_certs::api::{CallError, Complaint};
use holdfast_common::value::Name;
use kube::{
    Api, Client, Resource,
    api::ObjectMeta,
    core::DynamicResourceScope,
    runtime::watcher::{self, Event, watcher},
};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use crate::{
    GatewaySettings, ObjectName,
    objects::Update,
    resource::{Kind, Object, ObjectId, gateway::OwnService},
};

/// A watch is renewed this often, so that a connection that died in silence is soon replaced.
pub(super) const WATCH_SECONDS: u32 = 55;

/// How often a kind that is not installed is asked for again.
const ABSENCE_POLL: Duration = Duration::from_secs(3);

pub(super) enum Message {
    Update(Update),
    /// The watch with this description has delivered all that there is.
    Synced(String),
    /// The watch with this description has missed changes, and is listing again.
    Behind(String),
    /// On a shard: this Service, or its slices, have been delivered if they exist.
    Fetched(ObjectName),
}

/// An object for `kube`, read into our own small type. One that cannot be read fails no list.
pub(super) struct Wire<K> {
    meta: ObjectMeta,
    pub(super) object: Result<Object, String>,
    kind: PhantomData<K>,
}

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

/// Which of a kind's [`VERSIONS`](Kind::VERSIONS) is asked for.
#[derive(Clone, Copy, Default)]
pub(super) struct VersionIndex(pub(super) usize);

/// The refusals that mean that a kind has no objects.
#[derive(Clone, Copy)]
pub(super) enum Absence {
    /// None: it is built in.
    Never,
    /// Its CRD is not installed.
    NotInstalled,
    /// That, or there is no right to it and never was.
    NotInstalledOrForbidden,
}

impl Absence {
    pub(super) fn of_classes(settings: &GatewaySettings) -> Self {
        match settings.is_required {
            true => Self::NotInstalled,
            false => Self::NotInstalledOrForbidden,
        }
    }

    pub(super) fn explains(self, error: &CallError) -> bool {
        matches!(
            (self, error.code()),
            (Self::NotInstalled, Some(404)) | (Self::NotInstalledOrForbidden, Some(403 | 404))
        )
    }
}

pub(super) fn api<K: Kind>(client: &Client, namespace: Option<&Name>) -> Api<Wire<K>> {
    api_at(client, namespace, VersionIndex::default())
}

pub(super) fn api_at<K: Kind>(
    client: &Client,
    namespace: Option<&Name>,
    version: VersionIndex,
) -> Api<Wire<K>> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace.as_str(), &version),
        None => Api::all_with(client.clone(), &version),
    }
}

/// Names a watch in logs and in what readiness waits for.
pub(super) fn describe<K: Kind>(namespace: Option<&Name>) -> String {
    let group = if K::GROUP.is_empty() { "" } else { "." };
    let place = namespace.map(|it| format!(" in namespace {it}"));
    let own = if K::KIND == OwnService::KIND {
        "own "
    } else {
        ""
    };
    format!(
        "{own}{}{group}{}{}",
        K::PLURAL,
        K::GROUP,
        place.unwrap_or_default()
    )
}

/// Sends every change to the objects that match `labels`, until the receiver is gone. It outlasts
/// any failure of the API.
pub(super) async fn follow<K: Kind>(
    client: Client,
    namespace: Option<Name>,
    labels: Option<String>,
    mut absence: Absence,
    out: mpsc::Sender<Message>,
) {
    let description = describe::<K>(namespace.as_ref());
    let mut complaint = Complaint::new(format!("watch {description}"), "list and watch");
    let mut config = watcher::Config::default().timeout(WATCH_SECONDS);
    config.label_selector = labels;
    let start = |version: usize| {
        let api = api_at::<K>(&client, namespace.as_ref(), VersionIndex(version));
        watcher(api, config.clone()).boxed()
    };
    let (mut version, mut is_absent) = (0, false);
    let mut events = start(version);
    let mut backoff = Backoff::default();
    // A list after a gap does not mention what vanished in it, so the names are kept here.
    let (mut known, mut unlisted) = (HashSet::<ObjectId>::new(), HashSet::new());
    while let Some(event) = events.next().await {
        let mut messages = Vec::new();
        match event.map_err(call_error) {
            Err(error) if absence.explains(&error) => {
                version = (version + 1) % K::VERSIONS.len();
                events = start(version);
                if version > 0 {
                    continue;
                } else if std::mem::replace(&mut is_absent, true) {
                    tokio::time::sleep(ABSENCE_POLL).await;
                    continue;
                }
                tracing::info!("going without {description} until they can be listed: {error}");
                let gone = known.drain().chain(unlisted.drain());
                messages.extend(gone.map(|id| Message::Update(Update::Remove(id))));
                messages.push(Message::Synced(description.clone()));
            }
            Err(error) => {
                // An expired watch is routine, and is followed by a new list.
                if error.code() != Some(410) {
                    complaint.raise(&error);
                }
                if backoff.needs_list(&error) {
                    _ = out.send(Message::Behind(description.clone())).await;
                    (events, is_absent) = (start(version), false);
                }
                backoff.wait().await;
                continue;
            }
            Ok(Event::Init) => {
                unlisted.extend(known.drain());
                continue;
            }
            Ok(Event::InitApply(wire) | Event::Apply(wire)) => {
                if let Some(object) = wire.readable() {
                    unlisted.remove(&object.id());
                    known.insert(object.id());
                    messages.push(Message::Update(Update::Put(object)));
                }
            }
            Ok(Event::Delete(wire)) => {
                let id = wire.readable().and_then(|it| known.take(&it.id()));
                messages.extend(id.map(|id| Message::Update(Update::Remove(id))));
            }
            Ok(Event::InitDone) => {
                is_absent = false;
                // Rights that are lost later must take no route down.
                if let Absence::NotInstalledOrForbidden = absence {
                    absence = Absence::NotInstalled;
                }
                let gone = std::mem::take(&mut unlisted).into_iter();
                messages.extend(gone.map(|id| Message::Update(Update::Remove(id))));
                messages.push(Message::Synced(description.clone()));
            }
        }
        complaint.clear();
        backoff = Backoff::default();
        for message in messages {
            if out.send(message).await.is_err() {
                return;
            }
        }
    }
}

pub(super) fn call_error(error: watcher::Error) -> CallError {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
        other => kube::Error::Service(other.into()).into(),
    }
}

impl<K: Kind> Wire<K> {
    pub(super) fn readable(self) -> Option<Object> {
        let (namespace, name) = (self.meta.namespace, self.meta.name);
        let skip =
            |error| tracing::warn!(kind = K::KIND, namespace, name, error, "skipping an object");
        self.object.map_err(skip).ok()
    }
}

impl<'de, K: Kind> Deserialize<'de> for Wire<K> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: ObjectMeta,
        }
        let raw = Box::<RawValue>::deserialize(input)?;
        let raw = raw.get();
        let (meta, object) = match serde_json::from_str::<K>(raw) {
            Ok(object) => {
                let version = object.meta().resource_version.as_deref();
                let meta = ObjectMeta {
                    resource_version: version.map(str::to_owned),
                    ..ObjectMeta::default()
                };
                (meta, Ok(object.into_object()))
            }
            Err(error) => {
                let envelope: Envelope =
                    serde_json::from_str(raw).map_err(serde::de::Error::custom)?;
                (envelope.metadata, Err(error.to_string()))
            }
        };
        let kind = PhantomData;
        Ok(Self { meta, object, kind })
    }
}

impl<K: Kind> Resource for Wire<K> {
    type DynamicType = VersionIndex;
    type Scope = DynamicResourceScope;

    fn kind(_: &VersionIndex) -> Cow<'_, str> {
        K::KIND.into()
    }

    fn group(_: &VersionIndex) -> Cow<'_, str> {
        K::GROUP.into()
    }

    fn version(version: &VersionIndex) -> Cow<'_, str> {
        K::VERSIONS[version.0].into()
    }

    fn plural(_: &VersionIndex) -> Cow<'_, str> {
        K::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

impl<K> Clone for Wire<K> {
    fn clone(&self) -> Self {
        Self {
            meta: self.meta.clone(),
            object: self.object.clone(),
            kind: PhantomData,
        }
    }
}

impl<K> fmt::Debug for Wire<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}
