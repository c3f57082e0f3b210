//! An Ingress for every route at once, under traffic, and then a new replica.
//!
//! The burst is of a class of its own, so its replicas start empty although the cluster is full.

use std::time::Instant;

use anyhow::{Result, ensure};
use holdfast_testkit::{Launch, Load};
use serde_json::Value;

use crate::bench::{Bench, in_parallel};
use crate::change::{Change, Witness};
use crate::fleet::Fleet;
use crate::routes::{CLASS_KEY, Route};
use crate::samples::{Samples, millis};

const CLASS: &str = "burst";

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let (report, cluster) = (&bench.report, &bench.cluster);
    let flags = |launch: Launch| launch.flag("ingress-class", CLASS);
    let steady = Route::spare(0);
    cluster.create(&ingress(&steady)).await?;
    let mut fleet = Fleet::start_with(bench, 2, flags).await?;
    let load = Load::start(fleet.replicas.iter().map(|it| it.http()), &steady.host, "/");
    let renders = fleet.total("/renders").await?;

    let (began, all) = (Instant::now(), || (0..bench.size).map(Route::new));
    in_parallel(all(), async |route| cluster.create(&ingress(&route)).await).await?;
    report.record("Burst, writing it, ms", millis(began.elapsed()));
    let mut last = Change::ingress(&Route::spare(1));
    last.object = ingress(&Route::spare(1));
    let mut witness = Witness::Proxies(fleet.fronts());
    report.record(
        "Burst, one more Ingress at its end, ms",
        last.time(bench, &mut witness).await?,
    );
    let renders = fleet.total("/renders").await? - renders;
    report.check(
        "Burst: renders",
        renders.to_string(),
        "fewer than its Ingresses",
        renders < bench.size.into(),
    );

    let mut samples = Samples::default();
    for _ in 0..20 {
        samples.push(
            Change::endpoints(bench, &steady)
                .time(bench, &mut witness)
                .await?,
        );
    }
    report.record(
        "Burst, endpoint change behind its status writes, median ms",
        samples.median(),
    );
    let writes = cluster.writes()?;
    let statuses = writes
        .iter()
        .filter(|it| it.resource == "ingresses/status" && it.name.starts_with(CLASS));
    let queued = f64::from(bench.size) - statuses.count() as f64;
    report.at_least(
        "Burst: status writes that 20 endpoint changes overtook",
        queued,
        1.0,
    );

    let began = Instant::now();
    fleet.add(bench, flags)?;
    fleet.settle().await?;
    report.record(
        "Burst, a new replica after it, ms to ready",
        millis(began.elapsed()),
    );
    for replica in &fleet.replicas {
        let mut connection = replica.http().connect().await?;
        for route in all() {
            let request = holdfast_testkit::Request::get(&route.host, "/");
            let status = connection.send(&request).await?.status;
            ensure!(
                status == if route.has_tls { 308 } else { 200 },
                "{} answers {status}",
                route.host
            );
        }
    }
    report.none("Burst: failed requests", load.stop().await.failed());
    report.none("Burst: reloads", fleet.reloads().await?);

    drop(fleet);
    let made = all().chain([steady, Route::spare(1)]);
    in_parallel(made, async |route| cluster.delete([ingress(&route)]).await).await
}

fn ingress(route: &Route) -> Value {
    let name = format!("{CLASS}-{}", route.name);
    route
        .ingress_named(&name)
        .annotation(CLASS_KEY, CLASS)
        .build()
}
