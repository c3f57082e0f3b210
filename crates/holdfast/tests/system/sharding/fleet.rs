//! An API server with the ShardRing CRD, and how to start sharders and shards on it.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use holdfast_testkit::{
    Cluster, Launch, Replica, chart, cluster, eventually, objects, wait::eventually_within,
};
use k8s_openapi::api::networking::v1::Ingress;
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::support::BINARY;

pub(super) const OWNER: &str = "shard.holdfast.dev/edge";

/// A move of hundreds of hosts is thousands of writes.
const PATIENCE: Duration = Duration::from_secs(300);

pub(super) struct Fleet {
    pub(super) cluster: Cluster,
}

/// The ring of this name, with no spec.
pub(super) fn ring(name: &str) -> Value {
    objects::object("holdfast.dev/v1alpha1", "ShardRing", name)
}

/// What a shard publishes.
pub(super) fn address(shard: &str) -> String {
    format!("{shard}.shards.test")
}

impl Fleet {
    pub(super) async fn start() -> Result<Self> {
        let cluster = Cluster::start().await?;
        cluster.apply_yaml(chart::CRDS).await?;
        let class = objects::ingress_class(objects::CLASS, false);
        cluster
            .apply([objects::namespace(cluster::NAMESPACE), class])
            .await?;
        Ok(Self { cluster })
    }

    pub(super) async fn set_ring(&self, name: &str, spec: Value) -> Result<()> {
        let mut ring = ring(name);
        ring["spec"] = spec;
        eventually("the CRD is served", async || {
            self.cluster.apply([ring.clone()]).await
        })
        .await
    }

    /// The ring `edge`, over Ingresses.
    pub(super) async fn set_edge(&self, grace: u32, draining: &[&str]) -> Result<()> {
        let spec = json!({
            "resources": [{"group": "networking.k8s.io", "resource": "ingresses"}],
            "key": "Host",
            "handoverSeconds": 5,
            "graceSeconds": grace,
            "drainingShards": draining,
        });
        self.set_ring("edge", spec).await
    }

    /// Grants a release's rights, and gives a kubeconfig for one of its accounts.
    async fn grant(
        &self,
        release: &str,
        values: Value,
        account: &str,
    ) -> Result<std::path::PathBuf> {
        let mut rights = objects::from_yaml(&chart::template_release(release, &values)?)?;
        rights.retain(|it| {
            it["apiVersion"] == "rbac.authorization.k8s.io/v1"
                || it["kind"] == "MutatingWebhookConfiguration"
        });
        self.cluster.apply(rights).await?;
        self.cluster.kubeconfig(
            &self
                .cluster
                .service_account(cluster::NAMESPACE, account)
                .await?,
        )
    }

    /// A sharder that may patch Ingresses, ConfigMaps and Services.
    pub(super) async fn sharder(&self, identity: &str) -> Result<Launch> {
        let resources = json!([
            {"group": "networking.k8s.io", "resource": "ingresses"},
            {"group": "", "resource": "configmaps"},
            {"group": "", "resource": "services"},
        ]);
        let values = json!({"sharder": {"enabled": true, "ringResources": resources}});
        let kubeconfig = self.grant("holdfast", values, "holdfast-sharder").await?;
        Ok(Launch::sharder(BINARY, identity, &kubeconfig)
            .flag("shard-namespaces", cluster::NAMESPACE))
    }

    /// One replica of a shard of `edge`.
    pub(super) async fn launch_shard(&self, name: &str, replica: usize) -> Result<Launch> {
        let release = format!("holdfast-{name}");
        let values = json!({"shard": {"ring": "edge", "name": name}});
        let kubeconfig = self.grant(&release, values, &release).await?;
        Ok(
            Launch::cluster(BINARY, &format!("{name}{replica}"), &kubeconfig)
                .flag("lease-name", &release)
                .flag("shard-ring", "edge")
                .flag("shard-name", name)
                .flag("publish-address", address(name))
                .flag("shutdown-delay", "0s"),
        )
    }

    /// Ready replicas of one.
    pub(super) async fn shard(&self, name: &str, replicas: usize) -> Result<Vec<Replica>> {
        let mut started = Vec::new();
        for replica in 0..replicas {
            started.push(self.launch_shard(name, replica).await?.start().await?);
        }
        Ok(started)
    }

    /// Waits until a ring's status holds for its present spec and passes `check`.
    pub(super) async fn await_status(
        &self,
        name: &str,
        what: &str,
        check: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        eventually_within(PATIENCE, what, async || {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let ring = self.cluster.get(&ring(name)).await?;
            let status = &ring["status"];
            let is_current = status["observedGeneration"] == ring["metadata"]["generation"];
            ensure!(is_current && check(status), "the status is {status}");
            Ok(status.clone())
        })
        .await
    }

    /// Waits until exactly these shards of `edge` serve anything and nothing moves, and until each
    /// Ingress's status names its owner. Gives the owners by the Ingresses' names.
    pub(super) async fn await_rest(&self, shards: &[&str]) -> Result<BTreeMap<String, String>> {
        self.await_status("edge", "the ring is at rest", |status| {
            let members = status["members"].as_array().into_iter().flatten();
            let serving = members.filter(|it| it["served"] != 0).map(|it| &it["name"]);
            status["movingObjects"] == 0 && serving.eq(shards)
        })
        .await?;
        eventually_within(PATIENCE, "each status names the owner", async || {
            // Listing them all without a pause would slow down the writes that it waits for.
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.owners().await
        })
        .await
    }

    pub(super) async fn owners(&self) -> Result<BTreeMap<String, String>> {
        let api = Api::<Ingress>::all(self.cluster.client());
        let mut owners = BTreeMap::new();
        for ingress in api.list(&ListParams::default()).await? {
            let (name, labels) = (ingress.name_any(), ingress.labels());
            let owner = labels
                .get(OWNER)
                .with_context(|| format!("{name} has no owner"))?;
            ensure!(labels.len() == 1, "{name} has the labels {labels:?}");
            ensure!(
                published(&ingress) == Some(address(owner)),
                "{name} is not at {owner}"
            );
            ensure!(
                ingress.metadata.generation == Some(1),
                "the spec of {name} has changed"
            );
            owners.insert(name, owner.clone());
        }
        Ok(owners)
    }

    /// How many writes to this resource the sharder has tried.
    pub(super) fn sharder_writes(&self, resource: &str) -> Result<usize> {
        let writes = self.cluster.writes()?.into_iter();
        Ok(writes
            .filter(|it| it.user.ends_with(":holdfast-sharder") && it.resource == resource)
            .count())
    }
}

pub(super) fn published(ingress: &Ingress) -> Option<String> {
    let balancer = ingress.status.as_ref()?.load_balancer.as_ref()?;
    balancer.ingress.as_ref()?.first()?.hostname.clone()
}
