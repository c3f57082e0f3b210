//! Finds the cluster.

use std::path::Path;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};

/// For a process that runs on. `path` is that of `--kubeconfig`.
pub(crate) async fn connect(path: Option<&Path>) -> anyhow::Result<(kube::Config, kube::Client)> {
    let mut config = load(path).await?;
    // After a spell of 429s the client's own waits run to minutes. Every caller has shorter ones.
    config.default_retry = false;
    let client = kube::Client::try_from(config.clone()).context("the kubeconfig is unusable")?;
    Ok((config, client))
}

pub(crate) async fn load(path: Option<&Path>) -> anyhow::Result<kube::Config> {
    let Some(path) = path else {
        let config = kube::Config::infer().await.ok();
        return config.context(
            "found no cluster: set --kubeconfig or KUBECONFIG, or use a folder of manifests",
        );
    };
    let load = async {
        let file = Kubeconfig::read_from(path)?;
        kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await
    };
    load.await
        .with_context(|| format!("cannot use --kubeconfig {}", path.display()))
}

/// The namespace that [`load`] would find, for where that cannot be awaited.
pub(crate) fn namespace(path: Option<&Path>) -> String {
    let namespace = match path.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
        Ok(file) => (file.contexts.into_iter())
            .find(|it| Some(&it.name) == file.current_context.as_ref())
            .and_then(|it| it.context?.namespace),
        Err(_) => kube::Config::incluster()
            .ok()
            .map(|it| it.default_namespace),
    };
    namespace.unwrap_or("default".to_owned())
}
