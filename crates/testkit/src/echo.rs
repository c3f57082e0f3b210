//! A backend that describes each request it gets.
//!
//! It speaks HTTP/1.1 and HTTP/2, with or without TLS, and answers any path with an [`Echoed`] in
//! JSON. A WebSocket gets its messages back. These query parameters change the answer:
//!
//! | Parameter | Effect |
//! |---|---|
//! | `status=N` | The status code |
//! | `server=TEXT` | A `Server` header, of which there is otherwise none |
//! | `padding=N` | A header of N bytes, up to 65,535 |
//! | `download=N` | A body of N bytes instead of JSON, in chunks of 16 KiB |
//! | `pause-ms=N` | A pause before each chunk of a download |
//! | `hold` | The download stops after its first chunk until [`Echo::release`] |

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use http::{Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::client::Stream;
use crate::namespace;

/// The response header that names the backend, on every kind of answer.
pub const NAME_HEADER: &str = "x-echo-name";
/// The port of backends that have an address to themselves.
pub const PORT: u16 = 8000;
const CHUNK: usize = 16 * 1024;

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// A request as the backend saw it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Echoed {
    /// The backend's name.
    pub name: String,
    /// The request's method.
    pub method: String,
    /// The path, undecoded.
    pub path: String,
    /// What followed the `?`.
    pub query: Option<String>,
    /// `HTTP/1.1` or `HTTP/2.0`.
    pub version: String,
    /// By lower-case name, with repeated headers joined by `, `. HTTP/2's authority is `host`.
    pub headers: BTreeMap<String, String>,
    /// The length of the request's body.
    pub body_length: usize,
}

impl Echoed {
    /// A header by its lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// A running backend. Dropping it closes its port and its connections.
#[derive(Debug)]
pub struct Echo {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: DropGuard,
}

#[derive(Debug)]
struct Shared {
    name: String,
    released: watch::Sender<bool>,
    stop: CancellationToken,
}

impl Echo {
    /// Inside `isolated`, listens on [`PORT`] of a new private address. Elsewhere, on loopback.
    pub async fn start(name: &str) -> Result<Self> {
        let address = if namespace::inside() {
            (namespace::next_ipv4(), PORT)
        } else {
            (IpAddr::from([127, 0, 0, 1]), 0)
        };
        Self::bind(name, address.into(), None).await
    }

