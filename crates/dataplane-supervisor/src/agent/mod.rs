//! Does for the Lua filters what Lua cannot: checks passwords, and asks authentication servers.
//!
//! It listens on a socket in the state folder, and needs neither the holder nor the API.

mod password;
mod subrequest;

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use holdfast_common::Snapshot;
use http::{Request, Response, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::UnixListener, sync::watch};

use self::{password::Checker, subrequest::Forwarder};
use crate::folder::{AGENT_SOCKET, Folder};

/// The header by which `lua/agent.lua` names the passwords to check against.
const PASSWORDS: &str = "x-holdfast-passwords";
/// The header by which it names the URL to ask.
const URL: &str = "x-holdfast-url";

/// Only the status and the headers of a reply count.
type Reply = Response<String>;

pub(crate) struct Agent {
    checker: Checker,
    forwarder: Forwarder,
}

impl Agent {
    /// Binds the socket, and gives the future that serves it.
    pub(crate) fn start(
        folder: &Folder,
        snapshots: watch::Receiver<Option<Snapshot>>,
    ) -> io::Result<impl Future<Output = Infallible> + use<>> {
        let path = folder.socket(AGENT_SOCKET);
        _ = std::fs::remove_file(&path);
        let listener = UnixListener::bind(path)?;
        let agent = Arc::new(Self {
            checker: Checker::new(snapshots),
            forwarder: Forwarder::new().map_err(io::Error::other)?,
        });
        Ok(async move {
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                };
                let agent = agent.clone();
                tokio::spawn(async move {
                    let service = service_fn(|request| async {
                        Ok::<_, Infallible>(agent.answer(request).await)
                    });
                    let mut builder = http1::Builder::new();
                    builder.keep_alive(false).max_headers(300);
                    _ = builder
                        .serve_connection(TokioIo::new(stream), service)
                        .await;
                });
            }
        })
    }

    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let (mut head, _) = request.into_parts();
        match (head.headers.remove(PASSWORDS), head.headers.remove(URL)) {
            (Some(name), None) => reply(self.checker.check(&name, &head.headers).await),
            (None, Some(url)) => self.forwarder.ask(&url, head).await,
            _ => reply(StatusCode::BAD_REQUEST),
        }
    }
}

fn reply(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}
