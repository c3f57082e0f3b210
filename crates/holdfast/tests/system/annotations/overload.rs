//! A backend that hangs, idle clients, and what reuse may cost.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream::FuturesUnordered};
use holdfast_testkit::{Launch, Request, eventually};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::health::service;
use super::mock::{self, vacant};
use super::stage::{Stage, play_with};
use crate::metrics::{await_requests, scrape, value};

const LIMIT: u32 = 256;

fn small(launch: Launch) -> Launch {
    launch.flag("max-connections", LIMIT.to_string())
}

/// A server that never answers, and the number of requests that it has had.
async fn hung() -> Result<(SocketAddr, Arc<AtomicU32>)> {
    let count = Arc::new(AtomicU32::new(0));
    let seen = count.clone();
    let address = mock::start(None, move |_| {
        seen.fetch_add(1, Ordering::Relaxed);
        std::future::pending()
    });
    Ok((address.await?, count))
}

/// Sends twice the replica's limit in requests over a few HTTP/2 connections, until each is either
/// with the server or has had 503. Checks a bystander meanwhile, and gives the server's share.
async fn flood(stage: &Stage, name: &str, held: &AtomicU32) -> Result<u32> {
    let (mut answers, mut connections) = (FuturesUnordered::new(), tokio::task::JoinSet::new());
    let before = held.load(Ordering::Relaxed);
    for _ in 0..8 {
        let socket = TokioIo::new(TcpStream::connect(stage.replica.addresses().http).await?);
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await?;
        connections.spawn(connection);
        for _ in 0..LIMIT / 4 {
            let request = http::Request::get(format!("http://{name}.test/"));
            answers.push(sender.send_request(request.body(String::new())?));
        }
    }
    let mut refused = 0;
    let share = eventually("each request is held or refused", async || {
        while let Some(Some(answer)) = futures::FutureExt::now_or_never(answers.next()) {
            refused += u32::from(answer?.status() == 503);
        }
        let share = held.load(Ordering::Relaxed) - before;
        ensure!(share + refused == 2 * LIMIT, "{share} and {refused} are");
        Ok(share)
    })
    .await?;
    stage
        .replica
        .check_route("neighbour.test", "/", "web")
        .await?;
    Ok(share)
}

#[test]
fn a_backend_that_hangs_has_only_its_share_and_only_its_route_suffers() {
    play_with(small, async |stage| {
        let (backend, requests) = hung().await?;
        stage.apply(service("hung", &[backend], &[])).await?;

        let share = flood(stage, "hung", &requests).await?;
        ensure!(
            (LIMIT * 85 / 100..LIMIT * 95 / 100).contains(&share),
            "{share}"
        );
        let series =
            r#"shed_requests_total{namespace="default",kind="Ingress",name="hung",service="hung"}"#;
        eventually("the refusals are counted", async || {
            let shed = value(&scrape(&stage.replica).await?, series)?;
            ensure!(shed == f64::from(2 * LIMIT - share), "{shed} are");
            Ok(())
        })
        .await?;
        // The clients have left, which frees their places and sends nothing again.
        eventually("the places are free", async || {
            let text = scrape(&stage.replica).await?;
            let ended = r#"request_duration_seconds_count{namespace="default",kind="Ingress",name="hung",service="hung"}"#;
            ensure!(value(&text, ended)? == f64::from(2 * LIMIT));
            Ok(())
        })
        .await?;
        ensure!(requests.load(Ordering::Relaxed) == share);
        Ok(())
    });
}

#[test]
fn websockets_that_pass_through_haproxy_twice_leave_room_for_others() {
    play_with(small, async |stage| {
        let h2c = service("h2c", &[stage.web.address()], &["backend-protocol: GRPC"]);
        stage.apply(h2c).await?;
        let (http, mut open) = (stage.replica.http(), Vec::new());
        let refusal = loop {
            match http.websocket("h2c.test", "/").await {
                Ok(socket) if open.len() < LIMIT as usize => open.push(socket),
                other => break format!("{:#}", other.err().context("none is refused")?),
            }
        };
        ensure!(refusal.contains("503"), "{refusal}");
        ensure!(
            open.len() as u32 > LIMIT * 4 / 10,
            "{} are open",
            open.len()
        );
        stage
            .replica
            .check_route("neighbour.test", "/", "web")
            .await
    });
}

