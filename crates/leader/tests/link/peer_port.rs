//! The peer port gives nothing to strangers, and refuses what it cannot use.

use std::sync::Arc;

use anyhow::Result;
use holdfast_certs::Credentials;
use holdfast_common::FORMAT_VERSION;
use holdfast_leader::link::limits::{PENDING_CONNECTIONS, REPORT_BYTES, REQUEST_BYTES};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;

use crate::fixture::{
    DELTA, Fleet, HELLO, MANY_SOCKETS, REPORT, frame, hello, request, until_closed,
};

#[tokio::test]
async fn strangers_get_nothing() -> Result<()> {
    let fleet = Fleet::new()?;
    let holder = fleet.holder().await?;
    holder.set("certificate/a", "private key")?;
    let request = request(&format!("holdfast/{FORMAT_VERSION}"));

    let plain = until_closed(
        TcpStream::connect(holder.address).await?,
        request.as_bytes(),
    )
    .await?;
    assert!(!plain.contains("HTTP"), "{plain}");

    // These clients trust the server, so any refusal is the server's.
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(
        fleet.identity().ready().await.bundle(),
    )?)?;
    let anonymous = ClientConfig::builder_with_provider(holdfast_testkit::certificate::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut foreign = anonymous.clone();
    let other_installation = Credentials::generate(&[])?.peer_client();
    foreign.client_auth_cert_resolver = other_installation.client_auth_cert_resolver.clone();
    for config in [anonymous, foreign] {
        let socket = TcpStream::connect(holder.address).await?;
        let name = "peer.holdfast.internal".try_into()?;
        // In TLS 1.3 the client finishes before the server has judged it.
        let tls = TlsConnector::from(Arc::new(config))
            .connect(name, socket)
            .await?;
        assert_eq!(until_closed(tls, request.as_bytes()).await?, "");
    }
    Ok(())
}

#[tokio::test]
async fn follower_takes_nothing_from_a_stranger() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let fleet = Fleet::new()?;
    let follower = fleet.follower("follower", listener.local_addr()?).await?;
    let refusal = Fleet::new()?
        .accept(&listener)
        .await
        .err()
        .map(|error| error.to_string());
    assert!(
        refusal
            .as_ref()
            .is_some_and(|text| text.contains("UnknownCA")),
        "{refusal:?}"
    );
    assert_eq!(follower.link.newest(), None);
    Ok(())
}

#[tokio::test]
async fn bad_requests_are_refused_and_closed() -> Result<()> {
    let fleet = Fleet::new()?;
    let holder = fleet.holder().await?;
    let long = format!(
        "GET /snapshots HTTP/1.1\r\nx: {}",
        "y".repeat(REQUEST_BYTES)
    );
    for (request, status) in [
        ("GET / HTTP/1.1\r\n\r\n", "404"),
        ("POST /snapshots HTTP/1.1\r\n\r\n", "405"),
        (
            "GET /snapshots HTTP/1.1\r\ncontent-length: 9999999999\r\n\r\n",
            "413",
        ),
        ("nonsense\r\n\r\n", "400"),
        (&long, "431"),
        (&request("holdfast/999"), "426"),
    ] {
        let reply = until_closed(fleet.dial(holder.address).await?.0, request.as_bytes()).await?;
        assert!(
            reply.starts_with(&format!("HTTP/1.1 {status}")),
            "{status}: {reply}"
        );
    }
    let unfinished = until_closed(fleet.dial(holder.address).await?.0, b"GET /snap").await?;
    assert_eq!(unfinished, "");
    Ok(())
}

#[tokio::test]
async fn bad_frames_end_their_stream_and_no_other() -> Result<()> {
    let fleet = Fleet::new()?;
    let holder = fleet.holder().await?;
    let follower = fleet.follower("follower", holder.address).await?;
    holder.set("route/a", "one")?;
    let greeting = frame(HELLO, &hello(None));
    for bytes in [
        &[HELLO, 255, 255, 255, 255][..],
        &frame(HELLO, &vec![b' '; REPORT_BYTES + 1]),
        &frame(HELLO, b"{"),
        &frame(REPORT, b"{}"),
        &greeting[..10],
    ] {
        assert_eq!(
            until_closed(fleet.upgrade(holder.address).await?.0, bytes).await?,
            ""
        );
    }
    for after_greeting in [frame(REPORT, b"7"), frame(DELTA, b"")] {
        let bytes = [&greeting[..], &after_greeting].concat();
        until_closed(fleet.upgrade(holder.address).await?.0, &bytes).await?;
    }
    follower.reaches(&holder.set("route/a", "two")?).await?;
    assert_eq!(holder.link.status().followers, 1);
    Ok(())
}

#[tokio::test]
async fn idle_connections_cannot_keep_a_replica_out() -> Result<()> {
    let _turn = MANY_SOCKETS.lock().await;
    let fleet = Fleet::new()?;
    let holder = fleet.holder().await?;
    let mut idle = Vec::new();
    for _ in 0..PENDING_CONNECTIONS + 10 {
        idle.push(TcpStream::connect(holder.address).await?);
    }
    // One attempt, with no retry.
    fleet.upgrade(holder.address).await?;
    for connection in idle {
        assert_eq!(until_closed(connection, b"").await?, "");
    }
    Ok(())
}
