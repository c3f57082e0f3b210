//! A real one-node cluster that runs Pods, in namespaces of its own. It needs root.
//!
//! Three processes share the work: this one uses the cluster, the [`keeper`] cleans up however this
//! one ends, and [`services`] runs the cluster's programs inside the namespaces. Several clusters
//! can run at once. There is no cluster DNS, no load balancer and no way out of the network.
//!
//! [`Needed::archives`] gives Holdfast's images for [`Node::load`].

mod config;
mod keeper;
mod program_image;
mod services;

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use holdfast_testkit::tools;

use crate::images::Needed;

const START_LIMIT: Duration = Duration::from_secs(400);

/// How a command gets its cluster. Flatten it into the command's own options.
#[derive(clap::Args)]
#[group(id = "node-options")]
pub(crate) struct Options {
    /// Leave the cluster running, and print how to reach it
    #[arg(long)]
    pub(crate) keep: bool,
    /// Use the cluster that was left running in this folder
    #[arg(long, value_name = "FOLDER")]
    node: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub(crate) enum Task {
    /// Start a cluster that has the images, leave it running, and print how to reach it
    Start(Needed),
    #[command(hide = true)]
    Keeper { folder: PathBuf },
    #[command(hide = true)]
    Services { folder: PathBuf },
}

pub(crate) fn run(task: &Task) -> Result<()> {
    match task {
        Task::Start(images) => {
            let archives = images.archives()?;
            let node = Node::start(&Options {
                keep: true,
                node: None,
            })?;
            archives.iter().try_for_each(|archive| node.load(archive))
        }
        Task::Keeper { folder } => keeper::run(folder),
        Task::Services { folder } => services::run(folder),
    }
}

/// A running cluster. Dropping it ends the cluster, unless it is to be kept.
pub(crate) struct Node {
    folder: PathBuf,
    /// None if another command started the cluster.
    keeper: Option<Child>,
    keep: bool,
}

impl Node {
    /// Returns when the node can run Pods.
    pub(crate) fn start(options: &Options) -> Result<Self> {
        if let Some(folder) = &options.node {
            ensure!(
                folder.join(services::READY).exists(),
                "no cluster runs in {}",
                folder.display()
            );
            return Ok(Self {
                folder: std::path::absolute(folder)?,
                keeper: None,
                keep: true,
            });
        }
        services::check_machine()?;
        let folder = tempfile::Builder::new().prefix("hf-node-").tempdir()?;
        let log = std::fs::File::create(folder.path().join("node.log"))?;
        // In a group of its own, it outlives a Ctrl-C and can clean up after it.
        let keeper = Command::new(std::env::current_exe()?)
            .args(["node", "keeper"])
            .arg(folder.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let mut node = Self {
            folder: folder.keep(),
            keeper: Some(keeper),
            keep: false,
        };
        eprintln!("Starting a one-node cluster in {}", node.folder.display());
        node.await_ready()?;
        node.load_program(config::PAUSE_IMAGE, &program_image::pause(&node.folder)?)?;
        node.keep = options.keep;
        Ok(node)
    }

    /// Whether the cluster, and so all that is in it, goes with this value.
    pub(crate) fn ends_on_drop(&self) -> bool {
        !self.keep
    }

    /// The admin's kubeconfig. It works only inside the cluster's network.
    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.folder.join(services::KUBECONFIG)
    }

    /// Runs `program` in the cluster's network, where it reaches every Pod and Service.
    ///
    /// It has this machine's files, the admin's `KUBECONFIG`, and `kubectl` and `helm` on `PATH`.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(self.folder.join(keeper::ENTER));
        command.arg(program).env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// Loads an OCI or Docker image archive, under the name that it carries.
    pub(crate) fn load(&self, archive: &Path) -> Result<()> {
        tools::output(self.command("ctr").args(["images", "import"]).arg(archive))
            .with_context(|| format!("cannot load {}", archive.display()))?;
        Ok(())
    }

    /// Loads an image that runs one static program. `image` is a full name with registry and tag.
    pub(crate) fn load_program(&self, image: &str, program: &Path) -> Result<()> {
        let scratch = tempfile::tempdir_in(&self.folder)?;
        self.load(&program_image::archive(image, program, scratch.path())?)
    }

    fn await_ready(&self) -> Result<()> {
        let deadline = Instant::now() + START_LIMIT;
        while !self.folder.join(services::READY).exists() {
            if self.folder.join(keeper::ENDED).exists() || Instant::now() > deadline {
                let log = std::fs::read_to_string(self.folder.join("node.log"))?;
                bail!("the cluster did not start:\n{log}");
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let Some(keeper) = &mut self.keeper else {
            return;
        };
        let lifeline = keeper.stdin.take();
        if lifeline.is_some_and(|mut pipe| self.keep && pipe.write_all(b"keep").is_ok()) {
            let folder = self.folder.display();
            eprintln!(
                "\nThe cluster runs on, with its logs in {folder}.\n  \
                 Run a command in it:  {folder}/enter kubectl get pods --all-namespaces\n  \
                 Use it again:         --node {folder}\n  \
                 Stop and remove it:   kill {}",
                keeper.id()
            );
        } else {
            _ = keeper.wait();
        }
    }
}
