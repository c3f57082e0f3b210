//! The Helm chart, and the plain manifest that is generated from it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use crate::{cluster, objects, tools};

/// What the chart gives with its default values.
pub const MANIFEST: &str = include_str!("../../../deploy/holdfast.yaml");

/// The project's own CRDs.
pub const CRDS: &str = include_str!("../../../deploy/crds/shardrings.yaml");

/// The chart in this checkout.
pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/helm/holdfast")
}

/// The YAML of a release called `holdfast` in [`cluster::NAMESPACE`]. The error is helm's own.
pub fn template(values: &Value) -> Result<String> {
    template_release("holdfast", values)
}

/// [`template`], for a release of another name.
pub fn template_release(name: &str, values: &Value) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    serde_json::to_writer(&file, values)?;
    tools::output(
        Command::new(tools::HELM.path()?)
            .args(["template", name, "--namespace", cluster::NAMESPACE])
            .args(["--include-crds", "--kube-version=1.33.0", "--values"])
            .arg(file.path())
            .arg(folder()),
    )
}

/// The objects of [`template`].
pub fn render(values: &Value) -> Result<Vec<Value>> {
    objects::from_yaml(&template(values)?)
}
