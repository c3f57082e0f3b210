//! The process that owns a cluster's namespaces, and removes every trace of it at the end.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_testkit::process::{self, Signal};
use holdfast_testkit::tools;
use tokio::signal::unix::{SignalKind, signal};

use super::{config, services};

/// The script that runs a command in the cluster's network.
pub(super) const ENTER: &str = "enter";
/// The file that appears if the cluster's programs have ended by themselves.
pub(super) const ENDED: &str = "ended";

/// A proxy of the machine's cannot be reached from inside.
const PROXIES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

pub(super) fn run(folder: &Path) -> Result<()> {
    let mut unshare = Command::new("unshare");
    unshare
        .args(["--net", "--mount", "--pid", "--fork", "--mount-proc"])
        .args(["--kill-child", "sh", "-c", config::SETUP, "sh"])
        .arg(std::env::current_exe()?)
        .args(["node", "services"])
        .arg(folder)
        .env("TMPDIR", folder)
        .env("NODE_IP", config::NODE_IP)
        .stdin(Stdio::null());
    for variable in PROXIES {
        unshare.env_remove(variable);
    }
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut child = tokio::process::Command::from(unshare).spawn()?;
        let id = child.id().context("unshare has ended")?;
        let outcome = write_enter_script(folder, id);
        let released = async {
            tokio::select! {
                _ = terminate.recv() => {}
                () = owner_has_gone() => {}
            }
        };
        tokio::pin!(released);
        tokio::select! {
            () = &mut released => {
                // The first process of a namespace ends last, so this waits for every container.
                for first in process::children(id) {
                    _ = process::send_signal(first, Signal::SIGKILL);
                }
                _ = tokio::time::timeout(Duration::from_secs(60), child.wait()).await;
                _ = child.kill().await;
            }
            _ = child.wait() => {
                // The owner still wants to read the logs.
                _ = fs::write(folder.join(ENDED), "");
                _ = fs::remove_file(folder.join(ENTER));
                released.await;
            }
        }
        remove_cgroups(folder);
        fs::remove_dir_all(folder)?;
        outcome
    })
}

/// Returns when standard input closes, unless the owner's last word was to keep the cluster.
async fn owner_has_gone() {
    let (sender, word) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(std::io::stdin().read(&mut [0]).unwrap_or(0)));
    if word.await.is_ok_and(|length| length > 0) {
        std::future::pending().await
    }
}

fn write_enter_script(folder: &Path, unshare: u32) -> Result<()> {
    fs::create_dir(folder.join("bin"))?;
    for tool in [tools::KUBECTL, tools::HELM] {
        symlink(tool.path()?, folder.join("bin").join(tool.name))?;
    }
    let script = format!(
        "#!/bin/sh\n\
         here=$(cd \"$(dirname \"$0\")\" && pwd)\n\
         unset {proxies}\n\
         export PATH=\"$here/bin:$PATH\" KUBECONFIG=\"$here/{kubeconfig}\" KUBECACHEDIR=\"$here/cache\"\n\
         export CONTAINERD_ADDRESS=\"$here/containerd.sock\" CONTAINERD_NAMESPACE=k8s.io\n\
         exec nsenter --net=/proc/{unshare}/ns/net \"$@\"\n",
        proxies = PROXIES.join(" "),
        kubeconfig = services::KUBECONFIG,
    );
    fs::write(folder.join(ENTER), script)?;
    fs::set_permissions(folder.join(ENTER), fs::Permissions::from_mode(0o755))?;
    Ok(())
}

/// Each container's cgroup is named after its random id, so other clusters' are left alone.
fn remove_cgroups(folder: &Path) {
    let entries = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
    let root = Path::new("/sys/fs/cgroup");
    let mut hierarchies: Vec<PathBuf> = entries(root).map(|entry| entry.path()).collect();
    hierarchies.push(root.to_owned());
    for task in entries(&folder.join("state/io.containerd.runtime.v2.task/k8s.io")) {
        for hierarchy in &hierarchies {
            _ = fs::remove_dir(hierarchy.join("k8s.io").join(task.file_name()));
        }
    }
}
