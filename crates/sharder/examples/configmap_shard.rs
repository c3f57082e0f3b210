//! The least that a shard must do, for a ring over ConfigMaps.
//!
//! `cargo run -p holdfast-sharder --example configmap_shard -- RING SHARD` holds a Lease, marks each
//! ConfigMap that it owns with an annotation, and gives one up when it is asked to.

use anyhow::{Result, bail};
use futures::StreamExt;
use holdfast_leader::{Candidacy, ElectionSettings, Elector, Term};
use holdfast_sharder::contract::{LEASE_RING, Labels, Placement};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

const MARK: &str = "example.holdfast.dev/handled-by";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [ring, shard] = &arguments[..] else {
        bail!("usage: configmap_shard RING SHARD");
    };
    run(kube::Config::infer().await?, ring, shard).await
}

/// Is the shard of this name until it is dropped.
pub(crate) async fn run(config: kube::Config, ring: &str, shard: &str) -> Result<()> {
    let client = Client::try_from(config.clone())?;
    let identity = format!("{shard}-{}", std::process::id());
    let mut settings = ElectionSettings::new(&config.default_namespace, shard, identity);
    settings
        .labels
        .insert(LEASE_RING.to_owned(), ring.to_owned());
    let (elector, election) = Elector::new(config, settings)?;
    election.set_candidacy(Candidacy::Stand);
    let work = async {
        while let Some(term) = election.next_term().await {
            tokio::select! {
                () = term.lapsed() => {}
                // A new list brings back whatever failed.
                Err(error) = reconcile(&client, &term, ring, shard) => {
                    eprintln!("{error:#}");
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                }
            }
        }
    };
    tokio::join!(elector.run(CancellationToken::new()), work);
    Ok(())
}

async fn reconcile(client: &Client, term: &Term, ring: &str, shard: &str) -> Result<()> {
    let labels = Labels::new(ring);
    let own = watcher::Config::default().labels(&format!("{}={shard}", labels.owner()));
    let mut maps = watcher(Api::<ConfigMap>::all(client.clone()), own)
        .applied_objects()
        .boxed();
    while let Some(map) = maps.next().await.transpose()? {
        let placement = labels.read(map.labels().iter().map(|(key, value)| (&**key, &**value)));
        let version = map.resource_version().unwrap_or_default();
        let patch = if placement.drain.is_some() {
            let released = Placement {
                owner: None,
                drain: None,
                ..placement.clone()
            };
            labels.patch(&placement, &released, &version)
        } else if map.annotations().get(MARK).is_none_or(|it| it != shard) {
            json!({"metadata": {"resourceVersion": version, "annotations": {MARK: shard}}})
        } else {
            continue;
        };
        let api =
            Api::<ConfigMap>::namespaced(client.clone(), &map.namespace().unwrap_or_default());
        if term.is_live() {
            api.patch(
                &map.name_any(),
                &PatchParams::default(),
                &Patch::Merge(patch),
            )
            .await?;
        }
    }
    Ok(())
}
