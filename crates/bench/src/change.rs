//! Makes one change, and times it from the start of its write until it is seen.

use std::net::SocketAddr;
use std::pin::Pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{AsyncBufReadExt, Stream, StreamExt};
use holdfast_testkit::{Certificate, Request, Target};
use serde_json::Value;

use crate::bench::Bench;
use crate::report::TIMED_OUT;
use crate::routes::{Route, SPARES, fresh_addresses};
use crate::samples::{Samples, millis};

/// How long a change, or Traefik's start, may take before it counts as timed out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// Enough for a 99th percentile that is not the slowest sample.
pub(crate) const SAMPLES: u32 = SPARES;
/// Between samples, so that each meets a system at rest.
const GAP: Duration = Duration::from_millis(15);
/// How many timed Ingresses stay at once. Older ones go, so that the size holds.
const KEPT: usize = 10;

/// Where one proxy listens.
#[derive(Clone, Copy)]
pub(crate) struct Front {
    pub(crate) http: SocketAddr,
    pub(crate) https: SocketAddr,
    pub(crate) process: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A new Ingress, for a Service that nothing has used.
    Ingress,
    /// All three endpoints of a route move.
    Endpoints,
    /// A route's Secret gets a new key and chain.
    Certificate,
}

pub(crate) struct Change {
    pub(crate) object: Value,
    host: String,
    proof: Proof,
}

/// What shows that a change is in force.
enum Proof {
    AnyAnswer,
    AnswerFrom([SocketAddr; 3]),
    Chain(Certificate),
}

/// Who must see a change.
pub(crate) enum Witness {
    /// A bare client's watch.
    Watch(Pin<Box<dyn Stream<Item = std::io::Result<String>>>>),
    /// All of these proxies.
    Proxies(Vec<Front>),
}

impl Kind {
    pub(crate) const ALL: [Self; 3] = [Self::Ingress, Self::Endpoints, Self::Certificate];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Ingress => "New Ingress",
            Self::Endpoints => "Endpoint change",
            Self::Certificate => "Renewed certificate",
        }
    }

    /// A change to another route than the last.
    pub(crate) fn change(self, bench: &Bench) -> Result<Change> {
        let serial = bench.serial();
        // A prime stride spreads the changes over the whole table.
        let pick = |count: u32| (serial % count) * 7919 % count;
        Ok(match self {
            Self::Ingress => Change::ingress(&Route::spare(serial)),
            Self::Endpoints => Change::endpoints(bench, &Route::plain(pick(bench.size / 10 * 9))),
            Self::Certificate => Change::certificate(&Route::secure(pick(bench.size / 10)))?,
        })
    }
}

impl Change {
    pub(crate) fn ingress(route: &Route) -> Self {
        Self {
            object: route.ingress().build(),
            host: route.host.clone(),
            proof: Proof::AnyAnswer,
        }
    }

    pub(crate) fn endpoints(bench: &Bench, route: &Route) -> Self {
        let addresses = fresh_addresses(bench.serial());
        let object = route.slice(addresses);
        Self {
            object,
            host: route.host.clone(),
            proof: Proof::AnswerFrom(addresses),
        }
    }

    pub(crate) fn certificate(route: &Route) -> Result<Self> {
        let (object, certificate) = route.secret()?;
        Ok(Self {
            object,
            host: route.host.clone(),
            proof: Proof::Chain(certificate),
        })
    }

    fn is_new(&self) -> bool {
        matches!(self.proof, Proof::AnyAnswer)
    }

    pub(crate) async fn write(&self, bench: &Bench) -> Result<()> {
        match self.is_new() {
            true => bench.cluster.create(&self.object).await,
            false => bench.cluster.replace(&self.object).await,
        }
    }

    /// Removes what it added, if anything.
    pub(crate) async fn undo(self, bench: &Bench) -> Result<()> {
        bench
            .cluster
            .delete(self.is_new().then_some(self.object))
            .await
    }

