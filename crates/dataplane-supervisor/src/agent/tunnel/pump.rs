//! Moves the bytes of one connection of the tunnel, until both of its directions have ended.

use std::{io, pin::pin, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split},
    time::timeout,
};

use super::{Duplex, frames::Frames};

/// How long one direction may go on once the other has ended.
const LINGER: Duration = Duration::from_secs(60);
/// How long a server of HTTP/2 may read nothing. It has flow control for slowing a client down.
const DEAF: Duration = Duration::from_secs(60);
/// One record of TLS.
const CHUNK: usize = 16_384;

/// `inner` is HAProxy's side. The connection is one of HTTP/2 if it has frames that come `down`.
pub(super) async fn both_ways(
    inner: impl Duplex,
    outer: impl Duplex,
    up: Option<Frames>,
    down: Option<Frames>,
) -> Option<()> {
    let ((from_inner, to_inner), (from_outer, to_outer)) = (split(inner), split(outer));
    let is_http2 = down.is_some();
    let patience = if is_http2 { DEAF } else { Duration::MAX };
    let mut up = pin!(pump(from_inner, to_outer, up, patience));
    let mut down = pin!(pump(from_outer, to_inner, down, Duration::MAX));
    tokio::select! {
        // HAProxy may end only its own direction of a TCP stream, and waits for the other.
        ended = &mut up => {
            // A server that has closed may still have an answer on its way.
            let has_more = ended.map_or_else(|it| it.kind() == io::ErrorKind::BrokenPipe, |()| !is_http2);
            timeout(LINGER, has_more.then_some(down)?).await.ok()?.ok()
        }
        _ = &mut down => timeout(LINGER, up).await.ok()?.ok(),
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut frames: Option<Frames>,
    patience: Duration,
) -> io::Result<()> {
    let (mut read, mut passed) = (Vec::with_capacity(CHUNK), Vec::new());
    // Many servers close with no word of TLS, which HAProxy takes for an end like any other.
    while from.read_buf(&mut read).await.is_ok_and(|it| it > 0) {
        let bytes = match frames.as_mut().map(|it| it.pass(&read, &mut passed)) {
            Some(Ok(())) => &passed,
            Some(Err(_)) => break,
            None => &read,
        };
        let sending = async {
            to.write_all(bytes).await?;
            to.flush().await
        };
        timeout(patience, sending).await??;
        read.clear();
        passed.clear();
    }
    timeout(patience, to.shutdown()).await?
}
