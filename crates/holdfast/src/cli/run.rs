//! The flags of `holdfast run`.

use std::{
    net::{IpAddr, SocketAddr},
    num::NonZeroU32,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use holdfast_certs::Validity;
use holdfast_common::value::Name;
use holdfast_control_plane::{self as control_plane, ObjectName, PublishedAddress};
use holdfast_dataplane_supervisor as supervisor;
use holdfast_leader::Timing;
use ipnet::IpNet;

use super::{
    GatewayApi, LogFlags, RoutingFlags,
    traces::{self, TraceFlags},
    values,
};

#[derive(Clone, Debug, PartialEq, Args)]
pub(crate) struct RunFlags {
    /// A YAML file with any of these flags as keys; its changes are followed
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Which parts this replica runs
    #[arg(long, default_value = "all")]
    pub(crate) mode: Mode,
    /// Serves the YAML in this folder and follows its changes, with no cluster
    #[arg(long, value_name = "DIR")]
    pub(crate) manifests: Option<PathBuf>,
    /// Serves /healthz, /readyz, /metrics and /status
    #[arg(long, default_value = "[::]:10254", value_name = "ADDRESS:PORT", value_parser = values::bind)]
    pub(crate) admin_bind: SocketAddr,
    /// Shows routes, endpoints and problems at / on the admin port; =false turns it off
    #[arg(long, default_value = "true")]
    pub(crate) status_page: bool,
    /// How long to serve on, unready, after SIGTERM
    #[arg(long, default_value = "5s", value_name = "TIME", value_parser = values::duration)]
    pub(crate) shutdown_delay: Duration,
    #[command(flatten)]
    pub(crate) routing: RoutingFlags,
    #[command(flatten)]
    pub(crate) cluster: ClusterFlags,
    #[command(flatten)]
    pub(crate) election: ElectionFlags,
    #[command(flatten)]
    pub(crate) certificates: CertificateFlags,
    #[command(flatten)]
    pub(crate) proxy: ProxyFlags,
    #[command(flatten)]
    pub(crate) traces: TraceFlags,
    #[command(flatten)]
    pub(crate) logs: LogFlags,
}

#[derive(Clone, Debug, PartialEq, Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterFlags {
    /// How to reach the API [default: KUBECONFIG, then the Pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The namespace of the Lease and the certificates' Secret [default: the Pod's]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub(crate) namespace: Option<Name>,
    /// Watches only these namespaces [default: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = values::name)]
    pub(crate) watch_namespaces: Vec<Name>,
    /// Writes this Service's addresses to the status of each Ingress, and gives each Gateway a copy of it
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pub(crate) publish_service: Option<ObjectName>,
    /// Where a new Gateway gets the Service that has its address
    #[arg(long, default_value = "own", value_name = "WHERE")]
    pub(crate) gateway_service_namespace: ServiceNamespace,
    /// The ranges from which a Gateway gets the addresses that it asks for, as its Service's externalIPs
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = values::network)]
    pub(crate) gateway_external_ips: Vec<IpNet>,
    /// Writes these IP addresses or DNS names instead
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',', value_parser = values::address)]
    pub(crate) publish_address: Vec<String>,
    /// Joins this ShardRing, and serves only the Ingresses that the sharder assigns
    #[arg(long, value_name = "NAME", value_parser = values::shard_name)]
    pub(crate) shard_ring: Option<String>,
    /// The shard that this installation is in that ring; each shard needs a Lease of its own
    #[arg(long, value_name = "NAME", value_parser = values::shard_name)]
    pub(crate) shard_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Args)]
#[command(next_help_heading = "Election")]
pub(crate) struct ElectionFlags {
    /// This replica's name [default: the Pod's]
    #[arg(long, value_name = "NAME")]
    pub(crate) identity: Option<String>,
    /// The Lease to contend for; the certificates' Secret is <NAME>-tls
    #[arg(long, default_value = "holdfast", value_name = "NAME", value_parser = values::name)]
    pub(crate) lease_name: Name,
    /// How long the others wait for a silent holder
    #[arg(long, default_value = "5s", value_name = "TIME", value_parser = values::duration)]
    pub(crate) lease_duration: Duration,
    /// How long a holder leads after sending a renewal
    #[arg(long, default_value = "3s", value_name = "TIME", value_parser = values::duration)]
    pub(crate) renew_deadline: Duration,
    /// How often the holder renews
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = values::duration)]
    pub(crate) retry_period: Duration,
    /// What a replica does while another leads
    #[arg(long, default_value = "warm")]
    pub(crate) standby: Standby,
    /// Serves snapshots to other replicas, over mutual TLS
    #[arg(long, default_value = "[::]:10255", value_name = "ADDRESS:PORT", value_parser = values::bind)]
    pub(crate) peer_bind: SocketAddr,
    /// The IP address at which other replicas reach this one [default: the Pod's]
    #[arg(long, value_name = "IP")]
    pub(crate) advertise_address: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Args)]
