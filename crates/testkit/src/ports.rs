//! Ports for programs that must be told where to listen.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};

/// Below the kernel's ephemeral range, so that no outgoing connection takes a port between its
/// choice and its use, or while its program restarts.
const FIRST: u32 = 12_000;
/// It ends where the ports that replicas choose for Gateways begin.
const COUNT: u32 = 8_000;

/// A loopback address with a port that is free, and that this process has not handed out lately.
pub fn free_address() -> Result<SocketAddr> {
    static NEXT: LazyLock<AtomicU32> =
        LazyLock::new(|| AtomicU32::new(rand::random_range(0..COUNT)));
    (0..COUNT)
        .filter_map(|_| u16::try_from(FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT).ok())
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .context("no port is free")
}
