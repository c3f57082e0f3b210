//! Answers that grow with the routes.
//!
//! Each is written on a thread of its own, so it holds up neither the Lease nor a change. It leaves
//! in chunks as the client takes them, so it is never whole in memory.

use std::{fmt, io, sync::Arc, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
    time::{Instant, timeout_at},
};

use crate::server::{self, Response};

const MOST_WRITERS: usize = 4;
const CHUNK: usize = 32 * 1024;
/// How long a client that reads slowly, or not at all, may keep a writer.
const PATIENCE: Duration = Duration::from_secs(60);

/// The threads that write. Further clients wait for one.
pub(crate) struct Writers(Arc<Semaphore>);

struct Chunks {
    buffer: String,
    sender: mpsc::Sender<Bytes>,
    deadline: Instant,
}

impl Default for Writers {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_WRITERS)))
    }
}

impl Writers {
    pub(super) async fn answer(
        &self,
        content_type: &'static str,
        write: impl FnOnce(&mut dyn fmt::Write) -> fmt::Result + Send + 'static,
    ) -> Response {
        let place = self.0.clone().acquire_owned().await;
        let (sender, receiver) = mpsc::channel(2);
        let writer = tokio::task::spawn_blocking(move || {
            let _place = place;
            let mut chunks = Chunks {
                buffer: String::new(),
                sender,
                deadline: Instant::now() + PATIENCE,
            };
            write(&mut chunks).and_then(|()| chunks.flush())
        });
        let frames =
            futures::stream::try_unfold((receiver, writer), |(mut receiver, writer)| async {
                match receiver.recv().await {
                    Some(chunk) => Ok(Some((Frame::data(chunk), (receiver, writer)))),
                    // An error breaks the connection, so that a part is not taken for the whole.
                    None => writer.await?.map(|()| None).map_err(io::Error::other),
                }
            });
        let body = StreamBody::new(frames).boxed_unsync();
        server::respond(StatusCode::OK, content_type, body)
    }
}

impl Chunks {
    fn flush(&mut self) -> fmt::Result {
        let sending = self.sender.send(std::mem::take(&mut self.buffer).into());
        match Handle::current().block_on(timeout_at(self.deadline, sending)) {
            Ok(Ok(())) => Ok(()),
            _ => Err(fmt::Error),
        }
    }
}

impl fmt::Write for Chunks {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.buffer.len() >= CHUNK {
            self.flush()?;
        }
        self.buffer.push_str(text);
        Ok(())
    }
}
