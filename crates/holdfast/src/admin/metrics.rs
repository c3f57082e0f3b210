//! `/metrics`. Each value is read from its owner at the moment of the scrape.

use std::{
    collections::BTreeSet,
    fmt,
    time::{SystemTime, UNIX_EPOCH},
};

use holdfast_dataplane_supervisor::{ReloadReason, State};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};

use super::Admin;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

/// The metrics of one scrape. Names get the prefix `holdfast_`, and counters the suffix `_total`.
#[derive(Debug, Default)]
pub(crate) struct Scrape(Vec<Metric>);

#[derive(Debug)]
struct Metric {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    series: Vec<(Labels, f64)>,
}

impl Scrape {
    pub(crate) fn gauge(&mut self, name: &'static str, help: &'static str, value: f64) {
        self.family(name, help, MetricType::Gauge, [(Labels::new(), value)]);
    }

    pub(crate) fn counter(&mut self, name: &'static str, help: &'static str, value: u64) {
        self.family(
            name,
            help,
            MetricType::Counter,
            [(Labels::new(), value as f64)],
        );
    }

    pub(crate) fn family(
        &mut self,
        name: &'static str,
        help: &'static str,
        kind: MetricType,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        let series = series.into_iter().collect();
        self.0.push(Metric {
            name,
            help,
            kind,
            series,
        });
    }

    pub(crate) fn encode(self) -> String {
        let mut registry = Registry::with_prefix("holdfast");
        registry.register_collector(Box::new(self));
        let mut out = String::new();
        // Writing to a `String` cannot fail.
        _ = text::encode(&mut out, &registry);
        out
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for metric in &self.0 {
            let mut family =
                encoder.encode_descriptor(metric.name, metric.help, None, metric.kind)?;
            if let [(labels, value)] = &metric.series[..]
                && labels.is_empty()
            {
                encode_value(metric.kind, *value, family)?;
                continue;
            }
            for (labels, value) in &metric.series {
                encode_value(metric.kind, *value, family.encode_family(labels)?)?;
            }
        }
        Ok(())
    }
}

fn encode_value(
    kind: MetricType,
    value: f64,
    encoder: prometheus_client::encoding::MetricEncoder<'_>,
) -> fmt::Result {
    match kind {
        MetricType::Counter => ConstCounter::new(value as u64).encode(encoder),
        _ if value.fract() == 0.0 => ConstGauge::new(value as i64).encode(encoder),
        _ => ConstGauge::new(value).encode(encoder),
    }
}

impl Admin {
    pub(super) fn metrics(&self) -> String {
        let mut scrape = Scrape::default();
        let leadership = self.leadership.borrow().clone();
        let progress = self.progress.borrow().clone();
        let link = self.link.status();
        let troubled: BTreeSet<_> = progress.problems.iter().map(|it| &it.object).collect();
        scrape.gauge(
            "leader",
            "1 while this replica holds the Lease",
            f64::from(leadership.is_leading()),
        );
        scrape.counter(
            "leadership_transitions",
            "Times that this replica began or ceased to lead",
            leadership.transitions,
        );
        scrape.counter("renders", "Renders by this process", progress.renders);
        scrape.gauge(
            "last_render_seconds",
            "How long the last render took",
            progress.last_render.as_secs_f64(),
        );
        scrape.gauge(
            "objects_with_problems",
            "Objects that have a problem, counted on the holder",
            troubled.len() as f64,
        );
        scrape.gauge(
            "lag_seconds",
            "How long this replica has been without a path to the holder",
            link.lag.as_secs_f64(),
        );
        scrape.gauge(
            "followers",
            "Replicas that stream from this one",
            link.followers as f64,
        );
        if let Some(expiry) = self.certificates.as_ref().and_then(|it| it.expiry()) {
            let series = [("leaf", expiry.leaf), ("ca", expiry.authority)];
            scrape.family(
                "certificate_expiry_timestamp_seconds",
                "When the certificates of the webhook and the peer stream run out",
                MetricType::Gauge,
                series.map(|(which, at)| (vec![("certificate", which.to_owned())], unix_time(at))),
            );
        }
        if let Some(haproxy) = &self.haproxy {
            haproxy_metrics(&haproxy.state().borrow(), &mut scrape);
        }
        scrape.encode()
    }
}

fn haproxy_metrics(state: &State, scrape: &mut Scrape) {
    let reloads = ReloadReason::ALL.map(|reason| {
        let count = state.reloads.get(&reason).copied().unwrap_or_default();
        (vec![("reason", reason.as_str().to_owned())], count as f64)
    });
    let took = state.applied.as_ref().map(|it| it.took).unwrap_or_default();
    scrape.family(
        "haproxy_reloads",
        "Reloads of HAProxy",
        MetricType::Counter,
        reloads,
    );
    scrape.counter(
        "haproxy_restarts",
        "Times that HAProxy died and was started again",
        state.restarts,
    );
    scrape.counter(
        "haproxy_repairs",
        "Times that HAProxy's live state was put right",
        state.repairs,
    );
    scrape.gauge(
        "haproxy_old_workers",
        "Workers that still finish connections after a reload",
        state.old_workers as f64,
    );
    scrape.gauge(
        "haproxy_rejected_entries",
        "Parts of the snapshot that HAProxy refused",
        state.rejected.len() as f64,
    );
    scrape.gauge(
        "last_apply_seconds",
        "How long the last snapshot took to apply",
        took.as_secs_f64(),
    );
}

fn unix_time(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs() as f64
}
