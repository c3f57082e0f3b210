//! The loop that fills the cache and, while this replica leads, renders from it.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use futures::future::OptionFuture;
use holdfast_common::value::Name;
use holdfast_leader::{Candidacy, Term};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use super::{
    Cache, Cluster, Standby,
    events::EventWriter,
    references::References,
    shard::{Gate, Services, follow_own},
    status::{StatusWriter, follow_address},
    watch::{Message, describe, follow},
};
use crate::{
    ObjectName, Problem, Settings,
    objects::{Input, Objects, Touched, Update},
    publish::Publisher,
    resource::{Address, EndpointSlice, Ingress, IngressClass, Kind, Object, Service},
};

/// The most updates that are rendered as one. Nothing waits for a batch to fill.
const BATCH: usize = 1024;

/// The watches. Dropping it ends them.
struct Watching {
    tasks: JoinSet<()>,
    messages: mpsc::Receiver<Message>,
    unsynced: BTreeSet<String>,
    references: References,
    /// On a shard, in place of watches of every Service and slice.
    services: Option<Services>,
    addresses: watch::Receiver<Vec<Address>>,
    /// Whether the cache has ever been complete.
    has_synced: bool,
}

/// The holder's work. Dropping it ends every write.
struct Leading {
    publisher: Publisher,
    writers: JoinSet<()>,
    /// On a shard.
    gate: Option<Gate>,
    statuses: mpsc::UnboundedSender<Option<ObjectName>>,
    events: mpsc::UnboundedSender<Arc<Problem>>,
}

pub(super) async fn run(mut cluster: Cluster) -> Infallible {
    let cache = cluster.cache.clone();
    *cache.write() = Objects::default();
    let mut leadership = cluster.election.subscribe();
    let mut replicas = cluster.link.replicas();
    let mut settings = cluster.settings.borrow_and_update().clone();
    let (mut watching, mut leading): (Option<Watching>, Option<Leading>) = (None, None);
    let mut candidacy = None;
    let mut batch = Vec::new();
    let mut touched = Touched::new();
    loop {
        let term = leadership.borrow_and_update().live_term().cloned();
        leading.take_if(|it| !it.publisher.term().is_live());
        if cluster.standby == Standby::Cold && term.is_none() {
            if watching.take().is_some() {
                *cache.write() = Objects::default();
            }
        } else if watching.is_none() {
            watching = Some(Watching::start(&cluster, &settings));
            touched.insert(Input::Classes);
        }
        let (mut waiting_for, mut is_behind) = (None, false);
        if let Some(watching) = &mut watching {
            let changed = watching.absorb(&mut batch, &mut cache.write(), &settings, &mut touched);
            waiting_for = watching.waiting_for(&cache.read());
            is_behind = !watching.unsynced.is_empty();
            // A first render from stale objects would undo the last holder's changes, and one without
            // a Secret that is on its way would drop that Secret's routes.
            if let (Some(term), None, None) = (term, &leading, &waiting_for) {
                leading = Some(Leading::start(&cluster, term, &cache, watching));
            }
            if let Some(leading) = &mut leading {
                leading.render(&cache.read(), &settings, &touched, changed);
                leading.open_gate(&cache.read(), &touched, watching);
            }
            watching.has_synced |= waiting_for.is_none();
            waiting_for.take_if(|_| watching.has_synced);
        }
        batch.clear();
        touched.clear();
        let wish = match cluster.standby {
            _ if cluster.draining.is_cancelled() => Candidacy::Abstain,
            Standby::Cold => Candidacy::StandLast,
            Standby::Warm if waiting_for.is_some() => Candidacy::Abstain,
            Standby::Warm if is_behind => Candidacy::StandLast,
            Standby::Warm => Candidacy::Stand,
        };
        if candidacy.replace(wish) != Some(wish) {
            cluster.election.set_candidacy(wish);
        }
        cluster.progress.send_if_modified(|progress| {
            std::mem::replace(&mut progress.waiting_for, waiting_for) != progress.waiting_for
        });

        let is_leading = leading.is_some();
        tokio::select! {
            () = receive(&mut watching, &mut batch) => {}
            () = end_of(&mut leading) => {}
            Ok(()) = leadership.changed() => {}
            Ok(_) = replicas.changed(), if is_leading => {}
            () = cluster.draining.cancelled(), if !cluster.draining.is_cancelled() => {}
            Ok(()) = cluster.settings.changed() => {
                settings = cluster.settings.borrow_and_update().clone();
                touched.insert(Input::Classes);
            }
        }
    }
}

