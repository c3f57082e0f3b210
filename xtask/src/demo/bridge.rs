//! Carries a port of the host to the same port in a private network, through a Unix socket.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};

/// The half that runs on the host, until the runtime ends.
pub(super) async fn from_host(address: SocketAddr, folder: &Path) -> Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))?;
    let path = socket_path(address, folder);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let path = path.clone();
            tokio::spawn(async move {
                client.set_nodelay(true)?;
                copy_bidirectional(&mut client, &mut UnixStream::connect(path).await?).await
            });
        }
    });
    Ok(())
}

/// The half that runs in the namespace, until the runtime ends.
pub(super) fn to_replica(address: SocketAddr, folder: &Path) -> Result<()> {
    let listener = UnixListener::bind(socket_path(address, folder))?;
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut replica = TcpStream::connect(address).await?;
                replica.set_nodelay(true)?;
                copy_bidirectional(&mut client, &mut replica).await
            });
        }
    });
    Ok(())
}

fn socket_path(address: SocketAddr, folder: &Path) -> PathBuf {
    folder.join(format!("{}.sock", address.port()))
}
