//! kubectl and helm, pointed at the cluster under test.

use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use holdfast_testkit::tools::{self, Tool};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::node::Node;

const PATIENCE: Duration = Duration::from_secs(240);

pub(crate) enum Kubectl {
    Own(Node),
    /// The path of a kubeconfig.
    Existing(PathBuf),
}

impl Kubectl {
    /// A tool with the words of `line` as its first arguments.
    pub(crate) fn command(&self, tool: &Tool, line: &str) -> Result<Command> {
        let mut command = match self {
            Self::Own(node) => node.command(tool.path()?),
            Self::Existing(kubeconfig) => {
                let mut command = Command::new(tool.path()?);
                command.env("KUBECONFIG", kubeconfig);
                command
            }
        };
        command.args(line.split_whitespace());
        Ok(command)
    }

    pub(crate) fn run(&self, line: &str) -> Result<String> {
        tools::output(&mut self.command(&tools::KUBECTL, line)?)
            .with_context(|| format!("kubectl {line}"))
    }

    pub(crate) fn get(&self, what: &str) -> Result<Value> {
        let text = self.run(&format!("get --output=json {what}"))?;
        Ok(serde_json::from_str(&text)?)
    }

    /// Runs a command such as `apply` on these objects.
    pub(crate) fn submit(&self, line: &str, objects: &[Value]) -> Result<String> {
        let file = json_file(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?;
        let mut command = self.command(&tools::KUBECTL, line)?;
        tools::output(command.arg("--filename").arg(file.path()))
    }

    /// Creates a namespace that admits only Pods of the `restricted` Pod Security level.
    pub(crate) fn create_namespace(&self, name: &str) -> Result<()> {
        let mut namespace = holdfast_testkit::objects::namespace(name);
        namespace["metadata"]["labels"] =
            json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.submit("apply", &[namespace]).map(drop)
    }
}

pub(crate) fn json_file(value: &Value) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    file.write_all(value.to_string().as_bytes())?;
    Ok(file)
}

/// Calls `condition` until it returns `Ok`. The pause is long, because each call starts kubectl.
pub(crate) fn eventually<T>(what: &str, mut condition: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match condition() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_secs(1)),
            outcome => return outcome.with_context(|| format!("waited {PATIENCE:?} until {what}")),
        }
    }
}

/// The string at a JSON pointer.
pub(crate) fn text(object: &Value, pointer: &str) -> Result<String> {
    let text = object.pointer(pointer).and_then(Value::as_str);
    Ok(text.with_context(|| format!("no {pointer}"))?.to_owned())
}

/// A Pod that is ready and is not being deleted.
pub(crate) struct Pod {
    pub(crate) name: String,
    pub(crate) ip: IpAddr,
    pub(crate) host_ip: IpAddr,
    pub(crate) runs_haproxy: bool,
}

impl Kubectl {
    /// Waits until every workload of a namespace has rolled out, and its old Pods are gone.
    pub(crate) fn settle(&self, namespace: &str) -> Result<Vec<Pod>> {
        eventually(&format!("the Pods in {namespace} are ready"), || {
            let list = self.get(&format!("-n {namespace} deployments,daemonsets,pods"))?;
            let (mut pods, mut wanted) = (Vec::new(), 0);
            for object in list["items"].as_array().into_iter().flatten() {
                let name = text(object, "/metadata/name")?;
                if object["kind"] == "Pod" {
                    pods.push(ready_pod(object).context(name)?);
                } else {
                    wanted += rolled_out(object).context(name)?;
                }
            }
            ensure!(pods.len() as u64 == wanted, "not all {wanted} exist");
            Ok(pods)
        })
    }
}

fn ready_pod(pod: &Value) -> Result<Pod> {
    ensure!(
        pod["metadata"]["deletionTimestamp"].is_null(),
        "it is ending"
    );
    let container = &pod["status"]["containerStatuses"][0];
    ensure!(container["ready"] == true, "it is {}", container["state"]);
    Ok(Pod {
        name: text(pod, "/metadata/name")?,
        ip: text(pod, "/status/podIP")?.parse()?,
        host_ip: text(pod, "/status/hostIP")?.parse()?,
        runs_haproxy: pod["metadata"]["labels"]["app.kubernetes.io/component"] == "proxy",
    })
}

/// The number of a workload's Pods, once all of them have its newest template.
fn rolled_out(workload: &Value) -> Result<u64> {
    let status = &workload["status"];
    let (wanted, updated) = if workload["kind"] == "DaemonSet" {
        (
            &status["desiredNumberScheduled"],
            &status["updatedNumberScheduled"],
        )
    } else {
        (&workload["spec"]["replicas"], &status["updatedReplicas"])
    };
    let is_seen = status["observedGeneration"] == workload["metadata"]["generation"];
    ensure!(is_seen && wanted == updated, "its status is {status}");
    wanted.as_u64().context("it has no count")
}
