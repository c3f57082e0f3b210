//! How evenly three shards divide 9,000 routes, and what a replica of one then needs.
//!
//! It has a cluster of its own, because the size is fixed and the sharder labels every Ingress.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdfast_testkit::wait::eventually_within;
use holdfast_testkit::{Cluster, Launch, Replica, chart, cluster, eventually, objects};
use serde_json::json;

use crate::bench::{Bench, in_parallel};
use crate::routes::{PUBLISHED_ADDRESS, Route};
use crate::usage::Usage;

const ROUTES: u32 = 9_000;
const SHARDS: [&str; 3] = ["a", "b", "c"];
const PATIENCE: Duration = Duration::from_secs(600);
/// Time for an audit, whose memory a replica may keep.
const REST: Duration = Duration::from_secs(4);

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let report = &bench.report;
    report.begin("sharding", ROUTES);
    let cluster = Cluster::start().await?;
    cluster.apply_yaml(chart::CRDS).await?;
    cluster
        .apply([objects::namespace(cluster::NAMESPACE)])
        .await?;
    in_parallel(0..ROUTES, async |index| {
        Route::new(index).create(&cluster).await
    })
    .await?;
    let kubeconfig = cluster.kubeconfig(cluster.admin())?;
    let launch = |name: &str| {
        Launch::cluster(&bench.holdfast, name, &kubeconfig)
            .flag("lease-name", name)
            .flag("publish-address", PUBLISHED_ADDRESS)
            .flag("audit-period", "2s")
            .quiet()
    };

    let whole = [launch("whole").spawn()?];
    let unsharded = report.record(
        "Sharding, memory unsharded, MiB",
        most_memory(&whole).await?,
    );
    drop(whole);

    let mut shards = Vec::new();
    for name in SHARDS {
        shards.push(
            launch(name)
                .flag("shard-ring", "edge")
                .flag("shard-name", name)
                .start()
                .await?,
        );
    }
    let mut ring = objects::object("holdfast.dev/v1alpha1", "ShardRing", "edge");
    ring["spec"] = json!({
        "resources": [{"group": "networking.k8s.io", "resource": "ingresses"}],
        "key": "Host",
    });
    eventually("the ring is stored", async || {
        cluster.apply([ring.clone()]).await
    })
    .await?;
    let began = Instant::now();
    let sharder = Launch::sharder(&bench.holdfast, "sharder", &kubeconfig)
        .quiet()
        .start()
        .await?;
    let largest = eventually_within(PATIENCE, "every Ingress is assigned", async || {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let status = cluster.get(&ring).await?["status"].take();
        let members = status["members"].as_array().into_iter().flatten();
        let counts: Vec<u64> = members.filter_map(|it| it["objects"].as_u64()).collect();
        let is_done =
            counts.iter().sum::<u64>() == u64::from(ROUTES) && status["movingObjects"] == 0;
        ensure!(is_done, "the status is {status}");
        Ok(counts.into_iter().max().unwrap_or_default())
    })
    .await?;
    report.record(
        "Sharding, assigning every Ingress, s",
        began.elapsed().as_secs_f64(),
    );
    let sharded = report.record(
        "Sharding, memory of the largest shard, MiB",
        most_memory(&shards).await?,
    );
    report.record(
        "Sharding, memory of the sharder, MiB",
        Usage::own(sharder.id()).memory()?,
    );

    let mean = f64::from(ROUTES) / SHARDS.len() as f64;
    report.at_most(
        "Routes on the largest of three shards / the mean",
        largest as f64 / mean,
        1.2,
    );
    report.at_most(
        "Memory of a shard's replica / an unsharded one's",
        sharded / unsharded,
        0.5,
    );
    Ok(())
}

/// The memory of the largest, with its HAProxy, once they serve the routes between them.
async fn most_memory(replicas: &[Replica]) -> Result<f64> {
    for route in (0..ROUTES * 9 / 10).step_by(20).map(Route::plain) {
        eventually_within(PATIENCE, "exactly one replica serves a route", async || {
            let mut serving = 0;
            for replica in replicas {
                serving += u32::from(replica.http().get(&route.host, "/").await?.status == 200);
            }
            ensure!(serving == 1, "{serving} serve {}", route.host);
            Ok(())
        })
        .await?;
    }
    tokio::time::sleep(REST).await;
    let mut sizes = replicas.iter().map(|it| Usage::tree(it.id()).memory());
    sizes.try_fold(0.0, |most: f64, size| Ok(most.max(size?)))
}
