//! Carries the connections that HAProxy cannot safely make by itself: those to backends whose
//! certificates it cannot check, and those of HTTP/2, whose headers can make it abort.
//!
//! HAProxy speaks TLS to this socket, and its handshake ends only once the endpoint's has. So it
//! takes an endpoint that is dead, or has the wrong certificate, for a failed connection, and tries
//! again and ejects as for any other.

mod certificate;
mod frames;
mod hpack;
mod pump;
mod ways;

use std::{
    future::pending,
    io,
    net::SocketAddr,
    os::{
        fd::{AsRawFd, BorrowedFd, RawFd},
        unix::net::UnixListener as StdListener,
    },
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rustls::{ServerConfig, pki_types::PrivateKeyDer, server::Acceptor};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpStream, UnixListener, UnixStream},
    sync::oneshot,
    time::timeout,
};
use tokio_rustls::{LazyConfigAcceptor, TlsConnector};

use self::{frames::Frames, ways::Ways};
use super::{Agent, CallError, accept, tls};
use crate::{
    contract::{
        relay,
        tunnel::{Alert, Order, Target, WEBSOCKETS},
    },
    dead_connections::Unanswered,
    folder::Folder,
    limits::Limits,
};

/// HAProxy has a timeout of its own, which is usually shorter.
const CONNECT: Duration = Duration::from_secs(120);

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// A connection to a target, and its socket's inode if that is one of TCP.
type Outer = (Box<dyn Duplex>, Option<u64>);

pub(super) struct Tunnel {
    own: Arc<ServerConfig>,
    ways: Mutex<Ways>,
    relays: [PathBuf; 2],
    websockets: PathBuf,
    unanswered: Unanswered,
}

impl Tunnel {
    pub(super) fn new(folder: &Folder, unanswered: Unanswered) -> Result<Self, CallError> {
        let key =
            rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(CallError::new)?;
        let certificate =
            (rcgen::CertificateParams::default().self_signed(&key)).map_err(CallError::new)?;
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let own = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions();
        let own = own.and_then(|it| {
            it.with_no_client_auth()
                .with_single_cert(vec![certificate.into()], key)
        });
        Ok(Self {
            own: Arc::new(own.map_err(CallError::new)?),
            ways: Mutex::default(),
            relays: relay::SOCKETS.map(|it| folder.socket(it)),
            websockets: folder.socket(WEBSOCKETS),
            unanswered,
        })
    }

    async fn to_websockets(&self, endpoint: SocketAddr) -> io::Result<UnixStream> {
        let mut stream = UnixStream::connect(&self.websockets).await?;
        let (ip, port) = (endpoint.ip(), endpoint.port());
        let family = if ip.is_ipv4() { 4 } else { 6 };
        let header = format!("PROXY TCP{family} {ip} {ip} {port} {port}\r\n");
        stream.write_all(header.as_bytes()).await?;
        Ok(stream)
    }
}

impl Agent {
    /// Serves until the result is dropped, on threads that no rendering can hold up.
    pub(super) fn serve_tunnel(
        self: Arc<Self>,
        listener: StdListener,
    ) -> io::Result<impl Send + use<>> {
        let threads = Limits::of_this_process().threads.div_ceil(2).min(8);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(threads as usize)
            .thread_name("tunnel");
        let runtime = runtime.enable_all().build()?;
        let listener = {
            let _entered = runtime.enter();
            UnixListener::from_std(listener)?
        };
        runtime.spawn(async move {
            loop {
                let (stream, agent) = (accept(&listener).await, self.clone());
                tokio::spawn(async move { agent.pass_on(stream).await });
            }
        });
        // No task of another runtime may drop this one.
        let (keep, dropped) = oneshot::channel::<()>();
        std::thread::Builder::new().spawn(move || _ = runtime.block_on(dropped))?;
        Ok(keep)
    }

