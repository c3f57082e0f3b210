//! What three replicas cost while nothing happens.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::fleet::Fleet;
use crate::samples::{Samples, millis};
use crate::usage::Usage;

/// One period of the audit, so that exactly one is counted.
const WINDOW: Duration = Duration::from_secs(30);
const SETTLING: Duration = Duration::from_secs(4);

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let fleet = Fleet::start(bench, 3).await?;
    tokio::time::sleep(SETTLING).await;
    let usages = Vec::from_iter(fleet.replicas.iter().map(|it| Usage::tree(it.id())));
    let before: Vec<f64> = usages.iter().map(Usage::cpu).collect::<Result<_>>()?;
    let (earlier_writes, began) = (bench.cluster.writes()?.len(), Instant::now());
    tokio::time::sleep(WINDOW).await;
    let mut shares = Samples::default();
    for (usage, before) in usages.iter().zip(before) {
        shares.push((usage.cpu()? - before) / millis(began.elapsed()) * 100.0);
    }
    let writes = bench.cluster.writes()?.split_off(earlier_writes);
    ensure!(
        !writes.is_empty(),
        "the audit log does not even show the Lease's renewals"
    );

    let report = &bench.report;
    let most = report.record(
        "Idle, busiest replica with HAProxy, % of a core",
        shares.most(),
    );
    report.check(
        "Idle: % of a core",
        format!("{most:.2}"),
        "under 1",
        most < 1.0,
    );
    let others = writes.iter().filter(|write| write.resource != "leases");
    report.none(
        "Idle: API writes but the Lease's",
        others.count().try_into()?,
    );
    Ok(())
}
