//! Does for the Lua filters what Lua cannot: checks passwords, tokens and sessions, and asks authentication servers.
//! It also carries the connections to backends that HAProxy cannot safely make.
//!
//! It listens on a socket in the state folder, and needs neither the holder nor the API.

mod answers;
mod backend;
mod bulkhead;
mod claims;
mod cookies;
mod curves;
mod grants;
mod issuers;
mod password;
mod session;
mod subrequest;
pub(crate) mod tls;
mod token;
mod tunnel;

use std::{
    convert::Infallible,
    io,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use holdfast_common::{Config, Snapshot, model::ServerCheck};
use http::{HeaderValue, Request, Response, StatusCode, Uri, header, request::Parts};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{UnixListener, UnixStream},
    sync::watch,
    time::Instant,
};

use quick_cache::sync::Cache;

use self::{
    answers::Answers,
    bulkhead::Bulkhead,
    issuers::Issuers,
    password::Checker,
    subrequest::{CallError, Forwarders},
    tunnel::Tunnel,
};
use crate::{
    contract::agent::{
        BACKEND, BUSY, CHECK, IDLE_SECONDS, KEY, LIFETIMES, MESSAGE, PASSWORDS, SERVER, SESSION,
        TOKEN, URL, WANTED,
    },
    dead_connections::Unanswered,
    folder::{AGENT_SOCKET, Folder, TUNNEL_SOCKET},
};

/// How long the Lua remembers a right password. Its key changes with the Secret.
const RIGHT_PASSWORD: Duration = Duration::from_secs(3600);

/// How often the log says that one server fails.
const COMPLAINT: Duration = Duration::from_secs(60);

/// Only the status and the headers of a reply count.
type Reply = Response<String>;

pub(crate) struct Agent {
    checker: Checker,
    snapshots: watch::Receiver<Option<Snapshot>>,
    forwarders: Forwarders,
    tunnel: Tunnel,
    issuers: Issuers,
    renewals: session::Renewals,
    /// Counts the calls to backends, so that their endpoints take turns.
    turn: AtomicUsize,
    /// When the log last named each server.
    complaints: Cache<String, Instant>,
    answers: Answers,
    bulkhead: Bulkhead,
    /// How many connections the replica takes at present.
    connections: Box<dyn Fn() -> u32 + Send + Sync>,
}

impl Agent {
    /// Binds the sockets, and gives the future that serves them.
    pub(crate) fn start(
        folder: &Folder,
        snapshots: watch::Receiver<Option<Snapshot>>,
        connections: Box<dyn Fn() -> u32 + Send + Sync>,
        unanswered: Unanswered,
    ) -> io::Result<impl Future<Output = Infallible> + use<>> {
        let bind = |name: &str| {
            let path = folder.socket(name);
            _ = std::fs::remove_file(&path);
            UnixListener::bind(path)
        };
        let listener = bind(AGENT_SOCKET)?;
        let agent = Arc::new(Self {
            checker: Checker::new(snapshots.clone()),
            snapshots,
            forwarders: Forwarders::new(),
            tunnel: Tunnel::new(folder, unanswered).map_err(io::Error::other)?,
            issuers: Issuers::default(),
            renewals: session::Renewals::new(1024),
            turn: AtomicUsize::new(0),
            complaints: Cache::new(256),
            answers: Answers::new(),
            bulkhead: Bulkhead::default(),
            connections,
        });
        let keeping_keys = agent.clone().keep_keys();
        let tunnelling = agent
            .clone()
            .serve_tunnel(bind(TUNNEL_SOCKET)?.into_std()?)?;
        let serving = async move {
            loop {
                let (stream, agent) = (accept(&listener).await, agent.clone());
                tokio::spawn(async move {
                    let service = service_fn(|request| async {
                        Ok::<_, Infallible>(agent.answer(request).await)
                    });
                    let mut builder = http1::Builder::new();
                    builder.max_headers(300).auto_date_header(false);
                    let idle = Duration::from_secs(IDLE_SECONDS);
                    builder.timer(TokioTimer::new()).header_read_timeout(idle);
                    _ = builder
                        .serve_connection(TokioIo::new(stream), service)
                        .await;
                });
            }
        };
        Ok(async {
            let _tunnelling = tunnelling;
            tokio::select! {
                never = serving => never,
                never = keeping_keys => never,
            }
        })
    }

