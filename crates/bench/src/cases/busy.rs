//! The time to a new route while endpoints change elsewhere.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use crate::bench::Bench;
use crate::change::{Change, Kind, Witness};
use crate::fleet::Fleet;
use crate::routes::Route;

const PERIOD: Duration = Duration::from_millis(10);

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let report = &bench.report;
    let fleet = Fleet::start(bench, 3).await?;
    let mut witness = Witness::Proxies(fleet.fronts());
    let quiet = witness
        .sample(bench, || Kind::Ingress.change(bench))
        .await?;
    drop(fleet);

    // A new fleet, so that here too every timed Ingress brings a backend that HAProxy has not seen.
    let fleet = Fleet::start(bench, 3).await?;
    let (began, written, done) = (Instant::now(), Cell::new(0), Cell::new(false));
    let elsewhere = stream::iter(0..)
        .then(async |nth: u32| {
            tokio::time::sleep_until((began + PERIOD * nth).into()).await;
            Ok(Change::endpoints(bench, &Route::new(nth % bench.size)))
        })
        .take_while(|_| std::future::ready(!done.get()))
        .try_for_each_concurrent(16, async |change| {
            written.update(|count| count + 1);
            change.write(bench).await
        });
    let timing = async {
        let mut witness = Witness::Proxies(fleet.fronts());
        let samples = witness.sample(bench, || Kind::Ingress.change(bench)).await;
        done.set(true);
        samples
    };
    let ((), busy) = tokio::try_join!(elsewhere, timing)?;
    report.record(
        "Busy, endpoint changes a second",
        f64::from(written.get()) / began.elapsed().as_secs_f64(),
    );
    report.record("Busy, new Ingress before, median ms", quiet.median());
    report.record("Busy, new Ingress meanwhile, median ms", busy.median());
    report.at_most(
        "New Ingress: busy median / quiet median",
        busy.median() / quiet.median(),
        2.0,
    );
    Ok(())
}
