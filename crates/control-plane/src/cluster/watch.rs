//! Lists and watches one kind of object.

use std::{collections::HashSet, time::Duration};

use futures::StreamExt;
use holdfast_certs::api::{CallError, Complaint, WATCH_SECONDS};
use holdfast_common::value::Name;
use kube::{
    Client,
    runtime::watcher::{self, Event, watcher},
};
use tokio::sync::mpsc;

use super::{
    backoff::Backoff,
    wire::{VersionIndex, api_at},
};
use crate::{
    GatewaySettings, ObjectName,
    objects::Update,
    resource::{Kind, ObjectId, gateway::OwnService},
};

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
        match event.map_err(CallError::from) {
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
