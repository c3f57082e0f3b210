//! The loop that follows snapshots and settings, and outlives any one HAProxy.

use std::time::Duration;

use holdfast_common::{Config, Entry, Snapshot};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Settings, State,
    apply::{ApplyError, Proxy, ProxyEvent},
    bisect,
    dns::Resolver,
    ejection::Ejections,
    folder,
    haproxy::LoadError,
    layout::{Frame, Lowering},
    listeners::Unbound,
    render::{Environment, Skeleton},
    resource::{Resource, Text},
    set_aside::SetAside,
};

const TICK: Duration = Duration::from_secs(1);

pub(crate) struct Reconciler {
    environment: Environment,
    snapshots: watch::Receiver<Option<Snapshot>>,
    settings: watch::Receiver<Settings>,
    state: watch::Sender<State>,
    pub(crate) proxy: Proxy,
    pub(crate) lowering: Lowering,
    resolver: Resolver,
    ejections: Ejections,
    set_aside: SetAside,
    unbound: Unbound,
    /// The keys of the backends that the socket refused, perhaps only for want of memory.
    refused_backends: Vec<String>,
    /// The certificate to serve where the configuration has no default.
    fallback: Text,
    /// The configuration that HAProxy last took.
    last_good: Config,
    /// The settings that it last took.
    good_settings: Option<Settings>,
    skeleton: Option<WantedSkeleton>,
}

/// The skeleton for some settings and a frame, made again only when those change.
struct WantedSkeleton {
    settings: Settings,
    frame: Frame,
    skeleton: Skeleton,
    /// Why HAProxy refused it, and when to try it again.
    refusal: Option<(String, Instant)>,
}

/// How far one try at a layout came, if nothing stops the next.
#[derive(PartialEq)]
enum Try {
    Applied,
    /// HAProxy refused a part, and the next try goes without it or another way.
    Again,
}

/// What came of one attempt to bring HAProxy to a snapshot.
struct Outcome {
    applied: Option<Snapshot>,
    took: Duration,
    error: Option<String>,
}

impl Reconciler {
    pub(crate) fn new(
        environment: Environment,
        proxy: Proxy,
        ejections: Ejections,
        fallback: Text,
        snapshots: watch::Receiver<Option<Snapshot>>,
        settings: watch::Receiver<Settings>,
        state: watch::Sender<State>,
    ) -> Self {
        Self {
            lowering: Lowering::new(fallback.clone(), environment.release),
            environment,
            snapshots,
            settings,
            state,
            proxy,
            ejections,
            resolver: Resolver::new(),
            set_aside: SetAside::default(),
            unbound: Unbound::default(),
            refused_backends: Vec::new(),
            fallback,
            last_good: Config::default(),
            good_settings: None,
            skeleton: None,
        }
    }