    fn config(&self) -> Config {
        let snapshot = self.snapshots.borrow();
        snapshot
            .as_ref()
            .map(|it| it.config.clone())
            .unwrap_or_default()
    }

    async fn answer(self: &Arc<Self>, request: Request<Incoming>) -> Reply {
        let (mut head, _) = request.into_parts();
        match [PASSWORDS, URL, BACKEND, TOKEN, SESSION].map(|it| head.headers.remove(it)) {
            [Some(name), None, None, None, None] => {
                match self.checker.check(&name, &head.headers).await {
                    StatusCode::OK => answers::keep_for(reply(StatusCode::OK), RIGHT_PASSWORD),
                    status => reply(status),
                }
            }
            [None, Some(url), None, None, None] => self.ask(&url, head).await,
            [None, None, Some(name), None, None] => self.ask_backend(text(Some(&name)), head).await,
            [None, None, None, Some(name), None] => {
                self.check_token(text(Some(&name)), &head.headers).await
            }
            [None, None, None, None, Some(name)] => {
                self.check_session(text(Some(&name)), &head.headers).await
            }
            _ => reply(StatusCode::BAD_REQUEST),
        }
    }

    /// Waits for something that rests on a server, unless too many wait for that one already.
    async fn within_share<T>(
        &self,
        server: &str,
        work: impl Future<Output = T>,
    ) -> Result<T, Reply> {
        let done = self
            .bulkhead
            .run(server, (self.connections)() as usize, work)
            .await;
        done.ok_or_else(|| reply(StatusCode::from_u16(BUSY).unwrap_or(StatusCode::BAD_GATEWAY)))
    }

    /// The same for a call, whose failure is logged.
    async fn call(
        &self,
        server: &str,
        call: impl Future<Output = Result<Reply, CallError>>,
    ) -> Result<Reply, Reply> {
        self.within_share(server, call).await?.map_err(|error| {
            self.complain(server, "an authentication server did not answer", &error);
            reply(StatusCode::BAD_GATEWAY)
        })
    }

    fn complain(&self, server: &str, what: &str, cause: &dyn std::fmt::Display) {
        if self
            .complaints
            .get(server)
            .is_none_or(|last| last.elapsed() > COMPLAINT)
        {
            self.complaints.insert(server.to_owned(), Instant::now());
            tracing::warn!(server, "{what}: {cause}");
        }
    }

    async fn ask(&self, url: &HeaderValue, mut head: Parts) -> Reply {
        let [server, wanted, lifetimes, key, check] =
            [SERVER, WANTED, LIFETIMES, KEY, CHECK].map(|it| head.headers.remove(it));
        let [server, wanted, lifetimes] =
            [&server, &wanted, &lifetimes].map(|it| text(it.as_ref()));
        if let Some(kept) = key.as_ref().and_then(|key| self.answers.get(key)) {
            return kept;
        }
        let call = async {
            let check = check.map_or(Ok(ServerCheck::None), |it| {
                serde_json::from_slice(it.as_bytes())
            });
            let forwarder =
                (self.forwarders).checking(&check.map_err(CallError::new)?, &self.config())?;
            head.uri = Uri::try_from(url.as_bytes()).map_err(CallError::new)?;
            head.headers.remove(header::HOST);
            forwarder.ask(head).await
        };
        let answer = match self.call(server, call).await {
            Ok(answer) => answer,
            Err(failure) => return failure,
        };
        // The Lua reads a status and headers, and could not tell where a body ends.
        let mut told = reply(answer.status());
        let is_wanted = |name: &str| wanted.split(',').any(|it| it == name);
        for (name, value) in answer
            .headers()
            .iter()
            .filter(|it| is_wanted(it.0.as_str()))
        {
            told.headers_mut().append(name, value.clone());
        }
        match key.as_ref().zip(answers::lifetime(lifetimes, &answer)) {
            Some((key, lifetime)) => self.answers.keep(key, told, lifetime),
            None => told,
        }
    }
}

/// Waits out a lack of descriptors.
async fn accept(listener: &UnixListener) -> UnixStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

fn reply(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}

/// One that the client gets as it is.
fn answer(status: StatusCode, message: &'static str) -> Reply {
    let mut reply = reply(status);
    (reply.headers_mut()).insert(MESSAGE, HeaderValue::from_static(message));
    reply
}

fn text(value: Option<&HeaderValue>) -> &str {
    let text = value.and_then(|it| std::str::from_utf8(it.as_bytes()).ok());
    text.unwrap_or_default()
}
