//! The master process and its workers.

use std::{
    collections::BTreeMap,
    io::{self, PipeWriter},
    os::fd::{BorrowedFd, RawFd},
    path::Path,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use futures::future::OptionFuture;
use holdfast_common::value::Name;
use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    sys::{
        prctl,
        signal::{Signal, kill},
        socket::{setsockopt, sockopt},
    },
    unistd::Pid,
};
use tokio::{
    net::UnixListener,
    process::Command,
    sync::mpsc::UnboundedSender,
    time::{Instant, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Binary, Handover, Socket, handshakes, output};
use crate::{
    Settings,
    folder::{ADMIN_SOCKET, Folder, HANDOVER_SOCKET, MAIN, MASTER_SOCKET},
};

/// How long HAProxy may take to load its files.
const LOAD_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(5);

/// A running HAProxy. Dropping it ends the master, and with it the workers.
pub(crate) struct Master {
    pid: u32,
    exited: CancellationToken,
    /// Owns the child process.
    output: AbortOnDropHandle<String>,
    socket: Socket,
    admin: Socket,
    is_crowded: bool,
    pub(crate) worker: Option<u32>,
    /// Workers that a reload replaced, and since when.
    pub(crate) old_workers: BTreeMap<u32, Instant>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    /// After a reload, the old worker serves on.
    #[error("HAProxy refused its configuration: {0}")]
    Rejected(String),
    #[error("cannot write HAProxy's files in the state folder: {0}")]
    Files(io::Error),
    #[error("HAProxy did not answer: {0}")]
    Unreachable(#[from] io::Error),
}

impl Master {
    /// Starts HAProxy on the installed files, and waits until its worker answers.
    pub(crate) async fn start(
        binary: &Binary,
        folder: &Arc<Folder>,
        inherited: Vec<RawFd>,
        handover: &Handover,
        stdout: &PipeWriter,
        ejections: UnboundedSender<Name>,
    ) -> Result<Self, LoadError> {
        for socket in [ADMIN_SOCKET, MASTER_SOCKET, HANDOVER_SOCKET] {
            // The workers of a dead master may still be listening there.
            _ = std::fs::remove_file(folder.home().join(socket));
        }
        let mut command = Command::new(&binary.path);
        command
            .args(["-W", "-db", "-f", MAIN])
            .args(["-S", &format!("unix@{MASTER_SOCKET},mode,600")])
            .current_dir(folder.home())
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(Stdio::piped())
            // A terminal's Ctrl-C must reach this process alone, which then drains HAProxy.
            .process_group(0)
            .kill_on_drop(true);
        let mut giving = None;
        if !handover.is_empty() {
            giving = Some(handover.give(UnixListener::bind(folder.socket(HANDOVER_SOCKET))?));
            command.args(["-x", HANDOVER_SOCKET]);
        }
        prepare_child(&mut command, inherited);
        let child = command.spawn()?;
        let exited = CancellationToken::new();
        let mut master = Self {
            pid: child.id().ok_or(io::Error::from(io::ErrorKind::NotFound))?,
            output: AbortOnDropHandle::new(tokio::spawn(output::forward(
                child,
                exited.clone(),
                ejections,
            ))),
            exited,
            socket: Socket::new(folder, MASTER_SOCKET),
            admin: Socket::new(folder, ADMIN_SOCKET),
            is_crowded: false,
            worker: None,
            old_workers: BTreeMap::new(),
        };
        tokio::select! {
            started = master.await_worker() => started?,
            Some(Err(error)) = OptionFuture::from(giving) => return Err(error.into()),
        }
        Ok(master)
    }

    /// Starts a worker on the installed files. The old one finishes its connections.
    pub(crate) async fn reload(&mut self, pauses_handshakes: bool) -> Result<(), LoadError> {
        // The master ignores a reload while it is still settling from the last.
        let settled = async {
            while self.workers().await.is_err() {
                sleep(POLL).await;
            }
        };
        timeout(Duration::from_secs(10), settled)
            .await
            .map_err(io::Error::from)?;
        let reload = async {
            let reply = timeout(LOAD_TIMEOUT, self.socket.ask("reload")).await;
            let reply = reply.map_err(io::Error::from)??;
            match reply.starts_with("Success=1") {
                true => Ok(()),
                false => Err(rejected(&reply)),
            }
        };
        match pauses_handshakes {
            true => handshakes::paused_for(&self.admin, reload).await?,
            false => reload.await?,
        }
        self.await_worker().await
    }

    /// Waits until the admin socket is answered by a new worker alone.
    async fn await_worker(&mut self) -> Result<(), LoadError> {
        let deadline = Instant::now() + LOAD_TIMEOUT;
        loop {
            if self.exited.is_cancelled() {
                let alerts = timeout(Duration::from_secs(2), &mut self.output).await;
                return Err(LoadError::Rejected(
                    alerts.ok().and_then(Result::ok).unwrap_or_default(),
                ));
            }
            let info = timeout(Duration::from_secs(1), self.admin.ask("show info")).await;
            let pid = info.ok().and_then(|info| number(&info.ok()?, "Pid"));
            if let Some(pid) = pid.filter(|pid| Some(*pid) != self.worker) {
                if let Some(old) = self.worker.replace(pid) {
                    self.old_workers.insert(old, Instant::now());
                }
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(io::Error::from(io::ErrorKind::TimedOut).into());
            }
            sleep(POLL).await;
        }
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        (!self.exited.is_cancelled()).then_some(self.pid)
    }

    pub(crate) async fn exited(&self) {
        self.exited.cancelled().await;
    }

    /// Has all workers stop listening, and end once their connections have.
    pub(crate) async fn soft_stop(&self, pauses_handshakes: bool) {
        if pauses_handshakes {
            handshakes::pause(&self.admin).await;
        }
        self.signal(Signal::SIGUSR1);
    }

    pub(crate) fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid() {
            send(pid, signal);
        }
    }

    /// The process ids of the current worker and the old ones.
    async fn workers(&self) -> io::Result<Vec<u32>> {
        let table = timeout(Duration::from_secs(2), self.socket.ask("show proc")).await??;
        let workers = table.lines().filter_map(|line| {
            let mut fields = line.split_whitespace();
            let pid = fields.next()?.parse().ok()?;
            (fields.next()? == "worker").then_some(pid)
        });
        Ok(workers.collect())
    }

    /// Forgets old workers that have exited, and ends those beyond the bounds on number and age.
    pub(crate) async fn bound_old_workers(&mut self, settings: &Settings) {
        if self.old_workers.is_empty() {
            return;
        }
        let Ok(alive) = self.workers().await else {
            return;
        };
        self.old_workers.retain(|pid, _| alive.contains(pid));
        let mut by_age: Vec<(Instant, u32)> =
            self.old_workers.iter().map(|(p, t)| (*t, *p)).collect();
        by_age.sort_unstable();
        let surplus = by_age.len().saturating_sub(settings.max_old_workers);
        for (index, (since, pid)) in by_age.into_iter().enumerate() {
            if index < surplus || since.elapsed() >= settings.old_worker_timeout {
                tracing::warn!(pid, "ending an old HAProxy worker with its connections");
                send(pid, Signal::SIGTERM);
                self.old_workers.remove(&pid);
            }
        }
    }

    /// Whether any worker has a request, a tunnel or a TCP stream open. Idle connections are none.
    ///
    /// Nor is a stream to the backend `hop`, which lasts as long as its connection, idle or not.
    pub(crate) async fn has_open_requests(&self, hop: &str) -> io::Result<bool> {
        for pid in self.workers().await? {
            let streams = self.socket.ask(&format!("@!{pid} show sess")).await?;
            let hop = format!(" be={hop} ");
            let is_traffic = |line: &str| {
                line.contains(" fe=") && !line.contains(" fe=GLOBAL ") && !line.contains(&hop)
            };
            if streams.lines().any(is_traffic) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Says so in the log when the worker comes near its limit of connections.
    pub(crate) async fn note_crowding(&mut self) {
        let Some((open, limit)) = self.admin.info().await.and_then(|it| connections(&it)) else {
            return;
        };
        // It warns again only after a clear fall.
        let tenths = if self.is_crowded { 7 } else { 9 };
        let is_crowded = u64::from(open) * 10 >= u64::from(limit) * tenths;
        if !std::mem::replace(&mut self.is_crowded, is_crowded) && is_crowded {
            tracing::warn!(
                open,
                limit,
                "connections are near their limit; see --max-connections"
            );
        }
    }

    /// Whether the current worker is known to have no client connection.
    pub(crate) async fn is_unused(&self) -> bool {
        let info = self.admin.ask("show info").await;
        info.is_ok_and(|info| number(&info, "CurrConns") == Some(0))
    }
}

/// Has HAProxy read the files in a working folder, without serving them.
pub(crate) async fn check(binary: &Binary, home: &Path) -> Result<(), LoadError> {
    let mut command = Command::new(&binary.path);
    command.args(["-c", "-f", MAIN]).current_dir(home);
    let checked = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let checked = timeout(LOAD_TIMEOUT, checked).await;
    let checked = checked.map_err(io::Error::from)??;
    match checked.status.success() {
        true => Ok(()),
        false => Err(rejected(&String::from_utf8_lossy(&checked.stderr))),
    }
}

fn rejected(output: &str) -> LoadError {
    let mut alerts = output::Alerts::default();
    output.lines().for_each(|line| alerts.read(line));
    LoadError::Rejected(alerts.text())
}

/// A field of `show info`.
pub(crate) fn number(info: &str, name: &str) -> Option<u32> {
    let mut lines = info.lines();
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")?.parse().ok())
}

/// The open connections and their limit, from `show info`.
pub(crate) fn connections(info: &str) -> Option<(u32, u32)> {
    number(info, "CurrConns").zip(number(info, "Maxconn"))
}

fn send(pid: u32, signal: Signal) {
    // The only failure is a process that has just exited.
    _ = kill(Pid::from_raw(pid.cast_signed()), signal);
}

/// Passes the ports on, and has the kernel end HAProxy if the thread that started it dies.
#[expect(unsafe_code, reason = "both can only be done between fork and exec")]
fn prepare_child(command: &mut Command, inherited: Vec<RawFd>) {
    let prepare = move || {
        for fd in &inherited {
            // SAFETY: the caller's ports are open for as long as it may start HAProxy.
            let fd = unsafe { BorrowedFd::borrow_raw(*fd) };
            fcntl(fd, FcntlArg::F_SETFD(FdFlag::empty()))?;
            // Off since the bind, to keep others away. Listening beside closed connections needs it.
            setsockopt(&fd, sockopt::ReuseAddr, &true)?;
        }
        Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
    };
    // SAFETY: the closure makes only system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) };
}