#[command(next_help_heading = "Webhook and certificates")]
pub(crate) struct CertificateFlags {
    /// Serves POST /validate, over TLS
    #[arg(long, default_value = "[::]:9443", value_name = "ADDRESS:PORT", value_parser = values::bind)]
    pub(crate) webhook_bind: SocketAddr,
    /// The names by which the API server calls the webhook
    /// [default: <lease-name>-webhook.<namespace>.svc, localhost and the advertised address]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = values::address)]
    pub(crate) webhook_names: Vec<String>,
    /// The ValidatingWebhookConfiguration whose caBundle is kept up to date
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub(crate) webhook_configuration: Option<Name>,
    /// Who writes the certificates' Secret
    #[arg(long, default_value = "all", value_name = "WHO")]
    pub(crate) cert_rotation: CertRotation,
    /// How long the CA lasts
    #[arg(long, default_value = "3650d", value_name = "TIME", value_parser = values::duration)]
    pub(crate) ca_validity: Duration,
    /// How long the certificate lasts
    #[arg(long, default_value = "365d", value_name = "TIME", value_parser = values::duration)]
    pub(crate) cert_validity: Duration,
    /// How long before its end each is replaced
    #[arg(long, default_value = "90d", value_name = "TIME", value_parser = values::duration)]
    pub(crate) cert_lookahead: Duration,
}

