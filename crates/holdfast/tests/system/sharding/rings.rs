//! Rings over other resources, the webhook, the selector, and rings that cannot work.

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::{Context, Result, ensure};
use holdfast_testkit::{cluster, eventually, isolated, objects, throughout};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{ListParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{configmap_shard, fleet::Fleet};
use crate::support::QUIET;

const OWNER: &str = "shard.holdfast.dev/maps";
const MARK: &str = "example.holdfast.dev/handled-by";

fn spec(draining: &[&str]) -> Value {
    json!({
        "resources": [{"resource": "configmaps", "controlledResources": [{"resource": "services"}]}],
        "namespaceSelector": {"matchLabels": {"sharded": "yes"}},
        "drainTimeoutSeconds": 2,
        "drainingShards": draining,
    })
}

fn namespace(name: &str, is_selected: bool) -> Value {
    let mut namespace = objects::namespace(name);
    namespace["metadata"]["labels"] = json!({"sharded": if is_selected { "yes" } else { "no" }});
    namespace
}

fn config_map(namespace: &str, name: &str) -> Value {
    let mut map = objects::in_namespace(namespace, objects::object("v1", "ConfigMap", name));
    map["data"] = json!({"key": "value"});
    map
}

/// A shard that holds a Lease for an hour and does nothing else.
fn mute_shard(namespace: &str, name: &str) -> Value {
    let mut lease = objects::object("coordination.k8s.io/v1", "Lease", name);
    let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    lease["metadata"]["labels"] = json!({"holdfast.dev/shard-ring": "maps"});
    lease["spec"] = json!({"holderIdentity": name, "leaseDurationSeconds": 3600, "renewTime": now});
    objects::in_namespace(namespace, lease)
}

async fn example_shard(fleet: &Fleet, name: &'static str) -> Result<AbortOnDropHandle<Result<()>>> {
    let file = Kubeconfig::read_from(fleet.cluster.kubeconfig(fleet.cluster.admin())?)?;
    let mut config =
        kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    (config.default_namespace, config.proxy_url) = (cluster::NAMESPACE.to_owned(), None);
    Ok(AbortOnDropHandle::new(tokio::spawn(configmap_shard::run(
        config, "maps", name,
    ))))
}

/// Waits until exactly these shards own the ConfigMaps of `in`, and each example shard has marked its own.
async fn await_owners(fleet: &Fleet, shards: &[&str]) -> Result<BTreeMap<String, String>> {
    let api = Api::<ConfigMap>::namespaced(fleet.cluster.client(), "in");
    eventually("the ConfigMaps are assigned", async || {
        let mut owners = BTreeMap::new();
        for map in api.list(&ListParams::default()).await? {
            let owner = map.labels().get(OWNER).context("one has no owner")?;
            ensure!(
                map.labels().len() == 1 && shards.contains(&&**owner),
                "one has {:?}",
                map.labels()
            );
            ensure!(
                owner == "mute" || map.annotations().get(MARK) == Some(owner),
                "one is unmarked"
            );
            ensure!(
                json!(map.data) == json!({"key": "value"}),
                "the data has changed"
            );
            owners.insert(map.name_any(), owner.clone());
        }
        ensure!(
            shards
                .iter()
                .all(|shard| owners.values().any(|it| it == shard)),
            "a shard has none"
        );
        Ok(owners)
    })
    .await
}

async fn await_label(fleet: &Fleet, object: &Value, owner: &str) -> Result<()> {
    eventually(&format!("it belongs to {owner}"), async || {
        let labels = fleet.cluster.get(object).await?["metadata"]["labels"].take();
        ensure!(labels[OWNER] == owner, "it has {labels}");
        Ok(())
    })
    .await
}

#[test]
fn config_maps_are_assigned_and_drained_within_the_selector() {
    isolated(async {
        let fleet = Fleet::start().await?;
        let cluster = &fleet.cluster;
        cluster
            .apply([
                namespace("in", true),
                namespace("out", false),
                config_map("out", "early"),
            ])
            .await?;
        cluster
            .apply((0..30).map(|n| config_map("in", &format!("map-{n}"))))
            .await?;
        cluster
            .apply([
                mute_shard(cluster::NAMESPACE, "mute"),
                mute_shard("out", "intruder"),
            ])
            .await?;
        let outsider = cluster.get(&config_map("out", "early")).await?;
        fleet.set_ring("maps", spec(&[])).await?;
        let sharder = fleet.sharder("sharder").await?.start().await?;
        await_owners(&fleet, &["mute"]).await?;
        let leader = cluster.get(&config_map("in", "map-0")).await?;
        let [mut follower, stray] =
            ["follower", "stray"].map(|it| objects::in_namespace("in", objects::service(it)));
        follower["metadata"]["ownerReferences"] = json!([{
            "apiVersion": "v1", "kind": "ConfigMap", "name": "map-0", "uid": leader["metadata"]["uid"], "controller": true,
        }]);
        cluster.apply([follower.clone(), stray.clone()]).await?;
        await_label(&fleet, &follower, "mute").await?;

        // It never acknowledges, so these drains time out.
        let _one = example_shard(&fleet, "one").await?;
        fleet.set_ring("maps", spec(&["mute"])).await?;
        await_owners(&fleet, &["one"]).await?;
        await_label(&fleet, &follower, "one").await?;

        // These could only time out after the test's patience has ended.
        let mut patient = spec(&["mute", "one"]);
        patient["drainTimeoutSeconds"] = json!(3600);
        fleet.set_ring("maps", patient).await?;
        let _two = example_shard(&fleet, "two").await?;
        await_owners(&fleet, &["two"]).await?;
        await_label(&fleet, &follower, "two").await?;
        let status = fleet
            .await_status("maps", "three are available", |it| {
                it["availableShards"] == 3
            })
            .await?;
        assert_eq!(
            (&status["shards"], &status["conditions"][0]["status"]),
            (&json!(3), &json!("True"))
        );
        let metrics = sharder.admin().get("localhost", "/metrics").await?.text();
        for line in [
            r#"holdfast_sharder_writes_total{ring="maps",step="timeout"} 30"#,
            r#"holdfast_sharder_shard_state{ring="maps",shard="two",state="ready"} 1"#,
            "holdfast_sharder_leader 1",
        ] {
            assert!(metrics.contains(line), "{metrics}");
        }

        cluster.apply([config_map("out", "late")]).await?;
        throughout(
            QUIET,
            "what the ring does not name is untouched",
            async || {
                ensure!(cluster.get(&outsider).await? == outsider, "one has changed");
                for object in [&config_map("out", "late"), &stray] {
                    ensure!(
                        cluster.get(object).await?["metadata"]["labels"].is_null(),
                        "one is labelled"
                    );
                }
                Ok(())
            },
        )
        .await?;
        cluster.apply([namespace("out", true)]).await?;
        await_label(&fleet, &outsider, "two").await
    });
}

#[test]
fn the_webhook_labels_at_creation_and_bad_rings_hurt_only_themselves() {
    isolated(async {
        let fleet = Fleet::start().await?;
        let cluster = &fleet.cluster;
        cluster
            .apply([
                namespace("in", true),
                mute_shard(cluster::NAMESPACE, "mute"),
            ])
            .await?;
        let mut bad_selector = spec(&[]);
        bad_selector["namespaceSelector"] = json!({"matchLabels": {"not a key": "x"}});
        let bad = [
            (
                "unknown",
                json!({"resources": [{"group": "example.test", "resource": "widgets"}]}),
                "UnknownResource",
                "widgets.example.test",
            ),
            (
                "forbidden",
                json!({"resources": [{"resource": "secrets"}]}),
                "Forbidden",
                "secrets",
            ),
            ("invalid", bad_selector, "InvalidSpec", "not a key"),
        ];
        fleet.set_ring("maps", spec(&[])).await?;
        let sharder = fleet.sharder("sharder").await?.start().await?;
        for (name, spec, reason, cause) in bad {
            fleet.set_ring(name, spec).await?;
            let status = fleet
                .await_status(name, "it is not ready", |it| {
                    it["conditions"][0]["status"] == "False"
                })
                .await?;
            let condition = &status["conditions"][0];
            assert!(
                condition["reason"] == reason
                    && condition["message"].as_str().unwrap().contains(cause),
                "{condition}"
            );
        }

        let api = Api::<ConfigMap>::namespaced(cluster.client(), "in");
        let map = |metadata: Value| {
            serde_json::from_value::<ConfigMap>(
                json!({"metadata": metadata, "data": {"key": "value"}}),
            )
        };
        let (real, dry) = (
            PostParams::default(),
            PostParams {
                dry_run: true,
                ..PostParams::default()
            },
        );
        eventually("a dry run gets the label", async || {
            let created = api.create(&dry, &map(json!({"name": "dry"}))?).await?;
            ensure!(
                json!(created.labels()) == json!({OWNER: "mute"}),
                "it has {:?}",
                created.labels()
            );
            Ok(())
        })
        .await?;
        let metrics = async || {
            Ok::<_, anyhow::Error>(sharder.admin().get("localhost", "/metrics").await?.text())
        };
        assert!(!metrics().await?.contains("webhook_assignments_total"));

        let named = map(json!({"name": "named", "labels": {"app": "shop"}}))?;
        let expected = json!({"app": "shop", OWNER: "mute"});
        assert_eq!(json!(api.create(&real, &named).await?.labels()), expected);
        assert!(
            metrics()
                .await?
                .contains(r#"holdfast_sharder_webhook_assignments_total{ring="maps"} 1"#)
        );
        let replaced = api.replace("named", &real, &named).await?;
        assert_eq!(
            (json!(replaced.labels()), replaced.data),
            (expected, named.data)
        );
        let generated = api
            .create(&real, &map(json!({"generateName": "any-"}))?)
            .await?;
        await_label(&fleet, &config_map("in", &generated.name_any()), "mute").await?;

        // The API server goes on calling the dead replica's port until the next holder is elected.
        drop(sharder);
        assert!(
            api.create(&real, &map(json!({"name": "missed"}))?)
                .await?
                .labels()
                .is_empty()
        );
        // This one registers a Service that does not exist, so its webhook is never reached.
        let port = holdfast_testkit::free_address()?.port();
        let _next = fleet
            .sharder("next")
            .await?
            .flag("webhook-bind", format!("0.0.0.0:{port}"))
            .start()
            .await?;
        await_label(&fleet, &config_map("in", "missed"), "mute").await
    });
}