    /// Writes it, and gives the milliseconds until the witness had seen it.
    pub(crate) async fn time(&self, bench: &Bench, witness: &mut Witness) -> Result<f64> {
        match witness {
            Witness::Watch(events) => {
                let name = format!("\"name\":{}", self.object["metadata"]["name"]);
                let began = Instant::now();
                let seen = async {
                    while !events
                        .next()
                        .await
                        .context("the watch ended")??
                        .contains(&name)
                    {}
                    Ok(millis(began.elapsed()))
                };
                Ok(tokio::try_join!(self.write(bench), seen)?.1)
            }
            Witness::Proxies(fronts) => {
                let mut probes = Vec::new();
                for &front in fronts.iter() {
                    let mut probe = Probe::new(self, front).await?;
                    ensure!(
                        !probe.passes().await?,
                        "{} shows a change before its write",
                        self.host
                    );
                    probes.push(probe);
                }
                let began = Instant::now();
                self.write(bench).await?;
                await_all(probes, began).await
            }
        }
    }
}

/// Asks one proxy whether a change is in force.
struct Probe<'a> {
    change: &'a Change,
    front: Front,
    connection: holdfast_testkit::client::Connection,
}

impl<'a> Probe<'a> {
    async fn new(change: &'a Change, front: Front) -> Result<Self> {
        let connection = Target::plain(front.http).connect().await?;
        Ok(Self {
            change,
            front,
            connection,
        })
    }

    async fn passes(&mut self) -> Result<bool> {
        let Change { host, proof, .. } = self.change;
        if let Proof::Chain(certificate) = proof {
            let target = Target::tls(self.front.https, host);
            return Ok(target.served_chain().await? == certificate.chain);
        }
        let response = self.connection.send(&Request::get(host, "/")).await?;
        if response.closes_connection() {
            self.connection = Target::plain(self.front.http).connect().await?;
        }
        Ok(match proof {
            Proof::AnswerFrom(addresses) => addresses
                .iter()
                .any(|it| it.ip().to_string() == response.outcome()),
            _ => response.status == 200,
        })
    }
}

/// Probes take processor time from what they wait for, so only one proxy is asked until it passes.
async fn await_all(mut probes: Vec<Probe<'_>>, began: Instant) -> Result<f64> {
    while let Some(mut probe) = probes.pop() {
        while !probe.passes().await? {
            match began.elapsed() {
                waited if waited > PATIENCE => return Ok(TIMED_OUT),
                waited if waited > Duration::from_millis(50) => {
                    tokio::time::sleep(waited / 100).await
                }
                // The runtime's timer counts whole milliseconds.
                _ => std::thread::sleep(Duration::from_micros(200)),
            }
        }
        let mut passed = try_join_all(probes.iter_mut().map(Probe::passes))
            .await?
            .into_iter();
        probes.retain(|_| passed.next() != Some(true));
    }
    Ok(millis(began.elapsed()))
}

impl Witness {
    /// Opens a watch on the objects that changes of this kind write.
    pub(crate) async fn watch(bench: &Bench, kind: Kind) -> Result<Self> {
        let path = match kind {
            Kind::Ingress => "/apis/networking.k8s.io/v1/ingresses",
            Kind::Endpoints => "/apis/discovery.k8s.io/v1/endpointslices",
            Kind::Certificate => "/api/v1/secrets",
        };
        let client = bench.cluster.client();
        let get = |query: &str| http::Request::get(format!("{path}?{query}")).body(Vec::new());
        let list: Value = client.request(get("limit=1")?).await?;
        let version = list["metadata"]["resourceVersion"]
            .as_str()
            .context("a list has no version")?;
        let events = client
            .request_stream(get(&format!("watch=true&resourceVersion={version}"))?)
            .await?;
        Ok(Self::Watch(events.lines().boxed_local()))
    }

    /// Times [`SAMPLES`] changes, one after another, and leaves the cluster at its size.
    pub(crate) async fn sample(
        &mut self,
        bench: &Bench,
        change: impl Fn() -> Result<Change>,
    ) -> Result<Samples> {
        let changes: Vec<Change> = (0..SAMPLES).map(|_| change()).collect::<Result<_>>()?;
        let (mut samples, mut kept) = (Samples::default(), Vec::new());
        for change in changes {
            tokio::time::sleep(GAP).await;
            samples.push(change.time(bench, self).await?);
            kept.push(change);
            if samples.most() == TIMED_OUT {
                break;
            }
            if kept.len() > KEPT {
                kept.remove(0).undo(bench).await?;
            }
        }
        for change in kept {
            change.undo(bench).await?;
        }
        ensure!(
            samples.most() != TIMED_OUT,
            "a change was not in force after {PATIENCE:?}"
        );
        Ok(samples)
    }
}