#[derive(Clone, Debug, PartialEq, Args)]
#[command(next_help_heading = "HAProxy")]
pub(crate) struct ProxyFlags {
    /// Serves HTTP
    #[arg(long, default_value = "[::]:8080", value_name = "ADDRESS:PORT", value_parser = values::bind)]
    pub(crate) http_bind: SocketAddr,
    /// Serves HTTPS
    #[arg(long, default_value = "[::]:8443", value_name = "ADDRESS:PORT", value_parser = values::bind)]
    pub(crate) https_bind: SocketAddr,
    /// Serves HTTP/3 on the UDP port beside every HTTPS port, unless --proxy-protocol is set
    #[arg(long)]
    pub(crate) http3: bool,
    /// How often the keys of TLS session tickets are replaced; a ticket is good for one to two such periods
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = values::duration)]
    pub(crate) tls_ticket_rotation: Duration,
    /// HAProxy 3.0 or newer
    #[arg(long, default_value = "haproxy", value_name = "FILE")]
    pub(crate) haproxy: PathBuf,
    /// Holds sockets, keys and the last good snapshot [default: a fresh temporary folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) state_dir: Option<PathBuf>,
    /// Expects a PROXY header: from the trusted proxies, or from everyone if none is listed
    #[arg(long)]
    pub(crate) proxy_protocol: bool,
    /// Believes the X-Forwarded-* headers of these senders
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = values::network)]
    pub(crate) trusted_proxies: Vec<IpNet>,
    /// Logs each request to standard output
    #[arg(long, default_value = "off", value_name = "FORMAT")]
    pub(crate) access_log: AccessLog,
    /// The fields of each line, such as default,user_agent,header.x-tenant [default: the usual ones]
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',')]
    pub(crate) access_log_fields: Vec<supervisor::LogField>,
    /// Also logs clients' TLS handshakes that fail
    #[arg(long)]
    pub(crate) access_log_handshakes: bool,
    /// Counts requests by route for /metrics; =false turns it off
    #[arg(long, default_value = "true")]
    pub(crate) traffic_metrics: bool,
    /// HAProxy's threads [default: the container's CPU limit]
    #[arg(long, value_name = "N")]
    pub(crate) threads: Option<NonZeroU32>,
    /// The most client connections [default: what the container's memory and files allow]
    #[arg(long, value_name = "N")]
    pub(crate) max_connections: Option<NonZeroU32>,
    /// This replica's zone, for Services with trafficDistribution or zone hints [default: the Pod's label, in the chart]
    #[arg(long, value_name = "NAME")]
    pub(crate) zone: Option<Name>,
    /// The most hosts of one certificate that each have TLS sessions of their own; more share theirs, to save memory
    #[arg(long, default_value = "256", value_name = "N")]
    pub(crate) max_isolated_tls_hosts: usize,
    /// Lets HAProxy connect to HTTP/2 backends by itself, which is faster, but their headers can then crash it
    #[arg(long)]
    pub(crate) direct_http2: bool,
    /// How long open requests may take, after the shutdown delay
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = values::duration)]
    pub(crate) drain_timeout: Duration,
    /// The most workers that may finish their connections after reloads
    #[arg(long, default_value = "8", value_name = "N")]
    pub(crate) max_old_workers: usize,
    /// How long such a worker may live on
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = values::duration)]
    pub(crate) old_worker_timeout: Duration,
    /// How often HAProxy's live state is compared with the snapshot
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = values::duration)]
    pub(crate) audit_period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Mode {
    /// Stands for election and serves traffic
    All,
    /// Stands for election, with no HAProxy
    ControlPlane,
    /// Follows the holder and serves traffic
    DataPlane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Standby {
    /// Keeps its caches full, to take over at once
    Warm,
    /// Watches nothing until it wins
    Cold,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum CertRotation {
    /// Any replica that runs a control plane
    All,
    /// The Lease holder
    Leader,
    /// Something else, such as cert-manager
    External,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum AccessLog {
    Off,
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum ServiceNamespace {
    /// In the namespace of --publish-service
    Own,
    /// In the Gateway's, which needs the right to write Services and EndpointSlices there
    Gateway,
}

impl RunFlags {
    /// Checks the flags against each other.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.manifests.is_none() || self.mode == Mode::All,
            "--manifests runs one whole replica with no cluster; leave out --mode"
        );
        let (ring, shard) = (&self.cluster.shard_ring, &self.cluster.shard_name);
        ensure!(
            ring.is_some() == shard.is_some(),
            "--shard-ring and --shard-name go together"
        );
        ensure!(
            ring.is_none() || self.manifests.is_none(),
            "--shard-ring needs a cluster; leave out --manifests"
        );
        ensure!(
            ring.is_none() || self.routing.gateway_api != GatewayApi::On,
            "a shard serves only Ingresses; leave out --gateway-api"
        );
        ensure!(
            ring.is_none() || self.routing.host_ownership == super::HostOwnership::Shared,
            "a shard sees only its own Ingresses, and cannot tell who owns a host; leave out --host-ownership"
        );
        let watched = &self.cluster.watch_namespaces;
        ensure!(
            self.cluster.gateway_service_namespace == ServiceNamespace::Own
                || (self.cluster.publish_service.as_ref())
                    .is_some_and(|it| watched.is_empty() || watched.contains(&it.namespace)),
            "--gateway-service-namespace gateway needs --publish-service, in a namespace that is watched"
        );
        ensure!(
            self.proxy.tls_ticket_rotation.as_secs() > 0,
            "--tls-ticket-rotation must be at least 1s"
        );
        ensure!(
            self.proxy.access_log_fields.len() <= supervisor::LogField::MOST - 18,
            "--access-log-fields takes up to 30 fields"
        );
        self.traces.collector(traces::variable)?;
        self.traces.sampler(traces::variable)?;
        self.election.timing()?;
        self.certificates.validity()?;
        Ok(())
    }

    pub(crate) fn control_plane_settings(&self) -> control_plane::Settings {
        let (cluster, routing) = (&self.cluster, self.routing.settings());
        let gateways = routing
            .gateways
            .clone()
            .filter(|_| cluster.shard_ring.is_none());
        control_plane::Settings {
            gateways: gateways.map(|it| control_plane::GatewaySettings {
                model: cluster
                    .publish_service
                    .clone()
                    .filter(|_| self.manifests.is_none()),
                ..it
            }),
            published_address: match (&cluster.publish_address[..], &cluster.publish_service) {
                ([], None) => PublishedAddress::None,
                ([], Some(service)) => PublishedAddress::Service(service.clone()),
                (addresses, _) => PublishedAddress::Fixed(addresses.to_vec()),
            },
            namespaces: cluster.watch_namespaces.clone(),
            serves_http3: self.proxy.http3 && !self.proxy.proxy_protocol,
            gateway_external_ips: cluster.gateway_external_ips.clone(),
            services_beside_gateways: cluster.gateway_service_namespace
                == ServiceNamespace::Gateway,
            tcp_services: self.routing.tcp_services.clone().or_else(|| {
                let name = format!("{}/tcp-services", self.own_namespace());
                name.parse().ok().filter(|_| self.routing.nginx_compat)
            }),
            shard: cluster.shard(),
            ..routing
        }
    }

    /// The namespace of the Lease.
    fn own_namespace(&self) -> String {
        match &self.cluster.namespace {
            Some(namespace) => namespace.to_string(),
            None if self.manifests.is_some() => "default".to_owned(),
            None => crate::kubeconfig::namespace(self.cluster.kubeconfig.as_deref()),
        }
    }

    pub(crate) fn supervisor_settings(&self) -> supervisor::Settings {
        let proxy = &self.proxy;
        supervisor::Settings {
            threads: proxy.threads,
            max_connections: proxy.max_connections,
            zone: proxy.zone.clone().or_else(pod_zone),
            direct_http2: proxy.direct_http2,
            max_isolated_tls_hosts: proxy.max_isolated_tls_hosts,
            proxy_protocol: proxy.proxy_protocol,
            trusted_proxies: proxy.trusted_proxies.clone(),
            access_log: match proxy.access_log {
                AccessLog::Off => supervisor::AccessLog::Off,
                AccessLog::Text => supervisor::AccessLog::Text,
                AccessLog::Json => supervisor::AccessLog::Json,
            },
            access_log_fields: proxy.access_log_fields.clone(),
            logs_failed_handshakes: proxy.access_log_handshakes,
            collector: self.traces.collector(traces::variable).unwrap_or_default(),
            sampler: self.traces.sampler(traces::variable).unwrap_or_default(),
            traffic_metrics: proxy.traffic_metrics,
            max_old_workers: proxy.max_old_workers,
            old_worker_timeout: proxy.old_worker_timeout,
            drain_timeout: proxy.drain_timeout,
            audit_period: proxy.audit_period,
        }
    }

    /// These flags, with those that can change while running taken from `new`.
    pub(crate) fn with_live_changes(&self, new: &Self) -> Self {
        Self {
            status_page: new.status_page,
            shutdown_delay: new.shutdown_delay,
            traces: new.traces.clone(),
            routing: RoutingFlags {
                gateway_api: self.routing.gateway_api,
                gateway_controller: self.routing.gateway_controller.clone(),
                ..new.routing.clone()
            },
            cluster: ClusterFlags {
                publish_service: new.cluster.publish_service.clone(),
                publish_address: new.cluster.publish_address.clone(),
                ..self.cluster.clone()
            },
            proxy: ProxyFlags {
                http_bind: self.proxy.http_bind,
                https_bind: self.proxy.https_bind,
                http3: self.proxy.http3,
                tls_ticket_rotation: self.proxy.tls_ticket_rotation,
                haproxy: self.proxy.haproxy.clone(),
                state_dir: self.proxy.state_dir.clone(),
                ..new.proxy.clone()
            },
            ..self.clone()
        }
    }
}

impl ClusterFlags {
    pub(crate) fn shard(&self) -> Option<control_plane::Shard> {
        Some(control_plane::Shard::new(
            self.shard_ring.as_ref()?,
            self.shard_name.as_ref()?,
        ))
    }
}

impl ElectionFlags {
    pub(crate) fn timing(&self) -> anyhow::Result<Timing> {
        Timing::new(self.lease_duration, self.renew_deadline, self.retry_period)
            .context("--lease-duration, --renew-deadline and --retry-period do not fit together")
    }

    pub(crate) fn standby(&self) -> control_plane::Standby {
        match self.standby {
            Standby::Warm => control_plane::Standby::Warm,
            Standby::Cold => control_plane::Standby::Cold,
        }
    }
}

impl CertificateFlags {
    pub(crate) fn validity(&self) -> anyhow::Result<Validity> {
        Validity::new(self.ca_validity, self.cert_validity, self.cert_lookahead)
            .context("--ca-validity, --cert-validity and --cert-lookahead do not fit together")
    }
}

/// Kubernetes copies the zone from the node to a label of the Pod, and the chart from there to here.
fn pod_zone() -> Option<Name> {
    Name::parse(&std::env::var("POD_ZONE").ok()?).ok()
}