    async fn pass_on(&self, stream: UnixStream) -> Option<()> {
        let start = LazyConfigAcceptor::new(Acceptor::default(), stream);
        let mut start = start.await.ok()?;
        let hello = start.client_hello();
        let name = hello.server_name()?.to_owned();
        let is_http2 = (hello.alpn()).is_some_and(|mut all| all.any(|it| it == b"h2"));
        let order = Order::read(&name)?;
        // HAProxy says nothing more until it is answered, unless it gives up.
        let outer = tokio::select! {
            outer = timeout(CONNECT, self.connect(order, is_http2)) => outer.ok()?,
            () = hang_up(&start.io) => return None,
        };
        let (mut outer, mut inode) = match outer {
            Ok(outer) => outer,
            Err(alert) => {
                // A record of the type "alert", with the level "fatal".
                let record = [21, 3, 3, 0, 2, 2, alert? as u8];
                return start.io.write_all(&record).await.ok();
            }
        };
        let descriptor = start.io.as_raw_fd();
        let inner = start.into_stream(self.tunnel.own.clone()).await.ok()?;
        let mut inner = BufReader::with_capacity(4, inner);
        let (mut is_http2, mut is_haproxy) = (is_http2, matches!(order.target, Target::Relay(_)));
        // HAProxy offers an endpoint with no TLS HTTP/1 for a WebSocket, and may still speak HTTP/2.
        if let Target::Endpoint(endpoint, None) = order.target
            && !is_http2
            && order.room.is_some()
            && !inner.fill_buf().await.ok()?.starts_with(b"GET ")
        {
            outer = Box::new(self.tunnel.to_websockets(endpoint).await.ok()?);
            (is_http2, is_haproxy, inode) = (true, true, None);
        }
        let room = order.room.filter(|_| is_http2);
        let up = room.filter(|_| is_haproxy).map(Frames::of_client);
        let silence = async {
            match inode {
                Some(inode) => self.tunnel.unanswered.until_dead(inode).await,
                None => pending().await,
            }
        };
        tokio::select! {
            ended = pump::both_ways((inner, || has_hung_up(descriptor)), outer, up, room.map(Frames::of_server)) => ended,
            () = silence => None,
        }
    }

    async fn connect(&self, order: Order<'_>, is_http2: bool) -> Result<Outer, Option<Alert>> {
        let unreachable = |_| Some(Alert::Unreachable);
        let (endpoint, id) = match order.target {
            Target::Endpoint(endpoint, id) => (endpoint, id),
            Target::Relay(position) => {
                let stream = UnixStream::connect(&self.tunnel.relays[position]).await;
                return Ok((Box::new(stream.map_err(unreachable)?), None));
            }
        };
        let (stream, inode) = dial(endpoint).await.map_err(unreachable)?;
        let Some(id) = id else {
            return Ok((Box::new(stream), Some(inode)));
        };
        let complain = |error: &dyn std::fmt::Display| {
            self.complain(
                &endpoint.to_string(),
                "cannot speak TLS to a backend",
                error,
            );
        };
        let way = {
            let mut ways = (self.tunnel.ways.lock()).unwrap_or_else(PoisonError::into_inner);
            (ways.get(id, self.config()))
                .and_then(|it| Ok((it.client(is_http2)?, it.server_name(order.host, endpoint)?)))
        };
        let (client, name) = way.inspect_err(|it| complain(it)).map_err(|_| None)?;
        let stream = TlsConnector::from(client).connect(name, stream).await;
        let stream = stream.inspect_err(|it| complain(it)).map_err(alert_for)?;
        Ok((Box::new(stream), Some(inode)))
    }
}

fn alert_for(error: io::Error) -> Option<Alert> {
    let is_certificate = matches!(error.downcast(), Ok(rustls::Error::InvalidCertificate(_)));
    is_certificate.then_some(Alert::Certificate)
}

/// Only for a Unix socket that is still open.
#[expect(
    unsafe_code,
    reason = "the halves of its TLS hide the socket, and a copy would take a descriptor"
)]
fn has_hung_up(descriptor: RawFd) -> bool {
    // SAFETY: `both_ways` asks only while it holds both halves.
    let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
    (SockRef::from(&socket).send(&[])).is_err_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

async fn hang_up(stream: &UnixStream) {
    while stream.readable().await.is_ok() {
        if !stream
            .try_read(&mut [0])
            .is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
        {
            return;
        }
    }
}

/// Gives the socket's inode too.
async fn dial(endpoint: SocketAddr) -> io::Result<(TcpStream, u64)> {
    let stream = TcpStream::connect(endpoint).await?;
    stream.set_nodelay(true)?;
    // As HAProxy's own connections have it.
    let second = Duration::from_secs(1);
    let probes = TcpKeepalive::new()
        .with_time(2 * second)
        .with_interval(second)
        .with_retries(3);
    SockRef::from(&stream).set_tcp_keepalive(&probes)?;
    let inode = rustix::fs::fstat(&stream)?.st_ino;
    Ok((stream, inode))
}
