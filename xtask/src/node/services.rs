//! The programs of the cluster, started inside its namespaces.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_testkit::process::Process;
use holdfast_testkit::tools::{self, Tool};
use holdfast_testkit::wait::eventually_within;
use holdfast_testkit::{Cluster, objects};

use super::config::{self, NODE_IP, NODE_NAME, POD_RANGE};

/// The file that appears when the node can run Pods.
pub(super) const READY: &str = "ready";
pub(super) const KUBECONFIG: &str = "kubeconfig";

const FETCHED: [Tool; 8] = [
    tools::ETCD,
    tools::KUBE_APISERVER,
    tools::KUBE_CONTROLLER_MANAGER,
    tools::KUBE_SCHEDULER,
    tools::KUBELET,
    tools::KUBE_PROXY,
    tools::KUBECTL,
    tools::HELM,
];

/// Programs that must be installed, each with its Debian package.
const INSTALLED: [(&str, &str); 7] = [
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("runc", "runc"),
    ("iptables", "iptables"),
    ("ip", "iproute2"),
    ("nsenter", "util-linux"),
    ("cc", "build-essential"),
];

/// Fetches what can be fetched, while there is still a network, and names all else that is missing.
pub(super) fn check_machine() -> Result<()> {
    ensure!(
        nix::unistd::geteuid().is_root(),
        "a node that runs Pods needs root"
    );
    let absent = INSTALLED
        .iter()
        .filter(|(program, _)| tools::on_path(program).next().is_none());
    let mut missing: Vec<&str> = absent.map(|(_, package)| *package).collect();
    missing.extend(
        cni_plugins()
            .is_err()
            .then_some("containernetworking-plugins"),
    );
    missing.dedup();
    ensure!(
        missing.is_empty(),
        "a node that runs Pods needs these packages, by Debian's names: {}",
        missing.join(" ")
    );
    FETCHED.iter().try_for_each(|tool| tool.path().map(drop))
}

fn cni_plugins() -> Result<PathBuf> {
    ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"]
        .into_iter()
        .map(PathBuf::from)
        .find(|folder| folder.join("bridge").exists())
        .context("found no CNI plugins")
}

/// Runs until one of the programs ends, or the keeper ends the namespaces.
pub(super) fn run(folder: &Path) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        fs::create_dir(folder.join("cni"))?;
        for (file, content) in [
            (
                "containerd.toml",
                config::containerd(folder, &cni_plugins()?),
            ),
            ("cni/pods.conflist", config::network().to_string()),
            ("kubelet.json", config::kubelet(folder).to_string()),
        ] {
            fs::write(folder.join(file), content)?;
        }
        let mut programs = Programs {
            folder,
            running: Vec::new(),
        };
        programs.spawn(
            "containerd",
            Command::new("containerd").arg("--config=containerd.toml"),
        )?;
        let address = SocketAddr::new(NODE_IP.parse()?, 6443);
        let flags = ["--kubelet-preferred-address-types=InternalIP"];
        let cluster = Cluster::start_with(address, &flags).await?;
        fs::rename(
            cluster.kubeconfig(cluster.admin())?,
            folder.join(KUBECONFIG),
        )?;
        programs.spawn_kubernetes(&cluster)?;

        let limit = Duration::from_secs(200);
        eventually_within(limit, "the node is ready", async || {
            match programs.check() {
                Ok(()) => check_node(&cluster).await.map(Ok),
                Err(ended) => Ok(Err(ended)),
            }
        })
        .await??;
        fs::write(folder.join(READY), "")?;
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            programs.check()?;
        }
    })
}

async fn check_node(cluster: &Cluster) -> Result<()> {
    tokio::time::sleep(Duration::from_millis(250)).await;
    // Without its ServiceAccount a Pod is refused.
    let account = objects::object("v1", "ServiceAccount", "default");
    cluster.get(&account).await?;
    let node = cluster
        .get(&objects::object("v1", "Node", NODE_NAME))
        .await?;
    // A node is born with a taint, which it loses once it is ready.
    let taints = &node["spec"]["taints"];
    ensure!(taints.is_null(), "it has the taints {taints}");
    Ok(())
}

struct Programs<'a> {
    folder: &'a Path,
    running: Vec<(&'static str, Process)>,
}

impl Programs<'_> {
    fn spawn(&mut self, name: &'static str, command: &mut Command) -> Result<()> {
        let log = self.folder.join(format!("{name}.log"));
        let process = Process::spawn(command.current_dir(self.folder), &log)?;
        self.running.push((name, process));
        Ok(())
    }

    fn spawn_kubernetes(&mut self, cluster: &Cluster) -> Result<()> {
        let (folder, keys) = (self.folder.display(), cluster.folder().display());
        let alone = ["--leader-elect=false", "--secure-port=0"].map(String::from);
        let controller_manager = [
            format!("--service-account-private-key-file={keys}/service-account.key"),
            format!("--root-ca-file={keys}/ca.crt"),
            format!("--flex-volume-plugin-dir={folder}/volume-plugins"),
            "--kube-api-qps=100".to_owned(),
            // A busy machine must not look like a lost node.
            "--node-monitor-grace-period=10m".to_owned(),
        ];
        let kubelet = [
            "--config=kubelet.json".to_owned(),
            format!("--root-dir={folder}/kubelet"),
            format!("--cert-dir={folder}/kubelet-pki"),
            format!("--hostname-override={NODE_NAME}"),
            format!("--node-ip={NODE_IP}"),
            "--housekeeping-interval=60s".to_owned(),
        ];
        let proxy = [
            format!("--hostname-override={NODE_NAME}"),
            format!("--cluster-cidr={POD_RANGE}"),
            "--proxy-mode=iptables".to_owned(),
            "--conntrack-max-per-core=0".to_owned(),
            "--oom-score-adj=0".to_owned(),
        ];
        for (tool, flags) in [
            (tools::KUBELET, kubelet.to_vec()),
            (
                tools::KUBE_CONTROLLER_MANAGER,
                [&alone[..], &controller_manager].concat(),
            ),
            (tools::KUBE_SCHEDULER, alone.to_vec()),
            (tools::KUBE_PROXY, proxy.to_vec()),
        ] {
            let mut command = Command::new(tool.path()?);
            command.arg(format!("--kubeconfig={folder}/{KUBECONFIG}"));
            self.spawn(tool.name, command.args(flags))?;
        }
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        for (name, process) in &mut self.running {
            if let Some(status) = process.exit_status()? {
                bail!("{name} ended ({status}):\n{}", process.log_tail(15));
            }
        }
        Ok(())
    }
}
