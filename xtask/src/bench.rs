//! `cargo xtask bench`: builds the product and the benchmark for release, and runs the latter.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Options {
    /// The benchmark's own flags, of which `--help` is one
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let holdfast = cargo::build("holdfast", "release")?;
    let mut command = Command::new(cargo::build("holdfast-bench", "release")?);
    command.arg("--holdfast").arg(holdfast).args(&options.flags);
    Err(command.exec()).context("cannot run the benchmark")
}
