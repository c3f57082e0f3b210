//! The three programs that can build an image, behind one set of verbs.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use holdfast_testkit::tools;

use crate::cargo;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Engine {
    Buildah,
    Podman,
    Docker,
}

impl Engine {
    /// The engine that was asked for, or else the first that works: a client may lack its daemon.
    pub(super) fn choose(wanted: Option<Self>) -> Result<Self> {
        let check = |engine: Self| tools::output(engine.command().arg("info")).map(|_| engine);
        match wanted {
            Some(engine) => check(engine),
            None => (Self::value_variants().iter())
                .find_map(|&engine| check(engine).ok())
                .context("images need buildah, podman or docker, and none works here"),
        }
    }

    pub(super) fn pull(self, reference: &str) -> Result<()> {
        tools::output(self.command().args(["pull", "--quiet", reference])).map(drop)
    }

    pub(super) fn no_pull_flag(self) -> &'static str {
        match self {
            Self::Buildah | Self::Podman => "--pull=never",
            Self::Docker => "--pull=false",
        }
    }

    pub(super) fn build(self, target: &str, reference: &str, flags: &[String]) -> Result<()> {
        let mut command = self.command();
        match self {
            // With chroot it also works inside a container.
            Self::Buildah => command.args(["build", "--isolation=chroot"]),
            Self::Podman => command.arg("build"),
            Self::Docker => command.args(["buildx", "build", "--load"]),
        };
        command
            .current_dir(cargo::root())
            .args(["--file=docker/Dockerfile", "--target", target])
            .args(["--tag", reference])
            .args(flags);
        show(command.arg("."))
    }

    pub(super) fn save(self, reference: &str, archive: &Path) -> Result<()> {
        let (mut command, archive) = (self.command(), archive.display());
        match self {
            Self::Buildah | Self::Podman => command
                .args(["push", "--quiet", reference])
                .arg(format!("oci-archive:{archive}:{reference}")),
            // Since release 25 this is an OCI archive too.
            Self::Docker => command.args(["save", &format!("--output={archive}"), reference]),
        };
        show(&mut command)
    }

    pub(super) fn push(self, reference: &str) -> Result<()> {
        show(self.command().args(["push", reference]))
    }

    fn command(self) -> Command {
        Command::new(match self {
            Self::Buildah => "buildah",
            Self::Podman => "podman",
            Self::Docker => "docker",
        })
    }
}

fn show(command: &mut Command) -> Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}
