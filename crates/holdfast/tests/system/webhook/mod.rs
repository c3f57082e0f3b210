//! The admission webhook and its certificates, with real replicas and a real API server.

mod limits;
mod rotation;
mod verdicts;

use anyhow::{Context, Result, ensure};
use holdfast_testkit::{Replica, Request, Target, cluster, eventually, objects};
use serde_json::{Value, json};

use crate::annotations::site;
use crate::support::Installation;

fn target(replica: &Replica) -> Target {
    Target::tls(replica.addresses().webhook, "localhost")
}

fn secret() -> Value {
    objects::in_namespace(
        cluster::NAMESPACE,
        objects::object("v1", "Secret", "holdfast-tls"),
    )
}

fn invalid() -> Value {
    site("invalid", &["limit-rps: many"])
}

/// Asks one replica, as the API server would, about a new Ingress.
async fn review(replica: &Replica, ingress: &Value) -> Result<Value> {
    let namespace = &ingress["metadata"]["namespace"];
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {"uid": "1", "operation": "CREATE", "namespace": namespace, "object": ingress},
    });
    let request = Request::post("localhost", "/validate", review.to_string());
    let response = target(replica).send(&request).await?;
    ensure!(response.status == 200, "{}", response.text());
    Ok(serde_json::from_slice::<Value>(&response.body)?["response"].take())
}

/// Makes the API server ask every one of the replicas, and fail if it cannot.
async fn register(installation: &Installation, replicas: &[Replica]) -> Result<Value> {
    let hook = |replica: &Replica| {
        json!({
            "name": format!("{}.holdfast.dev", replica.identity()),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{}/validate", replica.addresses().webhook)},
            "rules": [{
                "apiGroups": ["networking.k8s.io"], "apiVersions": ["v1"],
                "resources": ["ingresses"], "operations": ["*"],
            }],
        })
    };
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "holdfast"},
        "webhooks": replicas.iter().map(hook).collect::<Vec<_>>(),
    });
    let cluster = &installation.cluster;
    cluster.apply([configuration.clone()]).await?;
    let mut attempt = 0;
    eventually("the API server asks every replica", async || {
        attempt += 1;
        let probe = site(&format!("probe-{attempt}"), &["limit-rps: many"]);
        let error = cluster.apply([probe]).await.err().context("it asks none")?;
        ensure!(
            format!("{error:#}").contains("denied the request"),
            "{error:#}"
        );
        cluster
            .apply([site(&format!("probe-{attempt}"), &[])])
            .await
    })
    .await?;
    Ok(configuration)
}