async fn receive(watching: &mut Option<Watching>, batch: &mut Vec<Message>) {
    let Some(watching) = watching else {
        return std::future::pending().await;
    };
    tokio::select! {
        _ = watching.messages.recv_many(batch, BATCH) => {}
        () = pass_panic_on(&mut watching.tasks) => {}
    }
}

async fn end_of(leading: &mut Option<Leading>) {
    let Some(leading) = leading else {
        return std::future::pending().await;
    };
    tokio::select! {
        () = leading.publisher.term().lapsed() => {}
        () = pass_panic_on(&mut leading.writers) => {}
        Some(()) = OptionFuture::from(leading.gate.as_mut().map(Gate::roll_call)) => {}
    }
}

/// Makes a task's panic the loop's own, so that the whole control plane starts afresh.
async fn pass_panic_on(tasks: &mut JoinSet<()>) {
    while let Some(ended) = tasks.join_next().await {
        if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
            std::panic::resume_unwind(panic);
        }
    }
    std::future::pending().await
}

impl Watching {
    fn start(cluster: &Cluster, settings: &Settings) -> Self {
        let (out, messages) = mpsc::channel(BATCH);
        let (address, addresses) = watch::channel(Vec::new());
        let client = &cluster.client;
        let by_namespace = !settings.namespaces.is_empty();
        let mut watching = Self {
            tasks: JoinSet::new(),
            messages,
            unsynced: BTreeSet::new(),
            references: References::new(client.clone(), by_namespace, out.clone()),
            services: (settings.shard.as_ref()).map(|_| Services::new(client.clone(), out.clone())),
            addresses,
            has_synced: false,
        };
        watching.watch::<IngressClass>(cluster, settings, &out);
        watching.watch::<Ingress>(cluster, settings, &out);
        if settings.shard.is_none() {
            watching.watch::<Service>(cluster, settings, &out);
            watching.watch::<EndpointSlice>(cluster, settings, &out);
        }
        (watching.tasks).spawn(follow_address(
            client.clone(),
            cluster.settings.clone(),
            address,
        ));
        watching
    }

    fn watch<K: Kind>(
        &mut self,
        cluster: &Cluster,
        settings: &Settings,
        out: &mpsc::Sender<Message>,
    ) {
        let namespaces: Vec<Option<&Name>> = match &settings.namespaces[..] {
            [_, ..] if K::NAMESPACED => settings.namespaces.iter().map(Some).collect(),
            _ => vec![None],
        };
        for namespace in namespaces {
            if self.unsynced.insert(describe::<K>(namespace)) {
                let (client, namespace, out) =
                    (cluster.client.clone(), namespace.cloned(), out.clone());
                match settings.shard.clone().filter(|_| K::KIND == Ingress::KIND) {
                    Some(shard) => self.tasks.spawn(follow_own(client, namespace, shard, out)),
                    None => self.tasks.spawn(follow::<K>(client, namespace, out)),
                };
            }
        }
    }

