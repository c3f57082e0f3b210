//! `deploy/holdfast.yaml`, which is the chart with its default values.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use holdfast_testkit::{chart, objects, tools};
use serde_json::{Value, json};

use crate::cargo;

const PATH: &str = "deploy/holdfast.yaml";
const HEAD: &str = "\
# Generated from deploy/helm/holdfast by `cargo xtask bless`.
apiVersion: v1
kind: Namespace
metadata:
  name: holdfast
  labels:
    pod-security.kubernetes.io/enforce: restricted
";

pub(crate) fn write() -> Result<()> {
    Ok(fs::write(cargo::root().join(PATH), generate()?)?)
}

/// Lints the chart, and checks that the manifest holds the same objects.
pub(crate) fn check() -> Result<()> {
    eprintln!("$ helm lint");
    let mut helm = Command::new(tools::HELM.path()?);
    helm.args(["lint", "--strict", "--quiet", "--kube-version=1.33.0"]);
    ensure!(
        helm.arg(chart::folder()).status()?.success(),
        "`helm lint` failed"
    );
    let stored = fs::read_to_string(cargo::root().join(PATH))?;
    ensure!(
        sorted(&stored)? == sorted(&generate()?)?,
        "{PATH} differs from the chart: run `cargo xtask bless`"
    );
    Ok(())
}

fn generate() -> Result<String> {
    let text = chart::template(&json!({}))?;
    let is_content = |line: &&str| !line.is_empty() && !line.starts_with("# Source:");
    let lines: Vec<&str> = text.lines().filter(is_content).collect();
    Ok(format!("{HEAD}{}\n", lines.join("\n")))
}

/// Releases of helm differ in layout and in order.
fn sorted(yaml: &str) -> Result<Vec<Value>> {
    let mut all = objects::from_yaml(yaml)?;
    all.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    Ok(all)
}
