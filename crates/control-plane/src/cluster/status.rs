//! Writes the address to each Ingress's status, in a queue of its own so that routes never wait.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, stream};
use holdfast_certs::api::{Complaint, watch_named, within};
use holdfast_leader::Term;
use kube::{
    Client,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use super::{
    Cache,
    shard::{Duty, Served},
    watch::{Backoff, api},
};
use crate::{
    ObjectName, PublishedAddress, Settings,
    resource::{Address, Ingress, Object, Service},
};

/// The least time between writes: 100 a second.
pub(super) const PACE: Duration = Duration::from_millis(10);
/// A route is live before its address is announced, and the write keeps out of its way.
const HEAD_START: Duration = Duration::from_millis(50);

/// Keeps `out` at the address to publish. It runs on standbys too, so a takeover waits for nothing.
pub(super) async fn follow_address(
    client: Client,
    mut settings: watch::Receiver<Settings>,
    out: watch::Sender<Vec<Address>>,
) {
    loop {
        let published = settings.borrow_and_update().published_address.clone();
        let addresses = match &published {
            PublishedAddress::None => stream::iter([Vec::new()]).boxed(),
            PublishedAddress::Fixed(texts) => {
                stream::iter([texts.iter().map(|it| Address::new(it)).collect()]).boxed()
            }
            PublishedAddress::Service(name) => {
                let api = api::<Service>(&client, Some(&name.namespace));
                let services = watch_named(api, name.name.as_str(), &format!("Service {name}"));
                let addresses = services.map(|service| match service.map(|it| it.object) {
                    Some(Ok(Object::Service(service))) => service.addresses(),
                    _ => Vec::new(),
                });
                addresses.boxed()
            }
        };
        let following = addresses
            .chain(stream::pending())
            .for_each(|mut addresses| {
                addresses.sort();
                addresses.dedup();
                out.send_if_modified(|old| std::mem::replace(old, addresses) != *old);
                async {}
            });
        tokio::select! {
            () = following => {}
            Ok(_) = settings.wait_for(|it| it.published_address != published) => {}
        }
    }
}

pub(super) struct StatusWriter {
    pub(super) client: Client,
    pub(super) term: Term,
    pub(super) cache: Cache,
    pub(super) settings: watch::Receiver<Settings>,
    pub(super) addresses: watch::Receiver<Vec<Address>>,
    /// On a shard, which also answers the sharder through this queue.
    pub(super) served: Option<Served>,
}

impl StatusWriter {
    /// Checks every Ingress, then those that are named on `changes`; none names them all.
    pub(super) async fn run(mut self, mut changes: mpsc::UnboundedReceiver<Option<ObjectName>>) {
        let action = "write the status of Ingresses".to_owned();
        let verbs = match self.served {
            Some(_) => "patch on ingresses and ingresses/status",
            None => "patch on ingresses/status",
        };
        let mut complaint = Complaint::new(action, verbs);
        let (mut backoff, mut next_write) = (Backoff::default(), Instant::now());
        let (mut queue, mut last) = (BTreeSet::new(), None);
        self.addresses.mark_changed();
        loop {
            let was_idle = queue.is_empty();
            tokio::select! {
                biased;
                Ok(()) = self.addresses.changed() => self.enqueue(None, &mut queue),
                Some(name) = changes.recv() => self.enqueue(name, &mut queue),
                () = sleep_until(next_write), if !queue.is_empty() => {
                    // Going round, so that one that always fails holds up no other.
                    let after = last.take().and_then(|last| queue.range(last..).next().cloned());
                    let Some(name) = after.or_else(|| queue.first().cloned()) else { continue };
                    queue.remove(&name);
                    last = queue.range(&name..).next().cloned();
                    let Some(patch) = self.patch(&name) else { continue };
                    if !self.term.is_live() {
                        return;
                    }
                    let api = api::<Ingress>(&self.client, Some(&name.namespace));
                    let is_status = patch.get("status").is_some();
                    let (parameters, patch) = (PatchParams::default(), Patch::Merge(patch));
                    let write = async {
                        match is_status {
                            true => api.patch_status(name.name.as_str(), &parameters, &patch).await,
                            false => api.patch(name.name.as_str(), &parameters, &patch).await,
                        }
                    };
                    match within(Duration::from_secs(10), write).await {
                        // If it is gone or has changed, the watch says so.
                        Err(error) if !matches!(error.code(), Some(404 | 409)) => {
                            complaint.raise(&error);
                            queue.insert(name);
                            backoff.wait().await;
                        }
                        _ => {
                            complaint.clear();
                            backoff = Backoff::default();
                        }
                    }
                    next_write = Instant::now() + PACE;
                }
                else => return,
            }
            if was_idle {
                next_write = Instant::now() + HEAD_START;
            }
        }
    }

    fn enqueue(&self, name: Option<ObjectName>, queue: &mut BTreeSet<ObjectName>) {
        let names = match name {
            Some(name) => vec![name],
            None => self.cache.read().ingresses.keys().cloned().collect(),
        };
        queue.extend(names.into_iter().filter(|name| self.patch(name).is_some()));
    }

    /// The write that an Ingress needs. An empty address is never written: DNS controllers would
    /// delete the records.
    fn patch(&self, name: &ObjectName) -> Option<serde_json::Value> {
        let (objects, addresses) = (self.cache.read(), self.addresses.borrow());
        let ingress = objects.ingresses.get(name)?;
        let is_needed = !addresses.is_empty()
            && *ingress.status.load_balancer.ingress != **addresses
            && objects.is_ours(ingress, &self.settings.borrow());
        if let Some(served) = &self.served {
            let is_published = self.settings.borrow().published_address != PublishedAddress::None;
            let is_announced = (!is_published || !addresses.is_empty()).then_some(!is_needed);
            if let Duty::Answer(labels) = served.duty(ingress, is_announced)? {
                return Some(labels);
            }
        }
        // With the version, a write that was delayed past its term cannot undo a later one.
        is_needed.then(|| {
            json!({
                "metadata": {"resourceVersion": ingress.metadata.resource_version},
                "status": {"loadBalancer": {"ingress": *addresses}},
            })
        })
    }
}