    /// Applies a batch to the cache. Gives the Ingresses whose status may need a look.
    fn absorb(
        &mut self,
        batch: &mut Vec<Message>,
        objects: &mut Objects,
        settings: &Settings,
        touched: &mut Touched,
    ) -> Vec<ObjectName> {
        let mut ingresses = Vec::new();
        for message in batch.drain(..) {
            match message {
                Message::Synced(description) => _ = self.unsynced.remove(&description),
                Message::Behind(description) => _ = self.unsynced.insert(description),
                Message::Fetched(service) => Services::fetched(service, objects, touched),
                Message::Update(update) => {
                    if let Update::Put(Object::Ingress(ingress)) = &update {
                        ingresses.push(ingress.metadata.object_name());
                    }
                    objects.apply(update, touched);
                }
            }
        }
        self.references
            .update(objects, settings, touched, &mut self.tasks);
        if let Some(services) = &mut self.services {
            services.count(objects, settings, touched);
            // Waiting for every Ingress lets one list answer for all their Services.
            if self.unsynced.is_empty() {
                let is_fetching =
                    !objects.unfetched_services.is_empty() || self.references.awaited().is_some();
                services.ask(settings, is_fetching, &mut self.tasks);
            }
        }
        objects.is_complete = self.unsynced.is_empty() && self.services.is_none();
        ingresses
    }

    fn waiting_for(&self, objects: &Objects) -> Option<String> {
        let kinds: Vec<&str> = self.unsynced.iter().map(String::as_str).collect();
        let list = (!kinds.is_empty()).then(|| format!("the list of {}", kinds.join(", ")));
        let service = || {
            objects
                .unfetched_services
                .keys()
                .next()
                .map(|it| format!("Service {it}"))
        };
        list.or_else(|| self.references.awaited().map(ToString::to_string))
            .or_else(service)
    }
}

impl Leading {
    fn start(cluster: &Cluster, term: Term, cache: &Cache, watching: &Watching) -> Self {
        let (statuses, changes) = mpsc::unbounded_channel();
        let (events, problems) = mpsc::unbounded_channel();
        let shard = cluster.settings.borrow().shard.clone();
        let gate = shard.map(|it| Gate::new(it, cluster.link.clone(), &cache.read()));
        let status_writer = StatusWriter {
            client: cluster.client.clone(),
            term: term.clone(),
            cache: cache.clone(),
            settings: cluster.settings.clone(),
            addresses: watching.addresses.clone(),
            served: gate.as_ref().map(Gate::served),
        };
        let event_writer = EventWriter {
            client: cluster.client.clone(),
            term: term.clone(),
            identity: cluster.identity.clone(),
            cache: cache.clone(),
            progress: cluster.progress.subscribe(),
        };
        let mut writers = JoinSet::new();
        writers.spawn(status_writer.run(changes));
        writers.spawn(event_writer.run(problems));
        Self {
            publisher: Publisher::new(term, cluster.link.clone(), cluster.progress.clone()),
            writers,
            gate,
            statuses,
            events,
        }
    }

    fn open_gate(&mut self, objects: &Objects, touched: &Touched, watching: &Watching) {
        let (Some(gate), Some(services)) = (&mut self.gate, &watching.services) else {
            return;
        };
        let is_waiting = |name: &ObjectName| {
            watching.references.is_awaited_by(name) || services.is_awaited_by(name, objects)
        };
        for name in gate.advance(objects, touched, is_waiting) {
            _ = self.statuses.send(Some(name));
        }
    }

    fn render(
        &mut self,
        objects: &Objects,
        settings: &Settings,
        touched: &Touched,
        changed: Vec<ObjectName>,
    ) {
        let all = touched.contains(&Input::Classes);
        let is_long = all || !self.publisher.has_begun();
        let mut publish = || self.publisher.publish(objects, settings, touched);
        // A render from scratch must not keep the Lease's renewals from their thread.
        let published = if is_long {
            tokio::task::block_in_place(publish)
        } else {
            publish()
        };
        // A writer that has ended has found the term over, as the loop is about to.
        for problem in published.unwrap_or_default() {
            _ = self.events.send(problem);
        }
        for name in changed.into_iter().map(Some).chain(all.then_some(None)) {
            _ = self.statuses.send(name);
        }
    }
}
