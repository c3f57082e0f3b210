//! An HTTP client that sends what it is given, never retries, and shows what came back.

mod http1;
mod http2;
mod tls;
mod websocket;

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};

pub use self::http1::Connection;
pub use self::websocket::WebSocket;
use crate::Certificate;
use crate::echo::{self, Echoed};
use crate::wait::PATIENCE;

/// A connection, with or without TLS.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A server, and how to connect to it.
#[derive(Debug, Clone)]
pub struct Target {
    address: SocketAddr,
    server_name: Option<String>,
    source: Option<IpAddr>,
    identity: Option<Certificate>,
}

impl Target {
    /// Connects without TLS.
    pub fn plain(address: SocketAddr) -> Self {
        Self {
            address,
            server_name: None,
            source: None,
            identity: None,
        }
    }

    /// Connects with TLS and accepts any certificate. An IP address as the name sends no SNI.
    pub fn tls(address: SocketAddr, server_name: &str) -> Self {
        Self {
            server_name: Some(server_name.to_owned()),
            ..Self::plain(address)
        }
    }

    /// Connects from this local address.
    pub fn from_source(mut self, source: impl Into<IpAddr>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Shows this certificate if the server asks for one.
    pub fn with_identity(mut self, identity: &Certificate) -> Self {
        self.identity = Some(identity.clone());
        self
    }

    /// Where it connects.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sends one GET on a new HTTP/1.1 connection.
    pub async fn get(&self, host: &str, path: &str) -> Result<Response> {
        self.send(&Request::get(host, path)).await
    }

    /// Sends one request on a new HTTP/1.1 connection.
    pub async fn send(&self, request: &Request) -> Result<Response> {
        self.connect().await?.send(request).await
    }

    /// Sends one request on a new HTTP/2 connection: by ALPN with TLS, by prior knowledge without.
    pub async fn send_http2(&self, request: &Request) -> Result<Response> {
        let scheme = if self.server_name.is_some() {
            "https"
        } else {
            "http"
        };
        in_time(http2::send(self.open("h2").await?, scheme, request)).await
    }

    /// Opens an HTTP/1.1 connection for several requests.
    pub async fn connect(&self) -> Result<Connection> {
        Ok(Connection::new(self.open("http/1.1").await?))
    }

    /// Opens a WebSocket.
    pub async fn websocket(&self, host: &str, path: &str) -> Result<WebSocket> {
        in_time(WebSocket::open(self.open("http/1.1").await?, host, path)).await
    }

    /// The certificates that the server presents, leaf first.
    pub async fn served_chain(&self) -> Result<Vec<CertificateDer<'static>>> {
        let name = self
            .server_name
            .as_deref()
            .context("this target has no TLS")?;
        let stream = in_time(tls::connect(
            self.socket().await?,
            name,
            "http/1.1",
            self.identity.as_ref(),
        ))
        .await?;
        Ok(stream
            .get_ref()
            .1
            .peer_certificates()
            .unwrap_or_default()
            .to_vec())
    }

    async fn open(&self, protocol: &str) -> Result<Box<dyn Stream>> {
        let socket = self.socket().await?;
        Ok(match &self.server_name {
            Some(name) => Box::new(
                in_time(tls::connect(socket, name, protocol, self.identity.as_ref())).await?,
            ),
            None => Box::new(socket),
        })
    }

    async fn dial(&self) -> Result<TcpStream> {
        let socket = match self.address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        if let Some(source) = self.source {
            socket.bind((source, 0).into())?;
        }
        Ok(socket.connect(self.address).await?)
    }

    async fn socket(&self) -> Result<TcpStream> {
        let socket = in_time(self.dial())
            .await
            .with_context(|| format!("cannot connect to {}", self.address))?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }
}

/// A request. Over HTTP/1.1 its host, path and headers go out exactly as written.
#[derive(Debug, Clone)]
pub struct Request {
    method: String,
    host: String,
    path: String,
    headers: Vec<(String, String)>,
    trailers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
}

impl Request {
    /// A request with any method. The path includes the query.
    pub fn new(method: &str, host: &str, path: &str) -> Self {
        Self {
            method: method.to_owned(),
            host: host.to_owned(),
            path: path.to_owned(),
            headers: Vec::new(),
            trailers: Vec::new(),
            body: None,
        }
    }

    /// A GET.
    pub fn get(host: &str, path: &str) -> Self {
        Self::new("GET", host, path)
    }

    /// A POST with a body.
    pub fn post(host: &str, path: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::new("POST", host, path).body(body)
    }

    /// Adds a header, even if there is one of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets the body, and with it `Content-Length`.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self
    }

    /// Adds a trailer, which only HTTP/2 sends, once the response has begun. The body then has no
    /// declared length.
    pub fn trailer(mut self, name: &str, value: &str) -> Self {
        self.trailers.push((name.to_owned(), value.to_owned()));
        self
    }
}

/// A response.
#[derive(Debug, Clone)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// In the order received, with lower-case names.
    pub headers: Vec<(String, String)>,
    /// The body, without chunk framing.
    pub body: Vec<u8>,
}

impl Response {
    /// The first header of this lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find_map(|(key, value)| (key == name).then_some(value.as_str()))
    }

    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// What the echo backend saw. Fails unless one answered with 200.
    pub fn echoed(&self) -> Result<Echoed> {
        ensure!(
            self.status == 200,
            "got {}: {}",
            self.status,
            self.text().trim()
        );
        serde_json::from_slice(&self.body).context("the answer is not an echo backend's")
    }

    /// The name of the echo backend that answered with 200, or else the status code, as in `"404"`.
    pub fn outcome(&self) -> String {
        match self.header(echo::NAME_HEADER) {
            Some(name) if self.status == 200 => name.to_owned(),
            _ => self.status.to_string(),
        }
    }

    /// Whether the server said that it takes no more requests on this connection.
    pub fn closes_connection(&self) -> bool {
        self.header("connection")
            .is_some_and(|value| value.eq_ignore_ascii_case("close"))
    }
}

async fn in_time<T>(step: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, step)
        .await
        .with_context(|| format!("no answer within {PATIENCE:?}"))?
}
