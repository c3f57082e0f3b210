//! Repeated measurements of one thing.

/// Any figure of an empty set is not a number, and so meets no target.
#[derive(Clone, Debug, Default)]
pub(crate) struct Samples(Vec<f64>);

impl Samples {
    pub(crate) fn push(&mut self, value: f64) {
        let place = self.0.partition_point(|it| *it < value);
        self.0.insert(place, value);
    }

    pub(crate) fn least(&self) -> f64 {
        self.percentile(0)
    }

    pub(crate) fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub(crate) fn most(&self) -> f64 {
        self.percentile(100)
    }

    /// By nearest rank.
    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100);
        self.0
            .get(rank.saturating_sub(1))
            .copied()
            .unwrap_or(f64::NAN)
    }
}

pub(crate) fn millis(duration: std::time::Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let mut samples = Samples::default();
        assert!(samples.median().is_nan());
        (1..=200).rev().for_each(|it| samples.push(it.into()));
        let figures = [
            samples.least(),
            samples.median(),
            samples.percentile(99),
            samples.most(),
        ];
        assert_eq!(figures, [1.0, 100.0, 198.0, 200.0]);
    }
}
