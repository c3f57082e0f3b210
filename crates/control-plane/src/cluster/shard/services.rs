//! Keeps count of which Services a shard's Ingresses name, and has those followed.

use std::collections::{BTreeMap, HashMap};

use holdfast_common::value::Name;
use kube::Client;
use tokio::{sync::mpsc, task::JoinSet};

use super::selection::{self, Demand};
use crate::{
    ObjectName, Settings,
    cluster::watch::Message,
    objects::{Input, Objects, Touched},
    resource::{EndpointSlice, Service},
    translate::services,
};

/// A Service is answered once for itself and once for its slices.
const ANSWERS: u8 = 2;

pub(in crate::cluster) struct Services {
    client: Client,
    out: mpsc::Sender<Message>,
    /// What each Ingress names; under none, what the settings do.
    named: HashMap<Option<ObjectName>, Box<[ObjectName]>>,
    counts: HashMap<ObjectName, u32>,
    /// Named, and not yet asked for.
    unasked: Vec<ObjectName>,
    /// Those whose count may have come to 0.
    suspects: Vec<ObjectName>,
    followers: HashMap<Option<Name>, [mpsc::UnboundedSender<Demand>; ANSWERS as usize]>,
}

impl Services {
    pub(in crate::cluster) fn new(client: Client, out: mpsc::Sender<Message>) -> Self {
        Self {
            client,
            out,
            named: HashMap::new(),
            counts: HashMap::new(),
            unasked: Vec::new(),
            suspects: Vec::new(),
            followers: HashMap::new(),
        }
    }

    /// Whether an Ingress names a Service that has not arrived yet.
    pub(in crate::cluster) fn is_awaited_by(
        &self,
        ingress: &ObjectName,
        objects: &Objects,
    ) -> bool {
        let mut named = self.named.get(&Some(ingress.clone())).into_iter().flatten();
        named.any(|service| objects.unfetched_services.contains_key(service))
    }

    /// Notes one answer for a Service.
    pub(in crate::cluster) fn fetched(
        service: ObjectName,
        objects: &mut Objects,
        touched: &mut Touched,
    ) {
        let Some(answers) = objects.unfetched_services.get_mut(&service) else {
            return;
        };
        *answers += 1;
        if *answers == ANSWERS {
            objects.unfetched_services.remove(&service);
            touched.insert(Input::Service(service));
        }
    }

    /// Follows the Ingresses that were touched.
    pub(in crate::cluster) fn count(
        &mut self,
        objects: &mut Objects,
        settings: &Settings,
        touched: &Touched,
    ) {
        let mut names = Vec::new();
        for input in touched {
            match input {
                Input::Ingress(name) => names.push(Some(name.clone())),
                Input::Classes => {
                    names.extend(objects.ingresses.keys().cloned().map(Some).chain([None]))
                }
                Input::Data(it) if settings.tcp_services.as_ref() == Some(&it.name) => {
                    names.push(None)
                }
                _ => {}
            }
        }
        for name in names {
            let new = match &name {
                None => services(None, objects, settings),
                Some(name) => (objects.ingresses.get(name))
                    .filter(|it| objects.is_ours(it, settings))
                    .map_or(Vec::new(), |it| services(Some(it), objects, settings)),
            };
            for service in &new {
                if !self.counts.contains_key(service) {
                    objects.unfetched_services.insert(service.clone(), 0);
                    self.unasked.push(service.clone());
                }
                *self.counts.entry(service.clone()).or_default() += 1;
            }
            for old in self.named.remove(&name).unwrap_or_default() {
                self.counts
                    .entry(old.clone())
                    .and_modify(|count| *count -= 1);
                self.suspects.push(old);
            }
            if !new.is_empty() {
                self.named.insert(name, new.into());
            }
        }
    }

    /// Asks for what is newly named. Nothing is forgotten while anything is being fetched, since an
    /// Ingress that waits is still served as it was, from the Services that it named before.
    pub(in crate::cluster) fn ask(
        &mut self,
        settings: &Settings,
        is_fetching: bool,
        tasks: &mut JoinSet<()>,
    ) {
        let place = |service: &ObjectName| {
            (!settings.namespaces.is_empty()).then(|| service.namespace.clone())
        };
        let mut demands = BTreeMap::<Option<Name>, Demand>::new();
        for service in std::mem::take(&mut self.unasked) {
            demands
                .entry(place(&service))
                .or_default()
                .wanted
                .push(service);
        }
        while !is_fetching && let Some(service) = self.suspects.pop() {
            if self.counts.get(&service) == Some(&0) {
                self.counts.remove(&service);
                demands
                    .entry(place(&service))
                    .or_default()
                    .forgotten
                    .push(service);
            }
        }
        for (namespace, demand) in demands {
            let followers = self.followers.entry(namespace.clone()).or_insert_with(|| {
                let ((services, first), (slices, second)) =
                    (mpsc::unbounded_channel(), mpsc::unbounded_channel());
                let (client, out) = (self.client.clone(), self.out.clone());
                tasks.spawn(selection::serve::<Service>(
                    client.clone(),
                    namespace.clone(),
                    first,
                    out.clone(),
                ));
                tasks.spawn(selection::serve::<EndpointSlice>(
                    client, namespace, second, out,
                ));
                [services, slices]
            });
            // If a task has died, its set reports that.
            followers.iter().for_each(|it| _ = it.send(demand.clone()));
        }
    }
}
