//! A small, bounded HTTP/1.1 server, for the admin port and the webhook.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::anyhow;
use bytes::Bytes;
use holdfast_certs::Identity;
use http::{HeaderValue, Request, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

const MOST_CONNECTIONS: usize = 256;
const HANDSHAKE: Duration = Duration::from_secs(5);
/// Longer than the 90 s for which Go's clients keep an idle connection, so that they close it first.
const IDLE: Duration = Duration::from_secs(100);
const LARGEST_HEAD: usize = 16 * 1024;

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(crate) type Response = http::Response<Body>;

pub(crate) trait Handler: Send + Sync + 'static {
    fn handle(&self, request: Request<Incoming>) -> impl Future<Output = Response> + Send;
}

/// Binds a port. `[::]` is every address, on a host without IPv6 too.
pub(crate) async fn listen(flag: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bound = match TcpListener::bind(address).await {
        Err(error)
            if address.ip() == Ipv6Addr::UNSPECIFIED
                && error.kind() != io::ErrorKind::AddrInUse =>
        {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    };
    bound.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; free the port or choose another with {flag}")
    })
}

/// Serves until it is dropped, over TLS if there are certificates.
pub(crate) async fn serve<H: Handler>(
    listener: TcpListener,
    tls: Option<Identity>,
    handler: Arc<H>,
) -> Infallible {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely. Trying again at once would only spin.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(place) = places.clone().try_acquire_owned() else {
            continue;
        };
        let (tls, handler) = (tls.clone(), handler.clone());
        tokio::spawn(async move {
            connection(stream, tls, handler).await;
            drop(place);
        });
    }
}

async fn connection<H: Handler>(
    stream: TcpStream,
    tls: Option<Identity>,
    handler: Arc<H>,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    // A client that says nothing does not get to hold its place for the whole idle time.
    timeout(HANDSHAKE, stream.readable()).await.ok()?.ok()?;
    let Some(identity) = tls else {
        return converse(stream, handler).await;
    };
    let acceptor = TlsAcceptor::from(identity.current()?.webhook_server());
    let stream = timeout(HANDSHAKE, acceptor.accept(stream))
        .await
        .ok()?
        .ok()?;
    converse(stream, handler).await
}

async fn converse<H: Handler>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handler: Arc<H>,
) -> Option<()> {
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(handler.handle(request).await) });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(LARGEST_HEAD);
    builder
        .serve_connection(TokioIo::new(stream), service)
        .await
        .ok()
}

pub(crate) fn reply(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response {
    let body = Full::new(body.into()).map_err(|never| match never {});
    respond(status, content_type, body.boxed_unsync())
}

pub(crate) fn respond(status: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn text(status: StatusCode, line: impl std::fmt::Display) -> Response {
    reply(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub(crate) fn json(value: &serde_json::Value) -> Response {
    reply(StatusCode::OK, "application/json", format!("{value}\n"))
}
