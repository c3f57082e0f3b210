//! `/metrics`. Each value is read from its owner at the moment of the scrape.

mod metric;
#[cfg(test)]
pub(crate) mod reference;
mod table;

use std::fmt;

use holdfast_dataplane_supervisor::{Flow, State};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text},
    registry::Registry,
};

use self::table::Replica;
use super::Admin;
use crate::server::Response;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What one scrape has read. A part that the replica lacks has no series.
#[derive(Debug)]
struct Scrape {
    replica: Replica,
    haproxy: Option<State>,
    dropped_lines: Option<u32>,
    flows: Vec<Flow>,
}

impl Admin {
    pub(super) async fn metrics(&self) -> Response {
        let dropped_lines = match &self.haproxy {
            Some(haproxy) => haproxy.dropped_lines().await,
            None => None,
        };
        let replica = Replica {
            leadership: self.leadership.borrow().clone(),
            progress: self.progress.borrow().clone(),
            link: self.link.status(),
            expiry: self.certificates.as_ref().and_then(|it| it.expiry()),
        };
        let counts_traffic = self.flags.borrow().proxy.traffic_metrics;
        let haproxy = self.haproxy.clone();
        let write = move |mut out: &mut dyn fmt::Write| {
            let traffic = haproxy.as_ref().filter(|_| counts_traffic);
            let scrape = Scrape {
                replica,
                flows: traffic.map(|it| it.traffic()).unwrap_or_default(),
                haproxy: haproxy.map(|it| it.state().borrow().clone()),
                dropped_lines,
            };
            let mut registry = Registry::with_prefix("holdfast");
            registry.register_collector(Box::new(scrape));
            text::encode(&mut out, &registry)
        };
        self.writers.answer(CONTENT_TYPE, write).await
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        table::REPLICA.encode(std::slice::from_ref(&self.replica), &mut encoder)?;
        table::HAPROXY.encode(self.haproxy.as_slice(), &mut encoder)?;
        table::WORKER.encode(self.dropped_lines.as_slice(), &mut encoder)?;
        table::TRAFFIC.encode(&self.flows, &mut encoder)
    }
}
