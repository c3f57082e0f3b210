//! Stops HAProxy without cutting a request short.

use std::{collections::BTreeSet, time::Duration};

use nix::sys::signal::Signal;
use tokio::time::{Instant, timeout};

use crate::{
    haproxy::{Master, Port},
    render::passthrough,
    sockets::has_unsent_bytes,
};

/// Each reply now closes its connection, so a client that sends nothing for this long is idle.
const QUIET: Duration = Duration::from_secs(1);

/// Closes the ports, waits up to `limit` for open requests, then ends HAProxy.
pub(crate) async fn drain(
    master: Master,
    pauses_handshakes: bool,
    own: [Port; 3],
    ports: &BTreeSet<u16>,
    limit: Duration,
) {
    master.soft_stop(pauses_handshakes).await;
    own.into_iter().for_each(Port::stop_listening);
    let finished = async {
        let mut busy_at = Instant::now();
        // HAProxy would wait for idle keep-alive connections too, until they time out.
        while busy_at.elapsed() < QUIET {
            if timeout(Duration::from_millis(100), master.exited())
                .await
                .is_ok()
            {
                return;
            }
            // HAProxy counts a request as done while its last bytes still wait for a slow client.
            if master
                .has_open_requests(passthrough::INNER)
                .await
                .unwrap_or(true)
                || has_unsent_bytes(ports)
            {
                busy_at = Instant::now();
            }
        }
    };
    if timeout(limit, finished).await.is_err() {
        tracing::warn!("the drain timed out; closing the requests that are still open");
    }
    master.signal(Signal::SIGTERM);
    _ = timeout(Duration::from_secs(5), master.exited()).await;
}
