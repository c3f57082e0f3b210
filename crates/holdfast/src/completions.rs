//! `holdfast completions`.

use std::process::ExitCode;

use clap_complete::Shell;

use crate::cli::Cli;

pub(crate) fn main(shell: Shell) -> anyhow::Result<ExitCode> {
    // Not straight to standard output: the generator panics if its reader leaves.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::definition(), "holdfast", &mut script);
    crate::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
