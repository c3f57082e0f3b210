//! What an operator sets for one replica's HAProxy.

use std::{num::NonZeroU32, time::Duration};

use holdfast_common::{model::Sampler, value::Name};
use ipnet::IpNet;

use crate::LogField;

/// Settings that can change while HAProxy runs. One that alters the skeleton causes a reload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// HAProxy's threads; by default, the container's CPU limit.
    pub threads: Option<NonZeroU32>,
    /// The most client connections; by default, what the container's memory and files allow.
    pub max_connections: Option<NonZeroU32>,
    /// Whether connections start with a PROXY header: those from the trusted proxies, or all if
    /// none is listed.
    pub proxy_protocol: bool,
    /// Senders whose forwarding headers are believed.
    pub trusted_proxies: Vec<IpNet>,
    /// The zone whose endpoints are preferred, for the Services that ask for that.
    pub zone: Option<Name>,
    /// Whether HAProxy connects to HTTP/2 backends by itself, though their headers can make it abort.
    pub direct_http2: bool,
    /// The most hosts of one certificate that each have TLS sessions of their own.
    pub max_isolated_tls_hosts: usize,
    /// Whether requests are logged to standard output, and how.
    pub access_log: AccessLog,
    /// The fields of each line. With none, the usual ones.
    pub access_log_fields: Vec<LogField>,
    /// Whether clients' failed TLS handshakes have a line there too.
    pub logs_failed_handshakes: bool,
    /// Where spans go, in place of the snapshot's collector.
    pub collector: Option<Collector>,
    /// Which traces are recorded, in place of the snapshot's choice.
    pub sampler: Option<Sampler>,
    /// Whether requests are counted by route.
    pub traffic_metrics: bool,
    /// The most workers that may finish connections after reloads. The oldest is ended first.
    pub max_old_workers: usize,
    /// How long such a worker may live on.
    pub old_worker_timeout: Duration,
    /// How long open requests may take once the replica stops.
    pub drain_timeout: Duration,
    /// How often HAProxy's live state is compared with the snapshot.
    pub audit_period: Duration,
}

/// A receiver of OTLP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Collector {
    /// Over HTTP, at this very URL.
    Http(String),
    /// Over gRPC, at the server of this URL.
    Grpc(String),
}

/// The form of the access log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessLog {
    /// None.
    Off,
    /// `name=value` pairs.
    Text,
    /// One JSON object on each line.
    Json,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: None,
            max_connections: None,
            proxy_protocol: false,
            trusted_proxies: Vec::new(),
            zone: None,
            direct_http2: false,
            max_isolated_tls_hosts: 256,
            access_log: AccessLog::Off,
            access_log_fields: Vec::new(),
            logs_failed_handshakes: false,
            collector: None,
            sampler: None,
            traffic_metrics: true,
            max_old_workers: 8,
            old_worker_timeout: Duration::from_secs(3600),
            drain_timeout: Duration::from_secs(60),
            audit_period: Duration::from_secs(30),
        }
    }
}
