//! Requests a second, flat out over keep-alive connections.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use holdfast_testkit::{Request, Target};
use tokio::task::JoinSet;

use crate::probe::Front;
use crate::report::Report;
use crate::routes::Route;
use crate::samples::Samples;
use crate::usage::Usage;

const CONNECTIONS: usize = 32;
const ROUND: Duration = Duration::from_millis(700);
const ROUNDS: usize = 7;

/// One URL on one proxy.
pub(crate) struct Runner {
    name: String,
    target: Target,
    request: Request,
    usage: Usage,
}

impl Runner {
    /// Uses HTTPS if the route has a certificate.
    pub(crate) fn new(name: &str, front: Front, route: &Route, path: &str) -> Self {
        let target = match route.has_tls {
            true => Target::tls(front.https, &route.host),
            false => Target::plain(front.http),
        };
        let request = Request::get(&route.host, path);
        Self {
            name: name.to_owned(),
            target,
            request,
            usage: Usage::tree(front.process),
        }
    }

    /// Gives requests a second, and the proxy's processor time for each in microseconds.
    async fn round(&self) -> Result<(f64, f64)> {
        let connections = try_join_all((0..CONNECTIONS).map(|_| self.target.connect())).await?;
        let (began, cpu) = (Instant::now(), self.usage.cpu()?);
        let mut senders = JoinSet::new();
        for mut connection in connections {
            let request = self.request.clone();
            senders.spawn(async move {
                let mut count = 0.0;
                while began.elapsed() < ROUND {
                    let status = connection.send(&request).await?.status;
                    ensure!(status == 200, "a request got {status}");
                    count += 1.0;
                }
                Ok(count)
            });
        }
        let count: f64 = senders.join_all().await.into_iter().sum::<Result<_>>()?;
        Ok((
            count / began.elapsed().as_secs_f64(),
            (self.usage.cpu()? - cpu) * 1e3 / count,
        ))
    }
}

/// Records and gives the median rate of each. They take turns, so that noise meets all alike.
pub(crate) async fn race(report: &Report, runners: &[Runner]) -> Result<Vec<f64>> {
    let mut results = vec![(Samples::default(), Samples::default()); runners.len()];
    for _ in 0..ROUNDS {
        for (runner, (rates, costs)) in runners.iter().zip(&mut results) {
            let (rate, cost) = runner.round().await?;
            rates.push(rate);
            costs.push(cost);
        }
    }
    let record = |(Runner { name, .. }, (rates, costs)): (&Runner, (Samples, Samples))| {
        report.record(&format!("{name}, CPU µs a request"), costs.median());
        report.record(&format!("{name}, requests a second"), rates.median())
    };
    Ok(runners.iter().zip(results).map(record).collect())
}
