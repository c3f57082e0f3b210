//! From the holder's end to a new route being served by the other two replicas.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdfast_testkit::{Launch, Signal, eventually};

use crate::bench::Bench;
use crate::change::{Kind, Witness};
use crate::fleet::Fleet;
use crate::probe::PATIENCE;
use crate::samples::{Samples, millis};

/// The default of `--lease-duration`.
const LEASE_MILLIS: f64 = 5_000.0;
const ROUNDS: u32 = 3;

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let report = &bench.report;
    report.none(
        "Takeover: commands and reloads that it sends HAProxy",
        sent_by_a_takeover(bench).await?,
    );
    let warm = rounds(bench, "warm", Signal::SIGTERM).await?.median();
    report.record("Takeover after SIGTERM, warm, median ms", warm);
    let cold = rounds(bench, "cold", Signal::SIGTERM).await?.median();
    report.record("Takeover after SIGTERM, cold, median ms", cold);
    let killed = rounds(bench, "warm", Signal::SIGKILL).await?.most();
    report.record("Takeover after SIGKILL, warm, slowest ms", killed);
    report.at_least("Takeover after SIGTERM: cold / warm", cold / warm, 5.0);
    report.at_most("Takeover after SIGKILL: ms", killed, LEASE_MILLIS + 500.0);
    Ok(())
}

async fn rounds(bench: &Bench, standby: &str, signal: Signal) -> Result<Samples> {
    let flags = |launch: Launch| launch.flag("standby", standby);
    let mut fleet = Fleet::start_with(bench, 2, flags).await?;
    let mut samples = Samples::default();
    for round in 0..ROUNDS {
        fleet.add(bench, flags)?;
        fleet.settle().await?;
        // Each round meets another moment of the second between two renewals.
        tokio::time::sleep(Duration::from_secs(1) * (round + 1) / ROUNDS).await;
        let mut holder = fleet.replicas.remove(fleet.holder().await?);
        let change = Kind::Ingress.change(bench)?;
        let began = Instant::now();
        if signal == Signal::SIGKILL {
            holder.kill();
        } else {
            holder.signal(signal)?;
            // Otherwise the old holder might be the one that renders the route.
            while holder.status().await?.leads() {
                ensure!(began.elapsed() < PATIENCE, "the holder does not step down");
            }
        }
        change
            .time(bench, &mut Witness::Proxies(fleet.fronts()))
            .await?;
        samples.push(millis(began.elapsed()));
        change.undo(bench).await?;
    }
    Ok(samples)
}

async fn sent_by_a_takeover(bench: &Bench) -> Result<u64> {
    let mut fleet = Fleet::start(bench, 3).await?;
    let mut holder = fleet.replicas.remove(fleet.holder().await?);
    let sent =
        async || anyhow::Ok(fleet.total("/haproxy/commands").await? + fleet.reloads().await?);
    let before = sent().await?;
    let old = holder.status().await?.text("/config/version")?.to_owned();
    holder.signal(Signal::SIGTERM)?;
    eventually("both have applied the new holder's snapshot", async || {
        for replica in &fleet.replicas {
            ensure!(
                replica.status().await?.text("/config/version")? != old,
                "one has not"
            );
        }
        Ok(())
    })
    .await?;
    Ok(sent().await? - before)
}
