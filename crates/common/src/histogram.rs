//! Durations, counted by how long they were.

use std::time::Duration;

/// Few, because each is a further series for every route.
const BOUNDS_IN_MILLISECONDS: [u64; 12] =
    [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000];

/// Durations in fixed buckets. It is a plain value, so it can be part of a state that is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: [u64; BOUNDS_IN_MILLISECONDS.len() + 1],
    sum: Duration,
}

impl Histogram {
    /// Counts one more.
    pub fn observe(&mut self, duration: Duration) {
        let is_below = |bound: &u64| Duration::from_millis(*bound) < duration;
        self.counts[BOUNDS_IN_MILLISECONDS.partition_point(is_below)] += 1;
        self.sum = self.sum.saturating_add(duration);
    }

    /// How many there were.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// How long they took together.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// Each upper bound in seconds, with the number that fit under it and under no smaller one.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> + use<> {
        let bounds = BOUNDS_IN_MILLISECONDS.map(|bound| bound as f64 / 1000.0);
        bounds.into_iter().chain([f64::INFINITY]).zip(self.counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        let mut histogram = Histogram::default();
        for micros in [0, 1000, 1001, 10_000_001] {
            histogram.observe(Duration::from_micros(micros));
        }
        let used: Vec<_> = histogram.buckets().filter(|it| it.1 > 0).collect();
        assert_eq!(used, [(0.001, 2), (0.005, 1), (f64::INFINITY, 1)]);
        assert_eq!(histogram.count(), 4);
    }
}
