//! The figures and verdicts of a run, as progress, Markdown tables and JSON.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

/// The figure of something that was given up on. It is `null` in JSON.
pub(crate) const TIMED_OUT: f64 = f64::INFINITY;

#[derive(Serialize)]
pub(crate) struct Report {
    /// In the order of their first measurement.
    figures: RefCell<Vec<Figure>>,
    checks: RefCell<Vec<Check>>,
    #[serde(skip)]
    started: Instant,
    #[serde(skip)]
    current: Cell<(&'static str, u32)>,
}

#[derive(Serialize)]
struct Figure {
    case: &'static str,
    name: String,
    by_routes: BTreeMap<u32, f64>,
}

#[derive(Serialize)]
struct Check {
    case: &'static str,
    routes: u32,
    measure: String,
    result: String,
    target: String,
    held: bool,
}

impl Report {
    pub(crate) fn new() -> Self {
        Self {
            figures: RefCell::default(),
            checks: RefCell::default(),
            started: Instant::now(),
            current: Cell::default(),
        }
    }

    pub(crate) fn progress(&self, text: &str) {
        eprintln!("{:>4}s  {text}", self.started.elapsed().as_secs());
    }

    /// Files what follows under this case and size.
    pub(crate) fn begin(&self, case: &'static str, size: u32) {
        self.current.set((case, size));
        self.progress(&format!("{case}, at {size} routes"));
    }

    /// Keeps a figure, whose name ends in its unit, and gives it back.
    pub(crate) fn record(&self, name: &str, value: f64) -> f64 {
        self.progress(&format!("    {name}: {}", number(value)));
        let (case, size) = self.current.get();
        let mut figures = self.figures.borrow_mut();
        match figures.iter_mut().find(|it| it.name == name) {
            Some(figure) => _ = figure.by_routes.insert(size, value),
            None => figures.push(Figure {
                case,
                name: name.to_owned(),
                by_routes: [(size, value)].into(),
            }),
        }
        value
    }

    /// A figure at each size at which it has been recorded.
    pub(crate) fn series(&self, name: &str) -> BTreeMap<u32, f64> {
        let figures = self.figures.borrow();
        let figure = figures.iter().find(|it| it.name == name);
        figure.map(|it| it.by_routes.clone()).unwrap_or_default()
    }

    pub(crate) fn check(&self, measure: &str, result: String, target: &str, held: bool) {
        self.progress(&format!(
            "    {}  {measure}: {result} ({target})",
            verdict(held)
        ));
        let (case, routes) = self.current.get();
        let (measure, target) = (measure.to_owned(), target.to_owned());
        self.checks.borrow_mut().push(Check {
            case,
            routes,
            measure,
            result,
            target,
            held,
        });
    }

    pub(crate) fn at_most(&self, measure: &str, value: f64, limit: f64) {
        self.check(
            measure,
            number(value),
            &format!("at most {}", number(limit)),
            value <= limit,
        );
    }

    /// A peer that timed out may be broken rather than slow, so a ratio to it proves nothing.
    pub(crate) fn at_least(&self, measure: &str, value: f64, limit: f64) {
        self.check(
            measure,
            number(value),
            &format!("at least {}", number(limit)),
            value >= limit && value != TIMED_OUT,
        );
    }

    pub(crate) fn none(&self, measure: &str, count: u64) {
        self.check(measure, count.to_string(), "0", count == 0);
    }

    pub(crate) fn all_held(&self) -> bool {
        self.checks.borrow().iter().all(|it| it.held)
    }

    pub(crate) fn json(&self) -> Result<String> {
        Ok(serde_json::to_string(self)?)
    }

    /// The figures by size, and then the targets.
    pub(crate) fn tables(&self) -> String {
        let figures = self.figures.borrow();
        let sizes: BTreeSet<u32> = figures
            .iter()
            .flat_map(|it| it.by_routes.keys().copied())
            .collect();
        let heading = sizes.iter().map(|size| format!("{size} routes"));
        let mut rows = vec![["Figure".to_owned()].into_iter().chain(heading).collect()];
        for Figure {
            name, by_routes, ..
        } in figures.iter()
        {
            let cells = sizes
                .iter()
                .map(|size| by_routes.get(size).copied().map(number).unwrap_or_default());
            rows.push([name.clone()].into_iter().chain(cells).collect());
        }
        let heading = ["Case", "Routes", "Measure", "Result", "Target", "Verdict"];
        let mut checks = vec![heading.map(str::to_owned).to_vec()];
        for it in self.checks.borrow().iter() {
            let routes = it.routes.to_string();
            let cells = [
                it.case,
                &routes,
                &it.measure,
                &it.result,
                &it.target,
                verdict(it.held),
            ];
            checks.push(cells.map(str::to_owned).to_vec());
        }
        format!("{}\n{}", table(rows), table(checks))
    }
}

fn verdict(held: bool) -> &'static str {
    if held { "held" } else { "MISSED" }
}

/// Three significant digits or more, without trailing zeros.
pub(crate) fn number(value: f64) -> String {
    let decimals = match value.abs() {
        TIMED_OUT => return "timed out".to_owned(),
        100.0.. => return format!("{value:.0}"),
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    let text = format!("{value:.decimals$}");
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The first row is the heading.
fn table(mut rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..rows[0].len()).filter_map(width).collect();
    rows.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_beyond_its_limit_or_missing_fails_the_run() {
        for (value, held) in [
            (3.0, true),
            (3.001, false),
            (f64::NAN, false),
            (TIMED_OUT, false),
        ] {
            let report = Report::new();
            report.none("reloads", 0);
            report.at_most("ratio", value, 3.0);
            assert_eq!(report.all_held(), held, "{value}");
            assert_eq!(report.tables().contains("MISSED"), !held);
        }
    }

    #[test]
    fn numbers_keep_three_digits() {
        let texts = [0.0, 0.8512, 3.0, 10.0, 12.34, 1500.4, TIMED_OUT].map(number);
        assert_eq!(
            texts,
            ["0", "0.851", "3", "10", "12.3", "1500", "timed out"]
        );
    }
}
