//! Child processes that log to a file and end with the value that owns them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
pub use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::eventually;

/// A running program. Dropping it kills the program and its descendants.
#[derive(Debug)]
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, appending both of its outputs to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self {
            child,
            log: log.to_owned(),
        })
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its exit status, once it has ended.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Signals the program, but not its descendants.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once it has been reaped, its id may be another process's.
        ensure!(
            self.exit_status()?.is_none(),
            "the process has already ended"
        );
        send_signal(self.id(), signal)
    }

    /// Waits for it to end by itself.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        eventually("the process ends", async || {
            self.exit_status()?.context("it still runs")
        })
        .await
    }

    /// Kills it and its descendants at once, as the end of a container would.
    pub fn kill(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // Stopped first, so that it cannot replace a child between the listing and the kill.
            let _ = send_signal(self.id(), Signal::SIGSTOP);
            for id in descendants(self.id()) {
                let _ = send_signal(id, Signal::SIGKILL);
            }
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last `count` lines that it has printed.
    pub fn log_tail(&self, count: usize) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Signals one process by its id.
pub fn send_signal(id: u32, signal: Signal) -> Result<()> {
    ensure!(id > 1, "{id} is not the id of a child");
    nix::sys::signal::kill(Pid::from_raw(id.try_into()?), signal)
        .with_context(|| format!("cannot send {signal} to process {id}"))
}

/// The processes whose parent is `id`, zombies included.
pub fn children(id: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&candidate| state_and_parent(candidate).is_some_and(|(_, parent)| parent == id))
        .collect()
}

/// The children of `id`, their children, and so on.
pub fn descendants(id: u32) -> Vec<u32> {
    children(id)
        .into_iter()
        .flat_map(|child| std::iter::once(child).chain(descendants(child)))
        .collect()
}

/// Whether the process exists and is not a zombie.
pub fn is_running(id: u32) -> bool {
    state_and_parent(id).is_some_and(|(state, _)| state != 'Z')
}

/// Whether the process has an IPv4 TCP socket on this local port.
pub(crate) fn has_port(id: u32, port: u16) -> bool {
    let table = fs::read_to_string(format!("/proc/{id}/net/tcp")).unwrap_or_default();
    let sockets = table.lines().filter_map(|row| {
        let mut fields = row.split_whitespace();
        let (local, inode) = (fields.nth(1)?, fields.nth(7)?);
        (local.ends_with(&format!(":{port:04X}"))).then(|| format!("socket:[{inode}]").into())
    });
    let sockets: Vec<PathBuf> = sockets.collect();
    let descriptors = fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten();
    descriptors
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
        .any(|target| sockets.contains(&target))
}

fn state_and_parent(id: u32) -> Option<(char, u32)> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    // The name before these fields is in brackets, and may itself hold brackets and spaces.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}
