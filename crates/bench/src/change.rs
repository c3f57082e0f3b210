//! Makes one change, and times it from the start of its write until it is seen.

use std::pin::Pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{AsyncBufReadExt, Stream, StreamExt};
use serde_json::Value;

use crate::bench::Bench;
use crate::probe::{Front, PATIENCE, Probe, Proof, await_all};
use crate::report::TIMED_OUT;
use crate::routes::{Route, SPARES, fresh_addresses};
use crate::samples::{Samples, millis};

/// Enough for a 99th percentile that is not the slowest sample.
pub(crate) const SAMPLES: u32 = SPARES;
/// Before each write, so that it meets a system at rest.
const GAP: Duration = Duration::from_millis(15);
/// How many timed Ingresses stay at once. Older ones go, so that the size holds.
const KEPT: usize = 10;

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
    pub(crate) host: String,
    pub(crate) proof: Proof,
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
        matches!(self.proof, Proof::AnyAnswer | Proof::Marked(_))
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
                tokio::time::sleep(GAP).await;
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
                let probes = fronts
                    .iter()
                    .map(|&front| Probe::new(&self.host, &self.proof, front));
                let probes = try_join_all(probes).await?;
                tokio::time::sleep(GAP).await;
                let began = Instant::now();
                self.write(bench).await?;
                await_all(probes, began).await
            }
        }
    }
}

impl Witness {
    /// Opens a watch on the objects that changes of this kind write.
    pub(crate) async fn watch(bench: &Bench, kind: Kind) -> Result<Self> {
        let path = match kind {
            Kind::Ingress => "/apis/networking.k8s.io/v1/ingresses",
            Kind::Endpoints => "/apis/discovery.k8s.io/v1/endpointslices",
            Kind::Certificate => "/api/v1/secrets",
        };
        Self::watch_at(bench, path).await
    }

    pub(crate) async fn watch_at(bench: &Bench, path: &str) -> Result<Self> {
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
