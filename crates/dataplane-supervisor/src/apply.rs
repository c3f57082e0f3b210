//! Carries plans out. This is the only code that changes HAProxy's configuration.

use std::{
    io::{self, PipeWriter},
    os::fd::RawFd,
    path::Path,
    sync::Arc,
    time::Duration,
};

use futures::future::OptionFuture;
use holdfast_common::value::Name;
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use crate::{
    ReloadReason, State, audit,
    command::{self, Command},
    drift::{Audit, Verdict},
    folder::{self, ADMIN_SOCKET, Files, Folder, TICKET_KEYS},
    haproxy::{self, Binary, Handover, LoadError, Master, Socket},
    layout::{Frame, Layout},
    plan::{Plan, Running, Script, plan},
    render::{self, Skeleton, passthrough},
    resource::Resource,
    tickets::Tickets,
};

/// From this many commands on, a reload is quicker than the socket.
const BULK: usize = 10_000;
/// The most servers deleted in one go, so that a change never waits long behind them.
const SWEEP: usize = 16;
/// Deletions wait until changes have paused for this long, or until they are [`OVERDUE`].
const LULL: Duration = Duration::from_millis(200);
const OVERDUE: Duration = Duration::from_secs(10);

/// HAProxy, and what it is known to hold.
pub(crate) struct Proxy {
    binary: Binary,
    folder: Arc<Folder>,
    inherited: Vec<RawFd>,
    pub(crate) handover: Handover,
    output: PipeWriter,
    ejections: mpsc::UnboundedSender<Name>,
    tickets: Tickets,
    socket: Socket,
    state: watch::Sender<State>,
    pub(crate) master: Option<Master>,
    running: Running,
    /// What the installed files hold.
    loaded: Option<(Skeleton, Layout)>,
    /// Their size when HAProxy took them.
    loaded_size: Option<u64>,
    /// Whether `running` must be read from HAProxy before it is trusted.
    in_doubt: bool,
    audit: Option<Audit>,
    /// When a change last went over the socket.
    changed: Instant,
    /// Whether the next change must not go over the socket.
    must_reload: bool,
    /// False after a start has failed, as another program may have taken a port in between.
    holds_ports: bool,
    /// Which frontend accepts TLS: whether the one that reads the SNI does, or none while both do.
    reads_sni: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApplyError {
    /// Resources that the socket will not take, each with its reason. The rest may be tried again.
    #[error("HAProxy refused {0:?}")]
    Refused(Vec<(Resource, String)>),
    #[error(transparent)]
    Load(#[from] LoadError),
}

/// What happens without being asked for.
pub(crate) enum ProxyEvent {
    Died,
    /// If the audit found drift, the next `apply` repairs that.
    Audited,
}

/// The commands of a script that failed, with their replies. Empty if the socket itself failed.
type Failures = Vec<(Command, String)>;

impl Proxy {
    pub(crate) fn new(
        binary: Binary,
        folder: Arc<Folder>,
        inherited: Vec<RawFd>,
        output: PipeWriter,
        ejections: mpsc::UnboundedSender<Name>,
        tickets: Tickets,
        state: watch::Sender<State>,
    ) -> Self {
        Self {
            socket: Socket::new(&folder, ADMIN_SOCKET),
            binary,
            folder,
            inherited,
            handover: Handover::default(),
            output,
            ejections,
            tickets,
            state,
            master: None,
            running: Running::default(),
            loaded: None,
            loaded_size: None,
            in_doubt: false,
            audit: None,
            changed: Instant::now(),
            must_reload: false,
            holds_ports: false,
            reads_sni: None,
        }
    }

    /// Makes HAProxy run this skeleton and layout, starting it if need be.
    pub(crate) async fn apply(
        &mut self,
        skeleton: &Skeleton,
        desired: &Layout,
    ) -> Result<(), ApplyError> {
        if self.master.is_none() {
            self.start(skeleton, desired).await?;
        }
        if self.skeleton() != Some(skeleton) {
            self.reload(ReloadReason::Skeleton, skeleton, desired)
                .await?;
        } else if std::mem::take(&mut self.must_reload) {
            self.reload(ReloadReason::Repair, skeleton, desired).await?;
        } else {
            self.update(skeleton, desired).await?;
        }
        self.choose_tls_frontend(desired).await;
        Ok(())
    }

    pub(crate) async fn update_ticket_keys(&mut self) {
        if self.master.is_some() {
            self.tickets.update(&self.socket).await;
        }
    }

    fn files(&self, skeleton: &Skeleton, layout: &Layout) -> Files {
        let mut files = render::files(skeleton, layout);
        files.insert(TICKET_KEYS.to_owned(), self.tickets.file());
        files
    }

    /// Brings HAProxy to a layout over the socket, as far as that goes.
    async fn update(&mut self, skeleton: &Skeleton, desired: &Layout) -> Result<(), ApplyError> {
        let mut failures = Failures::new();
        for _ in 0..2 {
            let audited = std::mem::take(&mut self.in_doubt);
            let expected = audited.then(|| plan(&self.running, desired, self.binary.release));
            if audited && self.observe(desired).await.is_err() {
                break;
            }
            let script = match plan(&self.running, desired, self.binary.release) {
                Plan::Unchanged => Script::default(),
                Plan::Runtime(script) if !self.is_bulk(&script, desired).await => script,
                Plan::Runtime(_) => {
                    return self.reload(ReloadReason::Bulk, skeleton, desired).await;
                }
                Plan::Reload(reason) => return self.reload(reason, skeleton, desired).await,
            };
            // A change that merely arrived with the audit is no repair.
            let is_repair =
                expected.is_some_and(|it| !matches!(it, Plan::Runtime(it) if it == script));
            if is_repair && script.len() > 0 {
                tracing::warn!(commands = script.len(), "repairing HAProxy's live state");
                self.state.send_modify(|state| state.repairs += 1);
            }
            match self.execute(&script).await {
                Ok(()) => {
                    if script.len() > 0 {
                        self.changed = Instant::now();
                    }
                    if let Some(audit) = &mut self.audit {
                        audit.note_change(&self.running.layout, desired);
                    }
                    self.running.advance(desired, Instant::now());
                    return Ok(());
                }
                Err(failed) => (self.in_doubt, failures) = (true, failed),
            }
        }
        self.in_doubt = true;
        let refused: Vec<(Resource, String)> = (failures.into_iter())
            .filter_map(|(command, reply)| Some((command.subject?, reply)))
            .filter(|(resource, _)| !matches!(resource, Resource::Program(_)))
            .collect();
        if refused.is_empty() {
            return self.reload(ReloadReason::Repair, skeleton, desired).await;
        }
        Err(ApplyError::Refused(refused))
    }

    /// Once the SNI is read it stays so until the next load, which may not have the other frontend.
    async fn choose_tls_frontend(&mut self, desired: &Layout) {
        let wanted = desired.passes_through || self.reads_sni == Some(true);
        if self.reads_sni != Some(wanted) {
            let commands = passthrough::switch(wanted);
            if self.socket.run(&commands).await.is_ok() {
                self.reads_sni = Some(wanted);
            }
        }
    }

    /// Starts comparing HAProxy's live state with what it should be, unless that is under way.
    pub(crate) async fn start_audit(&mut self) {
        if self.audit.is_none() {
            match Audit::start(&self.socket, &self.folder, &self.running).await {
                Ok(audit) => self.audit = Some(audit),
                Err(_) => self.conclude(&Verdict {
                    has_drifted: true,
                    files_size: None,
                }),
            }
        }
    }

    /// Waits for the end of HAProxy or of an audit.
    pub(crate) async fn next_event(&mut self) -> ProxyEvent {
        let exited = OptionFuture::from(self.master.as_ref().map(Master::exited));
        let verdict = tokio::select! {
            biased;
            Some(()) = exited => return ProxyEvent::Died,
            Some(verdict) = OptionFuture::from(self.audit.as_mut().map(Audit::verdict)) => verdict,
            else => std::future::pending().await,
        };
        self.audit = None;
        self.conclude(&verdict);
        ProxyEvent::Audited
    }

    fn conclude(&mut self, verdict: &Verdict) {
        self.in_doubt |= verdict.has_drifted;
        if verdict.files_size != self.loaded_size {
            self.mend_files();
        }
    }

    /// Has the next `apply` load the files, as the socket will not do.
    pub(crate) fn distrust_socket(&mut self) {
        self.must_reload = true;
    }

    /// Whether HAProxy could read these as its files. What it runs is not touched.
    pub(crate) async fn check(
        &self,
        skeleton: &Skeleton,
        layout: &Layout,
    ) -> Result<(), LoadError> {
        let files = self.files(skeleton, layout);
        let check = async |home: &Path| haproxy::check(&self.binary, home).await;
        let checked = self.folder.with_copy(&files, check).await;
        checked.map_err(LoadError::Files)?
    }

    /// Writes the installed files again if they were damaged: a restart may find no room to.
    fn mend_files(&self) {
        if let Some((skeleton, layout)) = self.loaded.as_ref().filter(|_| !self.has_whole_files()) {
            let installed = self.folder.install(&self.files(skeleton, layout));
            match installed.and_then(|()| self.folder.settle(true)) {
                Ok(()) => tracing::warn!("HAProxy's files were damaged, and are written again"),
                Err(error) => tracing::warn!(%error, "cannot mend HAProxy's damaged files"),
            }
        }
    }

    fn has_whole_files(&self) -> bool {
        self.folder.installed_size() == self.loaded_size
    }

    async fn observe(&mut self, desired: &Layout) -> io::Result<()> {
        self.audit.iter_mut().for_each(Audit::supersede);
        self.running = audit::observe(&self.socket, &self.running, desired).await?;
        Ok(())
    }

    async fn is_bulk(&self, script: &Script, desired: &Layout) -> bool {
        match &self.master {
            Some(master) if script.len() > BULK.max(desired.resources.len() / 2) => {
                master.is_unused().await
            }
            _ => false,
        }
    }

    async fn execute(&mut self, script: &Script) -> Result<(), Failures> {
        for stage in [&script.prepare, &script.switch] {
            self.state.send_if_modified(|state| {
                state.commands += stage.len() as u64;
                false
            });
            let replies = self.socket.run(stage).await.map_err(|error| {
                tracing::warn!(%error, "HAProxy's socket failed");
                Failures::new()
            })?;
            let failures: Failures = (stage.iter().zip(replies))
                .filter(|(command, reply)| !command.succeeded(reply))
                .map(|(command, reply)| (command.clone(), one_line(&reply)))
                .collect();
            if let Some((command, reply)) = failures.first() {
                tracing::warn!(?command, reply, count = failures.len(), "a command failed");
                self.discard_certificates(&failures).await;
                return Err(failures);
            }
        }
        Ok(())
    }

    /// A certificate that failed half-way would pass for a whole one.
    async fn discard_certificates(&self, failures: &Failures) {
        let mut commands = Vec::new();
        for resource in failures.iter().filter_map(|it| it.0.subject.as_ref()) {
            if folder::file_of(resource).is_some() {
                commands.extend(command::delete(resource));
            }
        }
        _ = self.socket.run(&commands).await;
    }

    async fn start(&mut self, skeleton: &Skeleton, desired: &Layout) -> Result<(), ApplyError> {
        let installed = self.folder.install(&self.files(skeleton, desired));
        let loaded = match (installed, &self.loaded) {
            (Ok(()), _) => (skeleton.clone(), desired.clone()),
            // HAProxy can take half a configuration for a whole one.
            (Err(error), Some(loaded)) if self.has_whole_files() => {
                tracing::warn!(%error, "cannot write HAProxy's files; starting on the last ones");
                loaded.clone()
            }
            (Err(error), _) => return Err(LoadError::Files(error).into()),
        };
        let started = Master::start(
            &self.binary,
            &self.folder,
            self.inherited.clone(),
            // If the start fails they are closed, so that the ports can be tried like new ones.
            &std::mem::take(&mut self.handover),
            &self.output,
            self.ejections.clone(),
        )
        .await;
        let master = self.settle(started, loaded)?;
        tracing::info!(
            pid = master.pid(),
            version = self.binary.version,
            "started HAProxy"
        );
        self.master = Some(master);
        self.keep_ports().await;
        Ok(())
    }

    /// Takes copies of the sockets of the ports that HAProxy has just loaded, and closes the others.
    async fn keep_ports(&mut self) {
        let mut kept = Ok(Handover::default());
        if self.frame().is_some_and(|it| !it.listeners.is_empty()) {
            let admin = self.folder.socket(ADMIN_SOCKET);
            kept = Handover::take(&admin, |port| self.has_port(port)).await;
        }
        self.handover = kept.unwrap_or_else(|error| {
            tracing::warn!(%error, "listeners' ports will refuse connections if HAProxy dies");
            Handover::default()
        });
    }

    async fn reload(
        &mut self,
        reason: ReloadReason,
        skeleton: &Skeleton,
        desired: &Layout,
    ) -> Result<(), ApplyError> {
        let files = self.files(skeleton, desired);
        self.folder.install(&files).map_err(LoadError::Files)?;
        let pauses_handshakes = self.pauses_handshakes();
        let reloaded = match &mut self.master {
            Some(master) => master.reload(pauses_handshakes).await,
            None => Err(io::Error::from(io::ErrorKind::NotConnected).into()),
        };
        if matches!(reloaded, Err(LoadError::Unreachable(_))) {
            self.in_doubt = true;
        }
        self.settle(reloaded, (skeleton.clone(), desired.clone()))?;
        self.keep_ports().await;
        tracing::info!(reason = reason.as_str(), "reloaded HAProxy");
        (self.state).send_modify(|state| *state.reloads.entry(reason).or_default() += 1);
        Ok(())
    }

    /// Records how loading the installed files went.
    fn settle<T>(
        &mut self,
        outcome: Result<T, LoadError>,
        (skeleton, layout): (Skeleton, Layout),
    ) -> Result<T, ApplyError> {
        if let Err(error) = self.folder.settle(outcome.is_ok()) {
            tracing::warn!(%error, "cannot tidy HAProxy's files");
        }
        self.holds_ports = outcome.is_ok() || self.master.is_some();
        let value = outcome?;
        self.must_reload = false;
        self.tickets.note_load();
        self.audit.iter_mut().for_each(Audit::supersede);
        self.running = Running {
            layout: layout.clone(),
            ..Running::default()
        };
        self.reads_sni = layout.passes_through.then_some(true);
        self.loaded = Some((skeleton, layout));
        self.loaded_size = self.folder.installed_size();
        self.in_doubt = false;
        Ok(value)
    }

    /// Whether HAProxy listens on this further port.
    pub(crate) fn has_port(&self, port: u16) -> bool {
        self.holds_ports && (self.frame()).is_some_and(|it| it.listeners.contains_key(&port))
    }

    /// What the snapshot added to the skeleton that HAProxy last accepted.
    pub(crate) fn frame(&self) -> Option<&Frame> {
        self.loaded.as_ref().map(|(_, layout)| &layout.frame)
    }

    /// The skeleton that HAProxy last accepted.
    pub(crate) fn skeleton(&self) -> Option<&Skeleton> {
        self.loaded.as_ref().map(|(skeleton, _)| skeleton)
    }

    /// Whether the worker has the rule that holds off QUIC handshakes.
    pub(crate) fn pauses_handshakes(&self) -> bool {
        self.skeleton().is_some_and(Skeleton::pauses_handshakes)
    }

    /// Deletes some retired resources that nothing uses any more. True if more are due.
    pub(crate) async fn sweep(&mut self) -> bool {
        // An older HAProxy may crash if a server goes while it lists them.
        if self.audit.is_some() {
            return false;
        }
        let now = Instant::now();
        let due_by = match now - self.changed < LULL {
            true => now.checked_sub(OVERDUE).unwrap_or(now),
            false => now,
        };
        let deletable = |resource: &&Resource| {
            self.binary.release.adds_backends() || !matches!(resource, Resource::Backend(_))
        };
        let (mut due, mut effort) = (Vec::new(), 0);
        for resource in self.running.retired.due(due_by).filter(deletable) {
            due.push(resource.clone());
            effort += match resource {
                // HAProxy walks its list of backends, which takes 6 ms at 50,000.
                Resource::Backend(_) => SWEEP,
                Resource::Server { .. } | Resource::Program(_) => 1,
                _ => SWEEP / 4,
            };
            if effort >= SWEEP {
                break;
            }
        }
        let mut commands: Vec<Command> = due.iter().filter_map(command::disable).collect();
        let first_deletion = commands.len();
        commands.extend(due.iter().filter_map(command::delete));
        let Ok(replies) = self.socket.run(&commands).await else {
            // Some may be gone, and would be missed if they were wanted again.
            self.in_doubt = true;
            return false;
        };
        let deletions = commands.iter().zip(replies).skip(first_deletion);
        for (resource, (command, reply)) in due.iter().zip(deletions) {
            match command.succeeded(&reply) {
                true => self.running.retired.remove(resource),
                false => self.running.retired.insert(resource.clone(), now),
            }
        }
        effort >= SWEEP
    }
}

fn one_line(reply: &str) -> String {
    let words: Vec<&str> = reply
        .trim_start_matches("[3]:")
        .split_whitespace()
        .collect();
    words.join(" ").chars().take(400).collect()
}
