//! The loop that follows snapshots and settings, and outlives any one HAProxy.

use std::time::Duration;

use holdfast_common::{Config, Entry, Snapshot, model::Listener};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Settings, State,
    apply::{ApplyError, Proxy},
    dns::Resolver,
    haproxy::Port,
    layout::{Frame, Lowering},
    render::{Environment, Skeleton},
    set_aside::SetAside,
};

const TICK: Duration = Duration::from_secs(1);

pub(crate) struct Work {
    environment: Environment,
    snapshots: watch::Receiver<Option<Snapshot>>,
    settings: watch::Receiver<Settings>,
    state: watch::Sender<State>,
    pub(crate) proxy: Proxy,
    pub(crate) lowering: Lowering,
    resolver: Resolver,
    set_aside: SetAside,
    /// The configuration that HAProxy last took.
    last_good: Config,
    skeleton: Option<Wanted>,
}

/// The skeleton for some settings and a frame, made again only when those change.
struct Wanted {
    settings: Settings,
    frame: Frame,
    skeleton: Skeleton,
    /// Why HAProxy refused it, and when to try it again.
    refusal: Option<(String, Instant)>,
}

/// What came of one attempt to bring HAProxy to a snapshot.
struct Outcome {
    applied: Option<Snapshot>,
    took: Duration,
    error: Option<String>,
}

impl Work {
    pub(crate) fn new(
        environment: Environment,
        proxy: Proxy,
        lowering: Lowering,
        snapshots: watch::Receiver<Option<Snapshot>>,
        settings: watch::Receiver<Settings>,
        state: watch::Sender<State>,
    ) -> Self {
        Self {
            environment,
            snapshots,
            settings,
            state,
            proxy,
            lowering,
            resolver: Resolver::new(),
            set_aside: SetAside::default(),
            last_good: Config::default(),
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
                () = exited(&self.proxy) => {
                    tracing::error!("HAProxy died; starting it again");
                    self.proxy.master = None;
                    self.state.send_modify(|state| state.restarts += 1);
                    self.show(None);
                    // One that dies at once must not take a whole core with it.
                    sleep_until(started + Duration::from_millis(250)).await;
                    started = Instant::now();
                }
                () = sleep_until(tick) => {
                    let more = self.proxy.master.is_some() && self.proxy.sweep().await;
                    tick = Instant::now() + if more { Duration::from_millis(5) } else { TICK };
                    if audited.elapsed() >= self.settings.borrow().audit_period {
                        audited = Instant::now();
                        self.proxy.doubt();
                        self.set_aside.retry_ports();
                        self.proxy.mend_files();
                    }
                }
                Ok(()) = self.snapshots.changed() => {}
                Ok(()) = self.settings.changed() => {}
                () = self.resolver.changed() => {}
            }
            self.converge().await;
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
        loop {
            let mut config = self.set_aside.filter(wanted, &self.last_good);
            let mut blamed = false;
            for (key, error) in self.lowering.update(&config) {
                blamed |= self.set_aside.blame(wanted, key, error.to_string());
            }
            // One port that cannot be bound would fail the whole load.
            for listener in self.lowering.layout().frame.listeners.values() {
                if !self.proxy.has_port(listener.port)
                    && let Err(error) = Port::try_beside(&self.environment.hosts, listener.port)
                {
                    let reason = format!("cannot listen on port {}: {error}", listener.port);
                    blamed |= self.set_aside.blame(wanted, listener.key(), reason);
                }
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

            let refused = match self.apply_layout(&mut config, settings).await {
                Ok(()) => {
                    self.last_good = config;
                    return Ok(());
                }
                Err(ApplyError::Refused(refused)) => refused,
                Err(error) => return Err(error),
            };
            for (resource, reason) in &refused {
                if let Some(key) = self.lowering.owner(resource) {
                    blamed |= self.set_aside.blame(wanted, key, reason.clone());
                }
            }
            if !blamed {
                return Err(ApplyError::Refused(refused));
            }
        }
    }

    /// Applies the layout with the wanted skeleton or, while HAProxy refuses that, the last good.
    async fn apply_layout(
        &mut self,
        config: &mut Config,
        settings: &Settings,
    ) -> Result<(), ApplyError> {
        let layout = self.lowering.layout();
        self.skeleton
            .take_if(|it| it.settings != *settings || it.frame != layout.frame);
        let wanted = self.skeleton.get_or_insert_with(|| Wanted {
            settings: settings.clone(),
            frame: layout.frame.clone(),
            skeleton: Skeleton::new(&self.environment, settings, &layout.frame),
            refusal: None,
        });
        let is_due = |(_, retry): &(String, Instant)| *retry <= Instant::now();
        if wanted.refusal.as_ref().is_none_or(is_due) {
            let outcome = self.proxy.apply(&wanted.skeleton, layout).await;
            let has_another = (self.proxy.skeleton())
                .map_or(!wanted.frame.listeners.is_empty(), |it| {
                    *it != wanted.skeleton
                });
            match outcome {
                Err(ApplyError::Load(error)) if has_another => {
                    let retry = Instant::now() + Duration::from_secs(10);
                    wanted.refusal = Some((error.to_string(), retry));
                }
                outcome => {
                    wanted.refusal = None;
                    return outcome;
                }
            }
        }
        // Certificates are laid out by listener, so the listeners must be those that HAProxy has.
        for listener in wanted.frame.listeners.values() {
            config.remove(&listener.key());
        }
        for listener in self.last_good.entries::<Listener>("") {
            config.insert(&listener);
        }
        self.lowering.update(config);
        let layout = self.lowering.layout();
        let first = || Skeleton::new(&self.environment, settings, &layout.frame);
        let last_good = self.proxy.skeleton().cloned().unwrap_or_else(first);
        self.proxy.apply(&last_good, layout).await
    }

    /// Publishes the processes, and the outcome of an apply if there was one.
    fn show(&self, outcome: Option<Outcome>) {
        let master = self.proxy.master.as_ref();
        self.state.send_if_modified(|state| {
            let before = state.clone();
            state.master_pid = master.and_then(|master| master.pid());
            state.worker_pid = master.and_then(|master| master.worker);
            state.old_workers = master.map_or(0, |master| master.old_workers.len());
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

async fn exited(proxy: &Proxy) {
    match &proxy.master {
        Some(master) => master.exited().await,
        None => std::future::pending().await,
    }
}
