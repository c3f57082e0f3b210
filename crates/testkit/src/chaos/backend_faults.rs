//! Faults of one tenant's backend. The workload's own hosts are the bystanders.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Rig;
use super::member::CONNECTIONS;
use crate::namespace::{self, Silence};
use crate::objects::Ingress;
use crate::{Echo, Load, LoadPlan, Request, eventually, objects};

const HOST: &str = "sick.test";

pub(super) async fn silent(rig: &mut Rig) -> Result<Duration> {
    let (echoes, objects) = install(rig, &[]).await?;
    let load = gets(rig, "/", 3).start();
    load.advance(100).await?;
    let _silence = Silence::of(echoes[0].address())?;
    let took = await_ejected(rig, &[echoes[0].address()]).await?;
    finish(rig, load, objects).await.map(|()| took)
}

pub(super) async fn refusing(rig: &mut Rig) -> Result<Duration> {
    let (mut echoes, objects) = install(rig, &[]).await?;
    let load = gets(rig, "/", 3).start();
    load.advance(100).await?;
    let gone = Vec::from_iter(echoes.drain(1..).map(|it| it.address()));
    let took = await_ejected(rig, &gone).await?;
    finish(rig, load, objects).await.map(|()| took)
}

pub(super) async fn hung(rig: &mut Rig) -> Result<Duration> {
    let (echoes, objects) = install(rig, &[]).await?;
    let flood = LoadPlan {
        targets: vec![rig.members[0].replica.http()],
        pause: Duration::from_millis(500),
        ..gets(rig, "/?download=100000&hold", CONNECTIONS + 50)
    };
    let flood = flood.start();
    flood.advance(100).await?;
    let took = rig.time_a_change(None).await?;
    let report = flood.report();
    let is_shed = report.failures.keys().all(|it| it.ends_with("status 503"));
    ensure!(report.answers.is_empty() && is_shed, "{report}");
    echoes.iter().for_each(Echo::release);
    flood.stop().await;
    let load = gets(rig, "/", 1).start();
    finish(rig, load, objects).await.map(|()| took)
}

pub(super) async fn path_fails(rig: &mut Rig) -> Result<Duration> {
    let (echoes, objects) = install(rig, &[("holdfast.dev/eject-on-errors", "2")]).await?;
    let load = gets(rig, "/", 3).start();
    let failing = LoadPlan {
        pause: Duration::from_millis(2),
        ..gets(rig, "/?status=500", 3)
    };
    let failing = failing.start();
    let took = await_ejected(rig, &Vec::from_iter(echoes.iter().map(Echo::address))).await?;
    load.advance(100).await?;
    failing.stop().await;
    finish(rig, load, objects).await.map(|()| took)
}

pub(super) async fn headers_overflow(rig: &mut Rig) -> Result<Duration> {
    let (_echoes, objects) = install(rig, &[("holdfast.dev/backend-protocol", "GRPC")]).await?;
    let load = gets(rig, "/", 3).start();
    let sizes = (37_000..48_000).step_by(500);
    let large = LoadPlan {
        requests: Vec::from_iter(sizes.map(|it| Request::get(HOST, &format!("/?padding={it}")))),
        ..gets(rig, "/", 3)
    };
    let large = large.start();
    large.advance(200).await?;
    let took = rig.time_a_change(None).await?;
    let report = large.stop().await;
    let is_refused = report.failures.keys().all(|it| it.ends_with("status 502"));
    ensure!(report.answers.is_empty() && is_refused, "{report}");
    finish(rig, load, objects).await.map(|()| took)
}

pub(super) async fn authentication_hangs(rig: &mut Rig) -> Result<Duration> {
    // Its queue takes connections, and nothing ever reads them.
    let server = tokio::net::TcpListener::bind((namespace::next_ipv4(), 0)).await?;
    let url = format!("http://{}/", server.local_addr()?);
    let (_echoes, objects) = install(rig, &[("holdfast.dev/auth-url", &url)]).await?;
    let flood = LoadPlan {
        targets: vec![rig.members[0].replica.http()],
        pause: Duration::from_millis(500),
        ..gets(rig, "/", CONNECTIONS + 50).without_keep_alive()
    };
    let flood = flood.start();
    flood.advance(100).await?;
    let took = rig.time_a_change(None).await?;
    drop(server);
    let report = flood.stop().await;
    ensure!(report.answers.is_empty(), "{report}");
    rig.cluster.delete(objects.into_iter().rev()).await?;
    Ok(took)
}

async fn install(rig: &mut Rig, annotations: &[(&str, &str)]) -> Result<(Vec<Echo>, Vec<Value>)> {
    let mut echoes = Vec::new();
    for name in ["one", "two", "three"] {
        echoes.push(Echo::start(name).await?);
    }
    let addresses = Vec::from_iter(echoes.iter().map(Echo::address));
    let mut all = objects::backend("sick", &addresses).to_vec();
    let mut ingress = Ingress::new("sick").prefix(HOST, "/", "sick");
    for (key, value) in annotations {
        ingress = ingress.annotation(key, value);
    }
    all.push(ingress.build());
    rig.cluster.apply(all.clone()).await?;
    rig.converge(None).await?;
    Ok((echoes, all))
}

fn gets(rig: &Rig, path: &str, connections: usize) -> LoadPlan {
    let targets = rig.members.iter().map(|it| it.replica.http());
    LoadPlan {
        requests: vec![Request::get(HOST, path)],
        connections,
        pause: Duration::from_millis(20),
        ..LoadPlan::new(targets, HOST, path)
    }
}

/// The time until every replica has ejected these.
async fn await_ejected(rig: &Rig, endpoints: &[SocketAddr]) -> Result<Duration> {
    let began = Instant::now();
    for member in &rig.members {
        eventually("the endpoints are ejected", async || {
            let ejected = member.replica.status().await?.0["haproxy"]["ejected"].to_string();
            let is_named = |endpoint: &SocketAddr| ejected.contains(&endpoint.to_string());
            ensure!(endpoints.iter().all(is_named), "{ejected} are");
            Ok(())
        })
        .await?;
    }
    Ok(began.elapsed())
}

/// Fails if any request to the sick backend did.
async fn finish(rig: &Rig, load: Load, objects: Vec<Value>) -> Result<()> {
    load.finish().await?;
    rig.cluster.delete(objects.into_iter().rev()).await
}
