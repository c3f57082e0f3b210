//! `cargo xtask test` and `cargo xtask bless`.

use std::process::Command;

use anyhow::{Result, ensure};
use holdfast_testkit::namespace::Namespace;
use holdfast_testkit::tools::{self, Tool};

use crate::cargo;

const TOOLS: [Tool; 7] = [
    tools::HAPROXY,
    tools::HAPROXY_3_0,
    tools::ETCD,
    tools::KUBE_APISERVER,
    tools::OPENSSL,
    tools::HELM,
    tools::CHROMIUM,
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Skip rustfmt, Clippy, cargo check and cargo deny
    #[arg(long)]
    no_lints: bool,
    /// Run only the tests whose names hold one of these
    filters: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    // First, so that a machine that lacks something hears of it once, and before the long build.
    for tool in &TOOLS {
        eprintln!("{}: {}", tool.name, tool.path()?.display());
    }
    Namespace::new()?;

    if !options.no_lints {
        check_dependencies()?;
        cargo::run(&mut cargo::command(&["fmt", "--all", "--check"]))?;
        cargo::run(
            cargo::command(&["clippy", "--workspace", "--all-targets", "--locked"])
                .args(["--", "--deny", "warnings"]),
        )?;
        // Without the tests' dependencies, which could hide a feature that the product lacks.
        cargo::run(&mut cargo::command(&[
            "check",
            "--package",
            "holdfast",
            "--locked",
        ]))?;
    }
    cargo::run(
        cargo::command(&["test", "--workspace", "--locked", "--no-fail-fast", "--"])
            .args(&options.filters),
    )
}

fn check_dependencies() -> Result<()> {
    eprintln!("$ cargo deny check licenses bans");
    let status = Command::new(tools::CARGO_DENY.path()?)
        .args(["--locked", "check", "licenses", "bans"])
        .current_dir(cargo::root())
        .status()?;
    ensure!(status.success(), "`cargo deny` failed");
    Ok(())
}

/// Runs the tests that compare with golden files and reference pages, told to overwrite them.
pub(crate) fn bless() -> Result<()> {
    let mut command = cargo::command(&["test", "--workspace", "--no-fail-fast"]);
    command.args(["--lib", "--bins", "--test", "delta"]);
    cargo::run(command.env("INSTA_UPDATE", "always"))?;
    eprintln!("Review the changes with `git diff`.");
    Ok(())
}
