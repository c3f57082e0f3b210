//! Clients that take more of a replica than is good for it. Other hosts are the bystanders.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::Rig;
use super::member::CONNECTIONS;
use super::memory_limit::MemoryLimit;
use super::workload::PLAIN_HOST;
use crate::{Echo, Launch, LoadPlan, Manifests, Request, eventually, objects, throughout};

const LIMIT: u64 = 256 << 20;
const DOWNLOAD: &str = "/?download=100000000";

pub(super) async fn idle_clients(rig: &mut Rig) -> Result<Duration> {
    let (mut idle, request) = (Vec::new(), Request::get(PLAIN_HOST, "/"));
    for _ in 0..CONNECTIONS + 100 {
        let mut connection = rig.members[0].replica.http().connect().await?;
        ensure!(connection.send(&request).await?.status == 200);
        idle.push(connection);
    }
    rig.time_a_change(None).await
}

/// The rig's replicas are given their number of connections, so this takes one that works it out.
pub(super) async fn slow_readers(rig: &mut Rig, protocol: &str) -> Result<Duration> {
    let (limit, manifests) = (MemoryLimit::new(LIMIT)?, Manifests::new()?);
    let (files, web) = (Echo::start("files").await?, Echo::start("web").await?);
    let mut all = vec![objects::ingress_class(objects::CLASS, false)];
    for echo in [&files, &web] {
        let name = echo.name();
        all.extend(objects::backend(name, &[echo.address()]));
        let ingress =
            objects::Ingress::new(name).annotation("holdfast.dev/backend-protocol", protocol);
        all.push(ingress.prefix(&format!("{name}.test"), "/", name).build());
    }
    manifests.write("all.yaml", all)?;
    let launch = Launch::manifests(&rig.binary, manifests.path()).quiet();
    let replica = launch.under(&["sh", "-c", &limit.script(), "sh"]);
    let replica = replica.start().await?;
    let (address, before) = (replica.addresses().http, replica.status().await?.haproxy()?);
    let bystander = LoadPlan {
        connections: 1,
        pause: Duration::from_millis(20),
        ..LoadPlan::new([replica.http()], PLAIN_HOST, "/")
    };
    let bystander = bystander.without_keep_alive().start();
    let undisturbed = async || {
        let now = replica.status().await?.haproxy()?;
        ensure!(now == before, "{now:?}");
        Ok(())
    };
    let (held, what) = (Duration::from_secs(5), "HAProxy lives");

    let readers = try_join_all((0..1000).map(|_| http1_reader(address))).await?;
    throughout(held, what, undisturbed).await?;
    drop(readers);
    eventually("the route serves again", async || {
        replica.check_route("files.test", "/", "files").await
    })
    .await?;
    let readers = try_join_all((0..40).map(|_| http2_reader(address))).await?;
    throughout(held, what, undisturbed).await?;
    drop(readers);

    let began = Instant::now();
    replica.await_route("files.test", "/", "files").await?;
    let took = began.elapsed();
    bystander.finish().await?;
    let peak = limit.peak()?;
    ensure!(peak < LIMIT, "the replica reached its limit");
    ensure!(peak > LIMIT / 4, "the readers held only {peak} bytes");
    drop(replica);
    eventually("the cgroup is empty", async || limit.remove()).await?;
    Ok(took)
}

/// Asks for a download, and reads no further than its status.
async fn http1_reader(address: SocketAddr) -> Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(4096)?;
    let mut stream = socket.connect(address).await?;
    let request = format!("GET {DOWNLOAD} HTTP/1.1\r\nHost: files.test\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    stream.read_exact(&mut [0; 12]).await?;
    Ok(stream)
}

/// Asks for a hundred downloads on one connection, and reads only their heads.
async fn http2_reader(address: SocketAddr) -> Result<impl Sized> {
    let socket = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
        .initial_stream_window_size(4096)
        .handshake(socket)
        .await?;
    let (mut task, mut answers) = (JoinSet::new(), Vec::new());
    task.spawn(connection);
    for _ in 0..100 {
        let request = http::Request::get(format!("http://files.test{DOWNLOAD}"));
        answers.push(sender.send_request(request.body(String::new())?));
    }
    Ok((task, try_join_all(answers).await?))
}
