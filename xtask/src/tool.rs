//! `cargo xtask tool`: a test tool for use by hand.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use holdfast_testkit::tools;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The tools whose paths to print
    #[arg(required = true, value_parser = PossibleValuesParser::new(tools::ALL.iter().map(|tool| tool.name)))]
    names: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    for name in &options.names {
        for tool in tools::ALL.iter().filter(|tool| tool.name == name) {
            println!("{}", tool.path()?.display());
        }
    }
    Ok(())
}
