//! The flags of `holdfast sharder`.

use std::{net::SocketAddr, path::PathBuf};

use clap::Args;
use holdfast_common::value::Name;

use super::{LogFlags, values};

#[derive(Debug, Args)]
pub(crate) struct SharderFlags {
    /// How to reach the API [default: KUBECONFIG, then the Pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The namespace of the sharder's own Lease, Secret and Service [default: the Pod's]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub(crate) namespace: Option<Name>,
    /// This replica's name [default: the Pod's]
    #[arg(long, value_name = "NAME")]
    pub(crate) identity: Option<String>,
    /// Names its Lease, Service and MutatingWebhookConfiguration; its Secret is <NAME>-tls
    #[arg(long, default_value = "holdfast-sharder", value_name = "NAME", value_parser = values::name)]
    pub(crate) lease_name: Name,
    /// Takes only the Leases in these namespaces for shards [default: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = values::name)]
    pub(crate) shard_namespaces: Vec<Name>,
    /// Serves /healthz, /readyz, /metrics and /status
    #[arg(long, default_value = "[::]:10254", value_name = "ADDRESS:PORT", value_parser = values::bind)]
    pub(crate) admin_bind: SocketAddr,
    /// Serves POST /mutate/<ring>, over TLS. The API server is sent to the Service, or straight
    /// here if this is one address
    #[arg(long, default_value = "[::]:9443", value_name = "ADDRESS:PORT", value_parser = values::bind)]
    pub(crate) webhook_bind: SocketAddr,
    #[command(flatten)]
    pub(crate) logs: LogFlags,
}
