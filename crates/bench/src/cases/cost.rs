//! The holder's processor time for a change, which must not grow with the cluster.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::bench::Bench;
use crate::change::{Kind, SAMPLES, Witness};
use crate::fleet::Fleet;
use crate::probe::Front;
use crate::usage::Usage;

const OWN: &str = "A change, holder's own CPU µs";

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let report = &bench.report;
    // The audit goes by the clock and not by the change. The case `idle` counts it.
    let fleet = Fleet::start_with(bench, 2, |launch| launch.flag("audit-period", "1h")).await?;
    let holder = fleet.replicas[fleet.holder().await?].id();
    let (own, tree) = (Usage::own(holder), Usage::tree(holder));
    // The first snapshot is still on its way to the disk.
    tokio::time::sleep(Duration::from_secs(1)).await;
    // Probes of the admin port would count as our own time.
    let fronts = fleet.fronts().into_iter().map(|front| Front {
        admin: None,
        ..front
    });
    let mut witness = Witness::Proxies(fronts.collect());
    let before = (own.cpu()?, tree.cpu()?);
    for kind in Kind::ALL {
        witness.sample(bench, || kind.change(bench)).await?;
    }
    // Each new Ingress is deleted again, which is a fourth change.
    let each = |millis: f64| millis * 1e3 / f64::from(4 * SAMPLES);
    let cost = report.record(OWN, each(own.cpu()? - before.0));
    report.record(
        "A change, its HAProxy's CPU µs with the probes",
        each(tree.cpu()? - before.1) - cost,
    );

    let size = bench.base();
    if size != bench.size {
        let series = report.series(OWN);
        let base = series
            .get(&size)
            .context("the smaller size has no figure")?;
        report.at_most(
            &format!("CPU for a change / that at {size} routes"),
            cost / base,
            2.0,
        );
    }
    Ok(())
}
