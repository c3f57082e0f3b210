//! The holder's processor time for a change, which must not grow with the cluster.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::bench::Bench;
use crate::change::{Kind, SAMPLES, Witness};
use crate::fleet::Fleet;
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
    let before = (own.cpu()?, tree.cpu()?);
    for kind in Kind::ALL {
        let mut witness = Witness::Proxies(fleet.fronts());
        witness.sample(bench, || kind.change(bench)).await?;
    }
    // Each new Ingress is deleted again, which is a fourth change.
    let each = |millis: f64| millis * 1e3 / f64::from(4 * SAMPLES);
    let cost = report.record(OWN, each(own.cpu()? - before.0));
    report.record(
        "A change, its HAProxy's CPU µs with the probes",
        each(tree.cpu()? - before.1) - cost,
    );

    if bench.is_largest() && bench.sizes.len() > 1 {
        let series = report.series(OWN);
        let base = series.iter().rfind(|(size, _)| **size * 100 <= bench.size);
        let (size, base) = base
            .or(series.first_key_value())
            .context("nothing was recorded")?;
        report.at_most(
            &format!("CPU for a change / that at {size} routes"),
            cost / base,
            2.0,
        );
    }
    Ok(())
}