    /// Listens on `address`, with TLS if given [`crate::certificate::server_config`].
    pub async fn bind(
        name: &str,
        address: SocketAddr,
        tls: Option<Arc<rustls::ServerConfig>>,
    ) -> Result<Self> {
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let stop = CancellationToken::new();
        let shared = Arc::new(Shared {
            name: name.to_owned(),
            released: watch::Sender::new(false),
            stop: stop.clone(),
        });
        let address = listener.local_addr()?;
        shared.spawn(accept(listener, tls.map(TlsAcceptor::from), shared.clone()));
        Ok(Self {
            address,
            shared,
            _stop: stop.drop_guard(),
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The name in its answers.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// Lets every held download, present and future, run to its end.
    pub fn release(&self) {
        self.shared.released.send_replace(true);
    }
}

impl Shared {
    fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        let stop = self.stop.clone();
        tokio::spawn(async move {
            stop.run_until_cancelled(task).await;
        });
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => shared.spawn(serve(socket, tls.clone(), shared.clone())),
            // Out of descriptors, which passes as connections close.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn serve(socket: TcpStream, tls: Option<TlsAcceptor>, shared: Arc<Shared>) -> Result<()> {
    socket.set_nodelay(true)?;
    let stream: Box<dyn Stream> = match tls {
        Some(acceptor) => Box::new(acceptor.accept(socket).await?),
        None => Box::new(socket),
    };
    let service = hyper::service::service_fn(move |request| answer(request, shared.clone()));
    hyper_util::server::conn::auto::Builder::new(TokioExecutor::new())
        .serve_connection_with_upgrades(TokioIo::new(stream), service)
        .await
        .map_err(anyhow::Error::from_boxed)
}

async fn answer(request: Request<Incoming>, shared: Arc<Shared>) -> Result<Response<Body>> {
    let mut response = Response::builder().header(NAME_HEADER, &shared.name);
    if let Some(key) = request.headers().get(header::SEC_WEBSOCKET_KEY) {
        let response = response
            .status(101)
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(
                header::SEC_WEBSOCKET_ACCEPT,
                derive_accept_key(key.as_bytes()),
            );
        shared.spawn(echo_messages(request));
        return Ok(response.body(Body::default())?);
    }

    let echoed = describe(request, &shared.name).await?;
    let parameter = |name: &str| {
        let pairs = echoed.query.as_deref()?.split('&');
        pairs
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .find_map(|(key, value)| (key == name).then_some(value))
    };
    if let Some(status) = parameter("status").and_then(|text| text.parse::<http::StatusCode>().ok())
    {
        response = response.status(status);
    }
    if let Some(server) = parameter("server") {
        response = response.header(header::SERVER, server);
    }
    if let Some(length) = parameter("padding").and_then(|text| text.parse::<u16>().ok()) {
        response = response.header("x-padding", "x".repeat(length.into()));
    }
    if let Some(length) = parameter("download").and_then(|text| text.parse().ok()) {
        let pause = parameter("pause-ms")
            .and_then(|text| text.parse().ok())
            .map(Duration::from_millis);
        let gate = parameter("hold").map(|_| shared.released.subscribe());
        return Ok(response
            .header(header::CONTENT_LENGTH, length)
            .body(download(length, pause, gate))?);
    }
    let mut json = serde_json::to_vec(&echoed)?;
    json.push(b'\n');
    Ok(response
        .header(header::CONTENT_TYPE, "application/json")
        .body(Full::from(json).boxed_unsync())?)
}

async fn describe(request: Request<Incoming>, name: &str) -> Result<Echoed> {
    let (head, mut body) = request.into_parts();
    let mut body_length = 0;
    while let Some(frame) = body.frame().await {
        body_length += frame?.data_ref().map_or(0, Bytes::len);
    }
    let mut headers = BTreeMap::<String, String>::new();
    for (name, value) in &head.headers {
        let value = String::from_utf8_lossy(value.as_bytes());
        headers
            .entry(name.to_string())
            .and_modify(|joined| *joined = format!("{joined}, {value}"))
            .or_insert_with(|| value.to_string());
    }
    if let Some(authority) = head.uri.authority() {
        headers
            .entry("host".to_owned())
            .or_insert_with(|| authority.to_string());
    }
    Ok(Echoed {
        name: name.to_owned(),
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        query: head.uri.query().map(str::to_owned),
        version: format!("{:?}", head.version),
        headers,
        body_length,
    })
}

fn download(length: usize, pause: Option<Duration>, gate: Option<watch::Receiver<bool>>) -> Body {
    static FILLER: [u8; CHUNK] = [b'x'; CHUNK];
    let chunks = futures::stream::iter((0..length).step_by(CHUNK)).then(move |offset| {
        let gate = gate.clone().filter(|_| offset > 0);
        async move {
            if let Some(mut gate) = gate {
                let _ = gate.wait_for(|&released| released).await;
            }
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
            }
            Ok(Frame::data(Bytes::from_static(
                &FILLER[..CHUNK.min(length - offset)],
            )))
        }
    });
    StreamBody::new(chunks).boxed_unsync()
}

async fn echo_messages(request: Request<Incoming>) -> Result<()> {
    let stream = TokioIo::new(hyper::upgrade::on(request).await?);
    let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
    while let Some(message) = socket.next().await.transpose()? {
        if message.is_text() || message.is_binary() {
            socket.send(message).await?;
        }
    }
    Ok(())
}
