//! 10,000 changes of every kind, most of them to the very routes that carry traffic.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use holdfast_testkit::{Load, LoadPlan, Request};

use crate::bench::Bench;
use crate::change::{Change, Kind, Witness};
use crate::fleet::Fleet;
use crate::routes::Route;

const WRITERS: u32 = 5;
/// A writer's round is eight writes.
const ROUNDS: u32 = 10_000 / 8 / WRITERS;

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let fleet = Fleet::start(bench, 3).await?;
    let mut loads: Vec<Load> = Vec::new();
    for writer in 0..WRITERS {
        let (plain, secure) = (Route::plain(writer).host, Route::secure(writer).host);
        let mut http = LoadPlan::new(fleet.replicas.iter().map(|it| it.http()), &plain, "/");
        http.pause *= 2;
        http.requests.push(Request::get(&plain, "/extra"));
        let https = LoadPlan::new(
            fleet.replicas.iter().map(|it| it.https(&secure)),
            &secure,
            "/",
        );
        // New connections are the ones that meet a certificate as it is replaced.
        let https = LoadPlan {
            pause: https.pause * 25,
            ..https.without_keep_alive()
        };
        loads.extend([http, https].map(|plan| {
            LoadPlan {
                connections: 1,
                ..plan
            }
            .start()
        }));
    }
    let began = Instant::now();
    try_join_all((0..WRITERS).map(|writer| write(bench, writer))).await?;
    let seconds = began.elapsed().as_secs_f64();
    for kind in Kind::ALL {
        let change = kind.change(bench)?;
        let took = change
            .time(bench, &mut Witness::Proxies(fleet.fronts()))
            .await?;
        change.undo(bench).await?;
        ensure!(
            took.is_finite(),
            "the replicas have stopped following changes"
        );
    }

    let (report, mut sent, mut failed) = (&bench.report, 0, 0);
    for load in loads {
        let counts = load.stop().await;
        if counts.failed() > 0 {
            report.progress(&counts.to_string());
        }
        (sent, failed) = (sent + counts.sent(), failed + counts.failed());
    }
    report.record("Churn, changes a second", 10_000.0 / seconds);
    report.record("Churn, requests sent", sent as f64);
    report.none("10,000 changes: reloads", fleet.reloads().await?);
    report.none("10,000 changes: failed requests", failed);
    Ok(())
}

async fn write(bench: &Bench, writer: u32) -> Result<()> {
    let (plain, secure) = (Route::plain(writer), Route::secure(writer));
    for round in 0..ROUNDS {
        let spare = Route::spare(round * WRITERS + writer);
        let new = Change::ingress(&spare);
        new.write(bench).await?;
        let with_path = plain.ingress().prefix(&plain.host, "/extra", &spare.name);
        bench.cluster.replace(&with_path.build()).await?;
        Change::endpoints(bench, &plain).write(bench).await?;
        Change::certificate(&secure)?.write(bench).await?;
        Change::endpoints(bench, &secure).write(bench).await?;
        bench.cluster.replace(&plain.ingress().build()).await?;
        new.undo(bench).await?;
        Kind::Endpoints.change(bench)?.write(bench).await?;
    }
    Ok(())
}
