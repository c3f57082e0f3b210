//! The time to a new route against the number of routes, as SVG with logarithmic axes.

use std::collections::BTreeSet;

use crate::report::{Report, number};

const LEFT: f64 = 70.0;
const RIGHT: f64 = 560.0;
const TOP: f64 = 50.0;
const BOTTOM: f64 = 350.0;
const TIMES: [&str; 6] = ["1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s"];
const LINES: [(&str, &str); 4] = [
    ("Traefik", "#b45309"),
    ("Traefik at 1 ms", "#be185d"),
    ("Holdfast", "#1d4ed8"),
    ("watch floor", "#6b7280"),
];

pub(crate) fn svg(report: &Report) -> String {
    let series = LINES.map(|(who, _)| report.series(&format!("New Ingress, {who}, median ms")));
    let sizes: BTreeSet<u32> = series.iter().flat_map(|it| it.keys().copied()).collect();
    let log = |size: Option<&u32>| size.map_or(0.0, |size| f64::from(*size).log10());
    let (least, span) = (
        log(sizes.first()),
        (log(sizes.last()) - log(sizes.first())).max(1.0),
    );
    let x = |size: u32| LEFT + 20.0 + (RIGHT - LEFT - 40.0) * (log(Some(&size)) - least) / span;
    let y = |millis: f64| BOTTOM - (BOTTOM - TOP) * millis.log10() / (TIMES.len() - 1) as f64;

    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 400" font-family="sans-serif" font-size="13">"#.to_owned(),
        r#"<rect width="720" height="400" fill="white"/>"#.to_owned(),
        text(LEFT, 26.0, "start", "black", "From the start of an Ingress's write to its first 200 (median)"),
        text((LEFT + RIGHT) / 2.0, 390.0, "middle", "black", "Routes in the cluster"),
    ];
    for (power, label) in (0..).zip(TIMES) {
        let y = y(10_f64.powi(power));
        parts.push(format!(
            r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#e5e7eb"/>"##
        ));
        parts.push(text(LEFT - 8.0, y + 4.0, "end", "black", label));
    }
    for &size in &sizes {
        parts.push(text(
            x(size),
            BOTTOM + 20.0,
            "middle",
            "black",
            &size.to_string(),
        ));
    }
    for (row, ((who, colour), series)) in (0..).zip(LINES.into_iter().zip(series)) {
        let mut points = Vec::new();
        for (size, millis) in series {
            let x = x(size);
            if millis.is_finite() {
                let y = y(millis);
                points.push(format!("{x:.1},{y:.1}"));
                parts.push(format!(
                    r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="{colour}"/>"#
                ));
            }
            if !millis.is_finite() || who == "Holdfast" {
                let y = y(millis).max(TOP + 22.0 + 14.0 * f64::from(row)) - 9.0;
                parts.push(text(x, y, "middle", colour, &number(millis)));
            }
        }
        let points = points.join(" ");
        parts.push(format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        ));
        parts.push(text(
            RIGHT + 20.0,
            160.0 + 22.0 * f64::from(row),
            "start",
            colour,
            who,
        ));
    }
    parts.push("</svg>".to_owned());
    parts.join("\n")
}

fn text(x: f64, y: f64, anchor: &str, colour: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" fill="{colour}">{words}</text>"#)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::TIMED_OUT;

    #[test]
    fn a_timeout_is_named_and_gets_no_point() {
        let report = Report::new();
        for (size, millis) in [(100, 1000.0), (50_000, TIMED_OUT)] {
            report.begin("changes", size);
            report.record("New Ingress, Traefik, median ms", millis);
        }
        let svg = svg(&report);
        assert!(svg.contains(r#"points="90.0,170.0""#), "{svg}");
        assert!(svg.contains(">timed out<") && !svg.contains("inf"), "{svg}");
    }
}
