//! The program behind `cargo xtask bench`.
//!
//! One cluster grows through the sizes, and at each the chosen [`cases`] run in turn. It is a
//! program of its own because the clients that do the timing need a release build too.

mod bench;
mod cases;
mod change;
mod fleet;
mod haproxy;
mod plot;
mod probe;
mod rate;
mod report;
mod routes;
mod samples;
mod traefik;
mod usage;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};
use holdfast_testkit::namespace::{self, Namespace};
use holdfast_testkit::tools;

use self::bench::Bench;
use self::cases::Case;

/// Measures release builds against a real API server. Exits 0 only if every target holds.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Numbers of routes. Most targets are set for 5000, and are judged at the nearest size
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "100,1000,5000",
          value_parser = clap::value_parser!(u32).range(100..=100_000))]
    sizes: Vec<u32>,
    /// Runs only these cases
    #[arg(long, value_name = "CASE,...", value_delimiter = ',', value_parser = case_names())]
    only: Vec<String>,
    /// Leaves out Traefik, which takes most of the time, and the targets that need it
    #[arg(long)]
    no_traefik: bool,
    /// Also writes the JSON here
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Writes the plot of the case `changes` here, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// The build to measure
    #[arg(long, hide = true)]
    holdfast: PathBuf,
}

fn case_names() -> PossibleValuesParser {
    let describe = |case: &Case| PossibleValue::new(case.name).help(case.about);
    PossibleValuesParser::new(cases::ALL.iter().map(describe))
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let held = if namespace::inside() {
        namespace::exit_with_parent();
        // One thread, so that the harness takes one core at most and adds no hand-over to a timing.
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build()?.block_on(measure(&options))?
    } else {
        run_in_namespace(&options)?
    };
    Ok(ExitCode::from(u8::from(!held)))
}

fn run_in_namespace(options: &Options) -> Result<bool> {
    let traefik = (!options.no_traefik).then_some(tools::TRAEFIK);
    for tool in [tools::HAPROXY, tools::ETCD, tools::KUBE_APISERVER]
        .iter()
        .chain(&traefik)
    {
        tool.path()?;
    }
    let namespace = Namespace::new()?;
    let mut command = namespace.command(&std::env::current_exe()?);
    let mut child = command.args(std::env::args_os().skip(1)).spawn()?;
    let _lifeline = child.stdin.take();
    Ok(child.wait()?.success())
}

async fn measure(options: &Options) -> Result<bool> {
    let mut bench = Bench::start(&options.holdfast, &options.sizes, !options.no_traefik).await?;
    let is_chosen =
        |case: &&Case| options.only.is_empty() || options.only.iter().any(|it| it == case.name);
    let sizes: BTreeSet<u32> = bench.sizes.iter().copied().chain([bench.base()]).collect();
    for size in sizes {
        bench.grow(size).await?;
        for case in cases::ALL.iter().filter(is_chosen) {
            if case.sizes.include(&bench) {
                bench.report.begin(case.name, size);
                if let Err(error) = (case.run)(&bench).await {
                    bench
                        .report
                        .check(case.about, format!("{error:#}"), "runs to its end", false);
                }
            }
        }
    }
    let json = bench.report.json()?;
    println!("\n{}\n{json}", bench.report.tables());
    let plot = plot::svg(&bench.report);
    for (path, text) in [(&options.json, json), (&options.plot, plot)] {
        if let Some(path) = path {
            std::fs::write(path, text + "\n")
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(bench.report.all_held())
}
