//! Two releases as shards of one ring: the webhook assigns an Ingress, and a drain moves it.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use holdfast_testkit::{chart, objects, tools};
use serde_json::{Value, json};

use super::kubectl::{Kubectl, eventually, json_file, text};
use super::release::NAME;
use super::site::{self, HOST, Site};
use super::step;
use crate::images::Images;

/// Of the releases and their Services, and so of the shards. The first also runs the sharder.
const SHARDS: [&str; 2] = ["holdfast-e2e-a", "holdfast-e2e-b"];

pub(super) fn check(kubectl: &Kubectl, images: &Images, site: &Site) -> Result<()> {
    step("install two shards and the sharder", || {
        install(kubectl, images)
    })?;
    let label = format!("shard.holdfast.dev/{NAME}");
    step("the sharder's webhook answers through its Service", || {
        // The controller never sees a dry run, so only the webhook can have labelled it.
        let ingress = Site::ingress("dry").prefix("dry.test", "/", "web").build();
        let ingress = [objects::in_namespace(site::NAMESPACE, ingress)];
        eventually("a dry run gets a shard", || {
            let created = kubectl.submit("create --dry-run=server --output=json", &ingress)?;
            ensure!(created.contains(&label), "it gives {created}");
            Ok(())
        })
    })?;
    let service_ip = |shard: &str| -> Result<IpAddr> {
        let service = kubectl.get(&format!("-n {NAME} service {shard}"))?;
        Ok(text(&service, "/spec/clusterIP")?.parse()?)
    };
    let await_only = |owner: &str, other: &str| {
        let (address, elsewhere) = (service_ip(owner)?, service_ip(other)?);
        eventually(&format!("{owner} has the Ingress"), || {
            let ingress = kubectl.get(&format!("-n {} ingress web", site::NAMESPACE))?;
            let (labels, status) = (&ingress["metadata"]["labels"], &ingress["status"]);
            ensure!(*labels == json!({&label: owner}), "it has {labels}");
            ensure!(
                status["loadBalancer"]["ingress"][0]["ip"] == address.to_string(),
                "it has {status}"
            );
            let outcome = site.get(elsewhere, 80, &format!("{HOST} /"))?.outcome;
            ensure!(outcome == "404", "{other} gives {outcome}");
            site.check_answers(address, [80, 443])
        })
    };
    let [a, b] = SHARDS;
    step("only the shard in an Ingress's status serves it", || {
        site.publish()?;
        await_only(a, b)
    })?;
    step("draining that shard moves the Ingress", || {
        kubectl.submit("apply", &[ring(a)])?;
        await_only(b, a)
    })
}

fn install(kubectl: &Kubectl, images: &Images) -> Result<()> {
    kubectl.create_namespace(NAME)?;
    kubectl.submit("apply", &objects::from_yaml(chart::CRDS)?)?;
    for shard in SHARDS {
        let is_first = shard == SHARDS[0];
        let values = json_file(&json!({
            "image": {"registry": images.registry, "tag": images.tag},
            "ingressClass": {"name": NAME, "create": is_first},
            "service": {"type": "ClusterIP"},
            "proxy": {"replicas": 1},
            "shutdownDelaySeconds": 0,
            "shard": {"ring": NAME},
            "sharder": {"enabled": is_first},
        }))?;
        let mut helm = kubectl.command(&tools::HELM, &format!("install -n {NAME} {shard}"))?;
        tools::output(helm.arg(chart::folder()).arg("--values").arg(values.path()))?;
    }
    eventually("the CRD is served", || {
        kubectl.submit("apply", &[ring(SHARDS[1])])
    })?;
    kubectl.settle(NAME).map(drop)
}

fn ring(draining: &str) -> Value {
    let mut ring = objects::object("holdfast.dev/v1alpha1", "ShardRing", NAME);
    ring["spec"] = json!({
        "resources": [{"group": "networking.k8s.io", "resource": "ingresses"}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site::NAMESPACE}},
        "key": "Host",
        "handoverSeconds": 2,
        "drainingShards": [draining],
    });
    ring
}

/// The CRD stays, since a cluster that is not ours may have rings of its own.
pub(super) fn uninstall(kubectl: &Kubectl) -> Result<()> {
    if !kubectl
        .run("get --ignore-not-found crd shardrings.holdfast.dev")?
        .trim()
        .is_empty()
    {
        kubectl.run(&format!("delete --ignore-not-found shardring {NAME}"))?;
    }
    let line = format!(
        "uninstall --ignore-not-found -n {NAME} {}",
        SHARDS.join(" ")
    );
    tools::output(&mut kubectl.command(&tools::HELM, &line)?).map(drop)
}
