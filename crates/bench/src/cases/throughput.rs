//! Requests a second through one replica, a hand-written HAProxy and Traefik.

use anyhow::{Context, Result};

use crate::bench::Bench;
use crate::fleet::Fleet;
use crate::haproxy::Haproxy;
use crate::rate::{Runner, race};
use crate::routes::Route;
use crate::traefik::{Throttle, Traefik};

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let report = &bench.report;
    let fleet = Fleet::start(bench, 1).await?;
    let (_haproxy, floor) = Haproxy::floor().await?;
    let mut fronts = vec![
        ("Holdfast", fleet.fronts()[0]),
        ("hand-written HAProxy", floor),
    ];
    let mut traefik = None;
    if bench.with_traefik {
        let started = Traefik::start(bench, Throttle::Default).await?;
        let traefik = traefik.insert(started.context("Traefik timed out")?);
        traefik.settle().await?;
        fronts.push(("Traefik", traefik.front));
    }
    let uncounted = Fleet::start_with(bench, 1, |it| it.flag("traffic-metrics", "false")).await?;
    fronts.push(("Holdfast without traffic metrics", uncounted.fronts()[0]));
    for (scheme, route) in [
        ("HTTP", Route::plain(bench.size / 2)),
        ("HTTPS", Route::secure(bench.size / 20)),
    ] {
        let runner = |&(who, front): &(&str, _)| {
            Runner::new(&format!("{scheme}, {who}"), front, &route, "/")
        };
        let rates = race(report, &Vec::from_iter(fronts.iter().map(runner))).await?;
        report.at_least(
            &format!("{scheme} rate / hand-written HAProxy's"),
            rates[0] / rates[1],
            0.85,
        );
        if bench.with_traefik && !route.has_tls {
            report.at_least("HTTP rate / Traefik's", rates[0] / rates[2], 4.0);
        }
    }
    Ok(())
}
