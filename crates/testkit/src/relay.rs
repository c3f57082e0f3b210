//! A TCP relay that stands for the network between two programs.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::process::has_port;

/// Passes connections on to one address until it is cut, stalled or dropped.
#[derive(Debug)]
pub struct Relay {
    address: SocketAddr,
    link: watch::Sender<Link>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Link {
    state: State,
    /// Counted, so that a connection notices even a cut that was restored at once.
    cuts: u64,
    /// The one process that a stall is for, if it is not for all.
    only: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Open,
    Stalled,
    Cut,
}

impl Relay {
    /// Listens on a loopback port and relays to `target`.
    pub async fn start(target: SocketAddr) -> Result<Self> {
        Self::bind((Ipv4Addr::LOCALHOST, 0).into(), target).await
    }

    /// Listens on `address` and relays to `target`.
    pub async fn bind(address: SocketAddr, target: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        let (link, watcher) = watch::channel(Link::default());
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target, watcher.clone()));
            }
        });
        Ok(Self {
            address,
            link,
            _task: AbortOnDropHandle::new(task),
        })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes every connection, and each new one as it arrives.
    pub fn cut(&self) {
        self.link.send_modify(|link| {
            *link = Link {
                state: State::Cut,
                cuts: link.cuts + 1,
                only: None,
            }
        });
    }

    /// Keeps connections open but passes nothing on, as a network that drops packets does.
    pub fn stall(&self) {
        (self.link).send_modify(|link| (link.state, link.only) = (State::Stalled, None));
    }

    /// [`Relay::stall`], for the connections of one process alone.
    pub fn stall_for(&self, process: u32) {
        (self.link).send_modify(|link| (link.state, link.only) = (State::Stalled, Some(process)));
    }

    /// Ends a cut or a stall. Stalled bytes are then delivered.
    pub fn restore(&self) {
        self.link.send_modify(|link| link.state = State::Open);
    }
}

async fn carry(mut client: TcpStream, target: SocketAddr, mut link: watch::Receiver<Link>) {
    let cuts = link.borrow().cuts;
    let port = client.peer_addr().map_or(0, |address| address.port());
    let mut copy = std::pin::pin!(async move {
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        copy_bidirectional(&mut client, &mut server).await
    });
    loop {
        let now = *link.borrow_and_update();
        if now.state == State::Cut || now.cuts != cuts {
            return;
        }
        let is_open = now.state == State::Open || now.only.is_some_and(|id| !has_port(id, port));
        tokio::select! {
            biased;
            changed = link.changed() => if changed.is_err() { return },
            _ = &mut copy, if is_open => return,
        }
    }
}