    pub(crate) async fn follow(&mut self, stop: &CancellationToken) {
        let mut tick = Instant::now() + TICK;
        let mut audited = Instant::now();
        let mut started = Instant::now();
        self.converge().await;
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => return,
                event = self.proxy.next_event() => match event {
                    ProxyEvent::Audited => audited = Instant::now(),
                    ProxyEvent::Died => {
                        tracing::error!("HAProxy died; starting it again");
                        self.proxy.master = None;
                        self.state.send_modify(|state| state.restarts += 1);
                        self.show(None);
                        // One that dies at once must not take a whole core with it.
                        sleep_until(started + Duration::from_millis(250)).await;
                        started = Instant::now();
                    }
                },
                () = sleep_until(tick) => {
                    let more = self.proxy.master.is_some() && self.proxy.sweep().await;
                    tick = Instant::now() + if more { Duration::from_millis(5) } else { TICK };
                    if let Some(master) = &mut self.proxy.master {
                        master.note_crowding().await;
                    }
                    self.retry_listeners();
                    self.proxy.update_ticket_keys().await;
                    self.review_ejections().await;
                    if audited.elapsed() >= self.settings.borrow().audit_period {
                        audited = Instant::now();
                        self.proxy.start_audit().await;
                        for key in self.refused_backends.drain(..) {
                            self.set_aside.forgive(&key);
                        }
                    }
                }
                Some(()) = self.ejections.changed() => self.review_ejections().await,
                Ok(()) = self.snapshots.changed() => {}
                Ok(()) = self.settings.changed() => {}
                () = self.resolver.changed() => {}
            }
            self.converge().await;
        }
    }

    async fn review_ejections(&mut self) {
        let exhausted = self.ejections.review().await;
        self.lowering.set_exhausted(exhausted);
    }

    fn retry_listeners(&mut self) {
        let (settings, frame) = (self.settings.borrow(), &self.lowering.layout().frame);
        for key in self.unbound.retry(&self.environment, &settings, frame) {
            self.set_aside.forgive(&key);
        }
    }

    /// Brings HAProxy to the newest snapshot, and shows the result.
    async fn converge(&mut self) {
        let Some(snapshot) = self.snapshots.borrow_and_update().clone() else {
            return;
        };
        let settings = self.settings.borrow_and_update().clone();
        let began = Instant::now();
        let outcome = self.apply(&snapshot.config, &settings).await;
        let took = began.elapsed();
        let refusal = self.skeleton.as_ref().and_then(|it| it.refusal.clone());
        let error = (outcome.as_ref().err().map(ToString::to_string)).or(refusal.map(|it| it.0));
        if error.is_some() && error != self.state.borrow().error {
            tracing::error!(error, "cannot bring HAProxy up to date");
        }
        if let Some(master) = &mut self.proxy.master {
            master.bound_old_workers(&settings).await;
        }
        let applied = outcome.ok().map(|()| snapshot);
        self.show(Some(Outcome {
            applied,
            took,
            error,
        }));
    }

    async fn apply(&mut self, wanted: &Config, settings: &Settings) -> Result<(), ApplyError> {
        self.lowering.set_settings(settings);
        loop {
            let mut config = self.set_aside.filter(wanted, &self.last_good);
            let mut blamed = false;
            for (key, error) in self.lowering.update(&config) {
                blamed |= self.set_aside.blame(wanted, key, error.to_string());
            }
            let (frame, holds) = (&self.lowering.layout().frame, |it| self.proxy.has_port(it));
            for (key, reason) in self.unbound.find(&self.environment, settings, frame, holds) {
                blamed |= self.set_aside.blame(wanted, key, reason);
            }
            if blamed {
                continue;
            }
            // A route should not appear before its addresses, but slow DNS must not hold others up.
            let patience = if self.proxy.master.is_some() {
                100
            } else {
                2000
            };
            let names = self.lowering.names().collect();
            let answers = self.resolver.follow(names, Duration::from_millis(patience));
            let answers = answers.await;
            self.lowering.resolve(answers);

            if self.apply_layout(wanted, &mut config, settings).await? == Try::Applied {
                self.last_good = config;
                return Ok(());
            }
        }
    }

    /// Applies the layout with the wanted skeleton or, while HAProxy refuses that, the last good.
    async fn apply_layout(
        &mut self,
        wanted: &Config,
        config: &mut Config,
        settings: &Settings,
    ) -> Result<Try, ApplyError> {
        let frame = &self.lowering.layout().frame;
        let known = self.skeleton.take();
        let known = known.filter(|it| it.settings == *settings && it.frame == *frame);
        let mut next = known.unwrap_or_else(|| WantedSkeleton {
            settings: settings.clone(),
            frame: frame.clone(),
            skeleton: Skeleton::new(&self.environment, settings, frame),
            refusal: None,
        });
        let is_due = |(_, retry): &(String, Instant)| *retry <= Instant::now();
        if next.refusal.as_ref().is_none_or(is_due) {
            let outcome = self
                .try_with(&next.skeleton, wanted, config, settings)
                .await;
            let has_another = (self.proxy.skeleton())
                .map_or(!next.frame.listeners.is_empty(), |it| *it != next.skeleton);
            match outcome {
                Err(ApplyError::Load(error)) if has_another => {
                    let retry = Instant::now() + Duration::from_secs(10);
                    next.refusal = Some((error.to_string(), retry));
                }
                outcome => {
                    if matches!(outcome, Ok(Try::Applied)) {
                        self.good_settings = Some(settings.clone());
                    }
                    next.refusal = None;
                    self.skeleton = Some(next);
                    return outcome;
                }
            }
        }
        self.skeleton = Some(next);
        self.apply_with_good_settings(wanted, config, settings)
            .await
    }

    /// New listeners wait for the settings. A change to one that listens cannot: it may be a guard.
    async fn apply_with_good_settings(
        &mut self,
        wanted: &Config,
        config: &mut Config,
        settings: &Settings,
    ) -> Result<Try, ApplyError> {
        // Certificates are laid out by listener, so the listeners must be those that HAProxy has.
        let loaded = self.proxy.frame();
        for listener in self.lowering.layout().frame.listeners.values() {
            if !loaded.is_some_and(|it| it.listeners.contains_key(&listener.port)) {
                config.remove(&listener.key());
            }
        }
        self.lowering.update(config);
        let settings = self.good_settings.as_ref().unwrap_or(settings).clone();
        let frame = &self.lowering.layout().frame;
        let same = self.proxy.skeleton().filter(|_| loaded == Some(frame));
        let skeleton = same
            .cloned()
            .unwrap_or_else(|| Skeleton::new(&self.environment, &settings, frame));
        self.try_with(&skeleton, wanted, config, &settings).await
    }

    /// Applies the layout, or sets aside the entries that HAProxy refuses it for.
    async fn try_with(
        &mut self,
        skeleton: &Skeleton,
        wanted: &Config,
        config: &Config,
        settings: &Settings,
    ) -> Result<Try, ApplyError> {
        match self.proxy.apply(skeleton, self.lowering.layout()).await {
            Ok(()) => Ok(Try::Applied),
            Err(ApplyError::Refused(refused)) => {
                if !self.blame_owners(wanted, refused) {
                    self.proxy.distrust_socket();
                }
                Ok(Try::Again)
            }
            Err(ApplyError::Load(LoadError::Rejected(complaint))) => {
                let is_named = |resource: &&Resource| {
                    folder::file_of(resource).is_some_and(|file| complaint.contains(&file))
                };
                let named = self.lowering.layout().resources.keys().filter(is_named);
                let named = named.map(|it| (it.clone(), complaint.clone())).collect();
                if self.blame_owners(wanted, named) || self.bisect(wanted, config, settings).await {
                    return Ok(Try::Again);
                }
                Err(LoadError::Rejected(complaint).into())
            }
            Err(error) => Err(error),
        }
    }

    /// False if no entry is to blame that was not before.
    fn blame_owners(&mut self, wanted: &Config, refused: Vec<(Resource, String)>) -> bool {
        let mut blamed = false;
        for (resource, reason) in refused {
            if let Some(key) = self.lowering.owner(&resource)
                && self.set_aside.blame(wanted, key.clone(), reason)
            {
                blamed = true;
                let is_backend = matches!(resource, Resource::Backend(_) | Resource::Server { .. });
                self.refused_backends.extend(is_backend.then_some(key));
            }
        }
        blamed
    }

    /// Blames the entry behind a complaint that names none. False if there is no such entry.
    async fn bisect(&mut self, wanted: &Config, config: &Config, settings: &Settings) -> bool {
        let settings = self.good_settings.as_ref().unwrap_or(settings);
        let environment = self.environment.for_checking();
        let mut lowering = Lowering::new(self.fallback.clone(), environment.release);
        lowering.resolve(self.resolver.answers());
        let check = async |config: &Config| {
            lowering.update(config);
            let skeleton = Skeleton::new(&environment, settings, &lowering.layout().frame);
            self.proxy.check(&skeleton, lowering.layout()).await
        };
        let culprit = bisect::culprit(config, &self.last_good, check).await;
        culprit.is_some_and(|(key, reason)| self.set_aside.blame(wanted, key, reason))
    }

    /// Publishes the processes, and the outcome of an apply if there was one.
    fn show(&self, outcome: Option<Outcome>) {
        let master = self.proxy.master.as_ref();
        self.state.send_if_modified(|state| {
            let before = state.clone();
            state.master_pid = master.and_then(|master| master.pid());
            state.worker_pid = master.and_then(|master| master.worker);
            state.old_workers = master.map_or(0, |master| master.old_workers.len());
            state.ejected.clone_from(&self.ejections.ejected);
            state.ejections = self.ejections.count;
            if let Some(Outcome {
                applied,
                took,
                error,
            }) = outcome
            {
                if applied.is_some() && applied != state.applied {
                    state.apply_times.observe(took);
                    state.applied = applied;
                }
                state.rejected = self.set_aside.rejections();
                state.error = error;
            }
            *state != before
        });
    }
}
