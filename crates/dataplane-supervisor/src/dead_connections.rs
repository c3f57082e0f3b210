//! Ends HAProxy's connections to endpoints that have stopped acknowledging what it sends.
//!
//! Linux resends for a quarter of an hour, and sends no keep-alive probe meanwhile. HAProxy's own
//! remedy, `tcp-ut`, is refused on servers that are added at run time, and would also cut an upload
//! that a live backend is slow to read. So the same socket option is set from here, on just the
//! connections that go unanswered. HAProxy then sees an error, and tries another endpoint. The tunnel
//! is told of them too, and closes its own.

use std::{
    collections::BTreeSet,
    fs, io, thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use socket2::SockRef;
use tokio::{sync::watch, time::timeout};

use crate::{State, sockets};

/// How long data may go unacknowledged.
const PATIENCE: Duration = Duration::from_secs(3);
const PERIOD: Duration = Duration::from_millis(250);
/// Reading the kernel's table costs what the replica has in connections, and may take one part in
/// this many of a core.
const SHARE: u32 = 100;

/// The inodes of the connections that go unanswered at present.
#[derive(Clone)]
pub(crate) struct Unanswered(watch::Receiver<BTreeSet<u64>>);

impl Unanswered {
    /// Waits until a connection has gone unanswered for too long.
    pub(crate) async fn until_dead(&self, inode: u64) {
        let mut inodes = self.0.clone();
        while inodes.wait_for(|it| it.contains(&inode)).await.is_ok() {
            let answered = async { inodes.wait_for(|it| !it.contains(&inode)).await.is_ok() };
            // It takes about a second until one is listed.
            if timeout(PATIENCE - Duration::from_secs(1), answered)
                .await
                .is_err()
            {
                return;
            }
        }
        std::future::pending().await
    }
}

/// Starts a thread that lives as long as the state's channel is open.
pub(crate) fn start(state: watch::Receiver<State>) -> io::Result<Unanswered> {
    let (listed, inodes) = watch::channel(BTreeSet::new());
    let thread = thread::Builder::new().name("dead-connections".to_owned());
    thread.spawn(move || watch(&state, &listed))?;
    Ok(Unanswered(inodes))
}

fn watch(state: &watch::Receiver<State>, listed: &watch::Sender<BTreeSet<u64>>) {
    let (mut resends, mut limited, mut is_allowed) = (None, BTreeSet::new(), true);
    while state.has_changed().is_ok() {
        let began = Instant::now();
        let worker = state.borrow().worker_pid;
        let now = sockets::resends();
        let has_news = std::mem::replace(&mut resends, now) != now || !limited.is_empty();
        if let Some(worker) = worker.filter(|_| has_news) {
            let unanswered = sockets::unanswered();
            if unanswered != limited {
                listed.send_replace(unanswered.clone());
                is_allowed = is_allowed && move_limits(worker, &limited, &unanswered);
                limited = unanswered;
            }
        }
        thread::sleep(PERIOD.max(began.elapsed() * SHARE));
    }
}

/// Gives whether this process may do that.
fn move_limits(worker: u32, from: &BTreeSet<u64>, to: &BTreeSet<u64>) -> bool {
    // One that answers again would otherwise be cut when its endpoint is next slow to read.
    let done = set_timeout(worker, &(from - to), None)
        .and_then(|()| set_timeout(worker, &(to - from), Some(PATIENCE)));
    let refusal = done
        .err()
        .filter(|it| it.kind() == io::ErrorKind::PermissionDenied);
    if let Some(error) = &refusal {
        tracing::warn!(
            %error,
            "pidfd_getfd is not allowed, so a request that is sent to a dead node waits for its timeout"
        );
    }
    refusal.is_none()
}

/// Sets the timeout on those of these sockets that the process has.
fn set_timeout(process: u32, inodes: &BTreeSet<u64>, timeout: Option<Duration>) -> io::Result<()> {
    let Some(pid) = Pid::from_raw(process.cast_signed()).filter(|_| !inodes.is_empty()) else {
        return Ok(());
    };
    let handle = pidfd_open(pid, PidfdFlags::empty())?;
    for entry in fs::read_dir(format!("/proc/{process}/fd"))?.flatten() {
        let is_wanted = |inode: u64| inodes.contains(&inode);
        let number = entry.file_name().to_str().and_then(|it| it.parse().ok());
        let inode = rustix::fs::stat(entry.path()).map(|it| it.st_ino);
        let Some(number) = number.filter(|_| inode.is_ok_and(is_wanted)) else {
            continue;
        };
        // HAProxy may have closed it by now, and given its number to another connection.
        let socket = match pidfd_getfd(&handle, number, PidfdGetfdFlags::empty()) {
            Err(rustix::io::Errno::BADF) => continue,
            socket => socket?,
        };
        if is_wanted(rustix::fs::fstat(&socket)?.st_ino) {
            SockRef::from(&socket).set_tcp_user_timeout(timeout)?;
        }
    }
    Ok(())
}