#[test]
fn idle_connections_leave_room_for_new_clients() {
    play_with(small, async |stage| {
        let (mut idle, request) = (Vec::new(), Request::get("neighbour.test", "/"));
        for _ in 0..LIMIT + 50 {
            let mut connection = stage.replica.http().connect().await?;
            ensure!(connection.send(&request).await?.outcome() == "web");
            idle.push(connection);
        }
        stage.replica.await_log(&["near their limit"]).await?;
        let text = scrape(&stage.replica).await?;
        ensure!(value(&text, "haproxy_max_connections")? == f64::from(LIMIT));
        ensure!(value(&text, "haproxy_connections")? > f64::from(LIMIT) * 0.9);
        Ok(())
    });
}

/// A backend that reads each request whole, and dies over those for `/die`. It counts connections.
async fn fragile() -> Result<(SocketAddr, Arc<AtomicU32>)> {
    let (address, count) = (vacant(), Arc::new(AtomicU32::new(0)));
    let (listener, seen) = (TcpListener::bind(address).await?, count.clone());
    let serve = async |mut socket: TcpStream, seen: Arc<AtomicU32>| {
        let mut is_new = true;
        loop {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.push(socket.read_u8().await?);
            }
            seen.fetch_add(std::mem::take(&mut is_new).into(), Ordering::Relaxed);
            if head.split(|it| *it == b' ').nth(1) == Some(b"/die") {
                return anyhow::Ok(());
            }
            socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?;
        }
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket, seen.clone()));
        }
    });
    Ok((address, count))
}

#[test]
fn connections_are_reused_unless_that_could_have_a_post_sent_twice() {
    play_with(
        |launch| launch.flag("threads", "1").flag("access-log", "text"),
        async |stage| {
            let (backend, connections) = fragile().await?;
            let usual = service("usual", &[backend], &[]);
            let once = service("once", &[backend], &["holdfast.dev/send-once: true"]);
            stage.apply([usual, once].concat()).await?;
            let http = stage.replica.http();
            for _ in 0..100 {
                ensure!(http.get("usual.test", "/").await?.status == 204);
            }
            let opened = connections.load(Ordering::Relaxed);
            ensure!(opened < 20, "100 clients took {opened} connections");
            let post = |host| Request::post(host, "/die", []);
            ensure!(http.send(&post("usual.test")).await?.status == 502);

            // A closed connection is what leads a browser to send its request again.
            for (host, answer) in [("once.test", Some(502)), ("usual.test", None)] {
                let mut client = http.connect().await?;
                ensure!(client.send(&Request::get(host, "/")).await?.status == 204);
                let found = client.send(&post(host)).await.ok().map(|it| it.status);
                ensure!(found == answer, "{host} gave {found:?}");
            }
            let before = connections.load(Ordering::Relaxed);
            let delete = Request::new("DELETE", "once.test", "/die");
            ensure!(http.send(&delete).await?.status == 502);
            ensure!(connections.load(Ordering::Relaxed) == before + 1);
            if stage.is_current {
                await_requests(&stage.replica, ("usual", "usual"), "other", 1).await?;
                let words = ["usual.test", "method=\"POST\"", "status=0"];
                stage.replica.await_log(&words).await?;
            }
            Ok(())
        },
    );
}

#[test]
fn a_further_try_takes_no_idle_connection() {
    play_with(
        |launch| launch.flag("threads", "1"),
        async |stage| {
            // It answers once on each connection, as if a NAT had forgotten those that were idle.
            let (address, together) = (vacant(), Arc::new(tokio::sync::Barrier::new(8)));
            let listener = TcpListener::bind(address).await?;
            let serve = async |mut socket: TcpStream, together: Arc<tokio::sync::Barrier>| {
                let mut head = [0; 4096];
                let length = socket.read(&mut head).await?;
                if head[..length].starts_with(b"GET /together") {
                    together.wait().await;
                }
                socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?;
                anyhow::Ok(socket.read(&mut head).await?)
            };
            tokio::spawn(async move {
                while let Ok((socket, _)) = listener.accept().await {
                    tokio::spawn(serve(socket, together.clone()));
                }
            });
            stage.apply(service("stale", &[address], &[])).await?;
            let http = stage.replica.http();
            let fill = (0..8).map(|_| http.get("stale.test", "/together"));
            futures::future::try_join_all(fill).await?;
            ensure!(http.get("stale.test", "/").await?.status == 204);
            Ok(())
        },
    );
}
