//! Steady traffic that counts every failure, because it never retries.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::client::{Connection, Request, Response, Target};
use crate::{eventually, lock};

/// What a [`Load`] sends, and its bounds.
#[derive(Debug, Clone)]
pub struct LoadPlan {
    /// Each gets its own connections.
    pub targets: Vec<Target>,
    /// Each connection sends these in turn. Any answer but 200 is a failure.
    pub requests: Vec<Request>,
    /// Connections to each target.
    pub connections: usize,
    /// Whether a connection is used again, for as long as the server allows.
    pub keep_alive: bool,
    /// The pause after each request.
    pub pause: Duration,
    /// The load ends by itself after this many requests.
    pub max_requests: u64,
    /// The load ends by itself after this long.
    pub max_duration: Duration,
}

impl LoadPlan {
    /// GETs and POSTs of one URL, on two keep-alive connections to each target.
    pub fn new(targets: impl IntoIterator<Item = Target>, host: &str, path: &str) -> Self {
        Self {
            targets: targets.into_iter().collect(),
            requests: vec![
                Request::get(host, path),
                Request::post(host, path, [b'x'; 200]),
            ],
            connections: 2,
            keep_alive: true,
            pause: Duration::from_millis(10),
            max_requests: 1_000_000,
            max_duration: Duration::from_secs(600),
        }
    }

    /// Opens a new connection for every request.
    pub fn without_keep_alive(self) -> Self {
        Self {
            keep_alive: false,
            ..self
        }
    }

    /// Starts sending.
    pub fn start(self) -> Load {
        let mut load = Load {
            report: Arc::default(),
            stop: CancellationToken::new(),
            senders: JoinSet::new(),
        };
        let plan = Arc::new(self);
        for target in &plan.targets {
            for _ in 0..plan.connections {
                load.senders.spawn(send(
                    plan.clone(),
                    target.clone(),
                    load.report.clone(),
                    load.stop.clone(),
                ));
            }
        }
        load
    }
}

/// Traffic that is being sent. Dropping it stops it.
#[derive(Debug)]
pub struct Load {
    report: Arc<Mutex<Report>>,
    stop: CancellationToken,
    senders: JoinSet<()>,
}

impl Load {
    /// Starts [`LoadPlan::new`].
    pub fn start(targets: impl IntoIterator<Item = Target>, host: &str, path: &str) -> Self {
        LoadPlan::new(targets, host, path).start()
    }

    /// The counts so far.
    pub fn report(&self) -> Report {
        lock(&self.report).clone()
    }

    /// Waits for `count` more requests, so that the present state is sure to have met traffic.
    pub async fn advance(&self, count: u64) -> Result<()> {
        let goal = self.report().sent() + count;
        eventually("the load advances", async || {
            let report = self.report();
            ensure!(report.sent() >= goal, "{report}");
            Ok(())
        })
        .await
    }

    /// Lets the requests in flight end, and returns the counts.
    pub async fn stop(mut self) -> Report {
        self.stop.cancel();
        while self.senders.join_next().await.is_some() {}
        self.report()
    }

    /// Sends a few more requests and stops. Fails if any request ever did.
    pub async fn finish(self) -> Result<Report> {
        self.advance(20).await?;
        let report = self.stop().await;
        ensure!(report.failed() == 0, "{report}");
        Ok(report)
    }
}

/// What became of a load's requests.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// Answers of 200, by the echo backend that gave them.
    pub answers: BTreeMap<String, u64>,
    /// Failures, by target and cause.
    pub failures: BTreeMap<String, u64>,
}

impl Report {
    /// Requests that have ended, either way.
    pub fn sent(&self) -> u64 {
        self.answers.values().sum::<u64>() + self.failed()
    }

    /// Requests that got no answer, or one other than 200.
    pub fn failed(&self) -> u64 {
        self.failures.values().sum()
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} requests, {} failed", self.sent(), self.failed())?;
        self.failures
            .iter()
            .try_for_each(|(cause, count)| write!(f, "; {count} at {cause}"))
    }
}

async fn send(
    plan: Arc<LoadPlan>,
    target: Target,
    report: Arc<Mutex<Report>>,
    stop: CancellationToken,
) {
    let end = Instant::now() + plan.max_duration;
    let mut idle = None;
    for request in plan.requests.iter().cycle() {
        if stop.is_cancelled() || Instant::now() >= end || lock(&report).sent() >= plan.max_requests
        {
            return;
        }
        let address = target.address();
        match exchange(&target, &mut idle, request).await {
            Ok(response) if response.status == 200 => {
                count(&mut lock(&report).answers, response.outcome())
            }
            Ok(response) => count(
                &mut lock(&report).failures,
                format!("{address}: status {}", response.status),
            ),
            Err(error) => count(&mut lock(&report).failures, format!("{address}: {error:#}")),
        }
        if !plan.keep_alive {
            idle = None;
        }
        if !plan.pause.is_zero() {
            tokio::time::sleep(plan.pause).await;
        }
    }
}

fn count(counts: &mut BTreeMap<String, u64>, key: String) {
    *counts.entry(key).or_default() += 1;
}

async fn exchange(
    target: &Target,
    idle: &mut Option<Connection>,
    request: &Request,
) -> Result<Response> {
    let mut connection = match idle.take() {
        Some(connection) => connection,
        None => target.connect().await?,
    };
    let response = connection.send(request).await?;
    if !response.closes_connection() {
        *idle = Some(connection);
    }
    Ok(response)
}
