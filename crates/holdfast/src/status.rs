//! `holdfast status`: every replica, as the holder knows it.

use std::{net::SocketAddr, process::ExitCode, time::Duration};

use anyhow::{Context, ensure};
use http_body_util::{BodyExt, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    cli::{Output, StatusFlags},
    kubeconfig,
    run::cluster::ADMIN_PORT_LABEL,
};

const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) fn main(flags: &StatusFlags) -> anyhow::Result<ExitCode> {
    let fetching = async {
        let status = async {
            match flags.admin {
                Some(address) => ask(address).await,
                None => ask_holder(flags).await,
            }
        };
        timeout(PATIENCE, status)
            .await
            .context("no answer came in 10 s")?
    };
    let status = crate::runtime()?.block_on(fetching)?;
    let replicas = &status["replicas"];
    crate::print(&match flags.output {
        Output::Json => format!("{replicas:#}\n"),
        Output::Text => table(replicas),
    })?;
    if status["role"] != "leader" {
        let leader = &status["leader"];
        eprintln!(
            "warning: this replica knows only those that stream from it; ask the holder, {leader}"
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// Through the API server, which reaches a Pod from anywhere, and else directly.
async fn ask_holder(flags: &StatusFlags) -> anyhow::Result<Value> {
    let config = kubeconfig::load(flags.kubeconfig.as_deref()).await;
    let config = config.context("cannot find the holder without --admin")?;
    let namespace = flags
        .namespace
        .as_ref()
        .map_or(config.default_namespace.clone(), ToString::to_string);
    let client = kube::Client::try_from(config)?;
    let name = format!("Lease {namespace}/{}", flags.lease_name);
    let lease = Api::<Lease>::namespaced(client.clone(), &namespace)
        .get_opt(flags.lease_name.as_str())
        .await?;
    let lease = lease
        .with_context(|| format!("{name} does not exist; set --namespace and --lease-name"))?;
    let holder = lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref());
    let holder = holder
        .filter(|it| !it.is_empty())
        .with_context(|| format!("nobody holds {name}"))?;
    let port = lease
        .labels()
        .get(ADMIN_PORT_LABEL)
        .and_then(|port| port.parse().ok());
    let peer = lease.annotations().get(holdfast_leader::ADDRESS_ANNOTATION);
    let address = peer.and_then(|peer| {
        Some(SocketAddr::new(
            peer.parse::<SocketAddr>().ok()?.ip(),
            port?,
        ))
    });
    let address = address
        .with_context(|| format!("{name} is held by {holder:?}, which is no Holdfast replica"))?;

    let path = format!(
        "/api/v1/namespaces/{namespace}/pods/{holder}:{}/proxy/status",
        address.port()
    );
    if let Ok(request) = http::Request::get(path).body(Vec::new())
        && let Ok(status) = client.request(request).await
    {
        return Ok(status);
    }
    let hint = || {
        format!(
            "cannot reach {holder}; grant get on pods/proxy, or forward its admin port and set --admin"
        )
    };
    ask(address).await.with_context(hint)
}

async fn ask(address: SocketAddr) -> anyhow::Result<Value> {
    let client = Client::builder(TokioExecutor::new()).build_http::<String>();
    let reply = client
        .get(format!("http://{address}/status").parse()?)
        .await;
    let reply = reply.with_context(|| format!("{address} does not answer"))?;
    ensure!(
        reply.status().is_success(),
        "{address} answers {}",
        reply.status()
    );
    let body = Limited::new(reply.into_body(), 16 << 20).collect().await;
    let body = body.map_err(|error| anyhow::anyhow!(error))?.to_bytes();
    serde_json::from_slice(&body).with_context(|| format!("{address} is not an admin port"))
}

fn table(replicas: &Value) -> String {
    let columns = ["identity", "role", "digest", "lag", "haproxy", "address"];
    let cell = |value: &Value| match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.escape_debug().to_string(),
        other => other.to_string(),
    };
    let replicas = replicas.as_array().into_iter().flatten();
    let rows = replicas.map(|replica| columns.map(|column| cell(&replica[column])));
    let rows: Vec<[String; 6]> = [columns.map(str::to_uppercase)]
        .into_iter()
        .chain(rows)
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].len())
            .max()
            .unwrap_or_default()
    };
    let widths: [usize; 6] = std::array::from_fn(width);
    let line = |row: &[String; 6]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:<width$}   "));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
