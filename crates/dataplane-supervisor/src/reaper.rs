//! The duty of a container's first process.

use std::{convert::Infallible, io, time::Duration};

use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use tokio::signal::unix::{SignalKind, signal};

/// Reaps the orphans that the kernel hands to process 1, such as the workers of a dead master.
pub async fn reap_orphans() -> io::Result<Infallible> {
    let mut exits = signal(SignalKind::child())?;
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    loop {
        while let Some(pid) = waitid(Id::All, peek).ok().and_then(|status| status.pid()) {
            // A child of our own is collected by the code that started it, given a moment.
            tokio::time::sleep(Duration::from_millis(100)).await;
            _ = waitpid(pid, Some(WaitPidFlag::WNOHANG));
        }
        exits.recv().await;
    }
}
