//! Moves the bytes of one connection of the tunnel, until both of its directions have ended.

use std::{io, pin::pin, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split},
    time::{sleep, timeout},
};

use super::{Duplex, frames::Frames};

/// How long one direction may go on once the other has ended.
const LINGER: Duration = Duration::from_secs(60);
/// How often it looks whether HAProxy is still there.
const PERIOD: Duration = Duration::from_secs(10);
/// One record of TLS.
const CHUNK: usize = 16_384;

/// `inner` is HAProxy's side. The connection is one of HTTP/2 if it has frames that come `down`.
pub(super) async fn both_ways(
    (inner, has_hung_up): (impl Duplex, impl Fn() -> bool),
    outer: impl Duplex,
    up: Option<Frames>,
    down: Option<Frames>,
) -> Option<()> {
    let ((from_inner, to_inner), (from_outer, to_outer)) = (split(inner), split(outer));
    let is_http2 = down.is_some();
    let mut up = pin!(pump(from_inner, to_outer, up));
    let mut down = pin!(pump(from_outer, to_inner, down));
    // While a server reads nothing, neither direction would notice.
    let abandoned = async {
        sleep(PERIOD).await;
        while !has_hung_up() {
            sleep(PERIOD).await;
        }
    };
    tokio::select! {
        // HAProxy may end only its own direction of a TCP stream, and waits for the other. And a
        // server that has closed may still have an answer on its way.
        ended = &mut up => match ended {
            Ok(()) if is_http2 => Some(()),
            _ => timeout(LINGER, down).await.ok()?.ok(),
        },
        _ = &mut down => timeout(LINGER, up).await.ok()?.ok(),
        () = abandoned => timeout(PERIOD, up).await.ok()?.ok(),
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut frames: Option<Frames>,
) -> io::Result<()> {
    let (mut read, mut passed, mut is_sound) = (Vec::with_capacity(CHUNK), Vec::new(), true);
    // Many servers close with no word of TLS, which HAProxy takes for an end like any other.
    while is_sound && from.read_buf(&mut read).await.is_ok_and(|it| it > 0) {
        match &mut frames {
            Some(frames) => {
                is_sound = frames.pass(&read, &mut passed).is_ok();
                to.write_all(&passed).await?;
            }
            None => to.write_all(&read).await?,
        }
        to.flush().await?;
        read.clear();
        passed.clear();
    }
    to.shutdown().await
}

#[cfg(test)]
mod tests {
    use tokio::{io::duplex, time::Instant};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_server_that_reads_nothing_is_left_once_haproxy_has_gone() {
        let ((mut haproxy, inner), (outer, _server)) = (duplex(64), duplex(8));
        haproxy.write_all(&[0; 64]).await.unwrap();
        let began = Instant::now();
        let has_hung_up = || began.elapsed() > Duration::from_secs(595);
        both_ways((inner, has_hung_up), outer, None, None).await;
        assert_eq!(began.elapsed().as_secs(), 610);
    }
}
