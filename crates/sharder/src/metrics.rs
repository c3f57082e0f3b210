//! The sharder's metrics.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{plan::Step, status::Status};

type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Default)]
pub(crate) struct Metrics {
    ready: Family<Labels, Gauge>,
    moving: Family<Labels, Gauge>,
    shards: Family<Labels, Gauge>,
    objects: Family<Labels, Gauge>,
    writes: Family<Labels, Counter>,
    admissions: Family<Labels, Counter>,
}

/// The gauges of one ring, which go when it does.
pub(crate) struct Gauges {
    metrics: Metrics,
    ring: String,
    shown: Vec<(Family<Labels, Gauge>, Labels)>,
}

impl Metrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        for (name, help, family) in [
            (
                "ring_ready",
                "Whether the ring's Ready condition holds",
                &self.ready,
            ),
            (
                "moving_objects",
                "Objects whose move has begun and not ended",
                &self.moving,
            ),
            (
                "shard_state",
                "1 for the state that each shard is in",
                &self.shards,
            ),
            ("objects", "Objects that each shard owns", &self.objects),
        ] {
            registry.register(name, help, family.clone());
        }
        registry.register("writes", "Changes of labels, by step", self.writes.clone());
        let help = "Objects that the webhook labelled, without dry runs";
        registry.register("webhook_assignments", help, self.admissions.clone());
    }

    pub(crate) fn count_write(&self, ring: &str, step: Step) {
        let labels = vec![
            ("ring", ring.to_owned()),
            ("step", format!("{step:?}").to_lowercase()),
        ];
        self.writes.get_or_create(&labels).inc();
    }

    pub(crate) fn count_admission(&self, ring: &str) {
        self.admissions
            .get_or_create(&vec![("ring", ring.to_owned())])
            .inc();
    }

    pub(crate) fn gauges(&self, ring: &str) -> Gauges {
        Gauges {
            metrics: self.clone(),
            ring: ring.to_owned(),
            shown: Vec::new(),
        }
    }
}

impl Gauges {
    pub(crate) fn show(&mut self, status: &Status) {
        let (metrics, ring) = (&self.metrics, ("ring", self.ring.clone()));
        let mut values = vec![
            (&metrics.ready, vec![ring.clone()], status.is_ready().into()),
            (&metrics.moving, vec![ring.clone()], status.moving_objects),
        ];
        for member in &status.members {
            let (shard, state) = (("shard", member.name.clone()), member.state.to_lowercase());
            values.push((
                &metrics.objects,
                vec![ring.clone(), shard.clone()],
                member.objects,
            ));
            values.push((
                &metrics.shards,
                vec![ring.clone(), shard, ("state", state)],
                1,
            ));
        }
        for (family, labels) in self.shown.drain(..) {
            if !values.iter().any(|it| it.1 == labels) {
                family.remove(&labels);
            }
        }
        for (family, labels, value) in values {
            family.get_or_create(&labels).set(value as i64);
            self.shown.push((family.clone(), labels));
        }
    }
}

impl Drop for Gauges {
    fn drop(&mut self) {
        for (family, labels) in &self.shown {
            family.remove(labels);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_metric() {
        let (metrics, mut registry) = (Metrics::default(), Registry::default());
        metrics.register(&mut registry);
        for family in [
            &metrics.ready,
            &metrics.moving,
            &metrics.shards,
            &metrics.objects,
        ] {
            family.get_or_create(&Labels::new()).set(1);
        }
        for family in [&metrics.writes, &metrics.admissions] {
            family.get_or_create(&Labels::new()).inc();
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        let series = text.lines().filter(|line| !line.starts_with('#'));
        // The binary adds the one that the election knows.
        let mut names: Vec<&str> = series
            .filter_map(|it| it.split(['{', ' ']).next())
            .chain(["leader"])
            .collect();
        let page = include_str!("../../../docs/sharding.md")
            .split("holdfast_sharder_…")
            .nth(1)
            .unwrap();
        let mut listed: Vec<&str> = page
            .lines()
            .filter_map(|it| it.strip_prefix("| `")?.split('`').next())
            .collect();
        names.sort_unstable();
        listed.sort_unstable();
        assert_eq!(names, listed);
    }
}
