//! The parts that a replica runs in a cluster: election, certificates, peers and control plane.

use std::{
    net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket},
    sync::Arc,
};

use anyhow::Context;
use holdfast_certs::{Identity, Rotator, RotatorSettings, WebhookConfiguration, WritePolicy};
use holdfast_control_plane::{Cache, Cluster};
use holdfast_leader::{Candidacy, ElectionHandle, ElectionSettings, Elector, Peering};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Tasks, Wiring};
use crate::{
    cli::{CertRotation, Mode, RunFlags},
    kubeconfig, server,
    webhook::Webhook,
};

/// The label of the Lease by which `holdfast status` finds the holder's admin port.
pub(crate) const ADMIN_PORT_LABEL: &str = "holdfast.dev/admin-port";

/// This replica's place among its peers.
pub(super) struct Membership {
    pub(super) election: ElectionHandle,
    pub(super) certificates: Identity,
    leaving: CancellationToken,
    left: oneshot::Receiver<()>,
}

impl Membership {
    /// Waits for nothing from the API, so a replica can start from its disk while that is away.
    pub(super) async fn join(wiring: &Wiring, tasks: &mut Tasks) -> anyhow::Result<Self> {
        let flags = &wiring.flags;
        let (config, client) = kubeconfig::connect(flags.cluster.kubeconfig.as_deref()).await?;
        let namespace = flags.cluster.namespace.as_ref().map(ToString::to_string);
        let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
        let peer_port = server::listen("--peer-bind", flags.election.peer_bind).await?;
        let address = SocketAddr::new(advertised(flags, &config)?, peer_port.local_addr()?.port());

        let mut settings = ElectionSettings::new(
            &namespace,
            flags.election.lease_name.as_str(),
            &wiring.identity,
        );
        (settings.address, settings.timing) = (Some(address), flags.election.timing()?);
        settings.labels = flags
            .cluster
            .shard()
            .map(|it| it.lease_labels())
            .unwrap_or_default();
        (settings.labels).insert(
            ADMIN_PORT_LABEL.to_owned(),
            flags.admin_bind.port().to_string(),
        );
        let (elector, election) = Elector::new(config, settings)?;
        let (leaving, (has_left, left)) = (CancellationToken::new(), oneshot::channel());
        let electing = elector.with_link(wiring.link.clone()).run(leaving.clone());
        tasks.forever("election", async move {
            electing.await;
            has_left.send(())
        });

        let settings = rotator_settings(flags, &namespace, address.ip(), &election)?;
        let (rotator, certificates) = Rotator::new(client.clone(), settings);
        tasks.forever("certificate rotator", rotator.run());
        let peering = Peering {
            link: wiring.link.clone(),
            identity: wiring.identity.clone(),
            address,
            certificates: certificates.clone(),
            leadership: election.subscribe(),
            report: wiring.report.clone(),
        };
        tasks.forever("peer stream", peering.run(peer_port));

        if flags.mode != Mode::DataPlane {
            let control_plane = Cluster {
                client,
                identity: wiring.identity.clone(),
                standby: flags.election.standby(),
                settings: wiring.settings.clone(),
                election: election.clone(),
                link: wiring.link.clone(),
                draining: wiring.draining.clone(),
                progress: wiring.progress.clone(),
                cache: Cache::default(),
            };
            let port = server::listen("--webhook-bind", flags.certificates.webhook_bind).await?;
            let webhook = Arc::new(Webhook(control_plane.clone()));
            tasks.forever(
                "webhook",
                server::serve(port, Some(certificates.clone()), webhook),
            );
            tasks.forever("control plane", control_plane.run());
        }
        Ok(Self {
            election,
            certificates,
            leaving,
            left,
        })
    }

    /// Releases the Lease at once. The replica goes on following whoever takes it.
    pub(super) fn step_down(&self) {
        self.election.set_candidacy(Candidacy::Abstain);
    }

    pub(super) async fn leave(self) {
        self.leaving.cancel();
        _ = self.left.await;
    }
}

/// Failing a flag or `POD_IP`, the address that the route to the API server leaves from.
fn advertised(flags: &RunFlags, config: &kube::Config) -> anyhow::Result<IpAddr> {
    let bound = Some(flags.election.peer_bind.ip()).filter(|ip| !ip.is_unspecified());
    let of_pod = || std::env::var("POD_IP").ok()?.parse().ok();
    let routed = || {
        let host = config.cluster_url.host()?.trim_matches(['[', ']']);
        let server = (host, 443).to_socket_addrs().ok()?.next()?;
        let socket = UdpSocket::bind(if server.is_ipv4() {
            "0.0.0.0:0"
        } else {
            "[::]:0"
        })
        .ok()?;
        // For UDP this only picks a route. Nothing is sent.
        socket.connect(server).ok()?;
        Some(socket.local_addr().ok()?.ip())
    };
    let address = flags
        .election
        .advertise_address
        .or(bound)
        .or_else(of_pod)
        .or_else(routed);
    address.context("cannot tell this replica's IP address; set --advertise-address")
}

fn rotator_settings(
    flags: &RunFlags,
    namespace: &str,
    address: IpAddr,
    election: &ElectionHandle,
) -> anyhow::Result<RotatorSettings> {
    let (lease, certificates) = (&flags.election.lease_name, &flags.certificates);
    let mut settings = RotatorSettings::new(namespace, format!("{lease}-tls"));
    settings.write = WritePolicy::Never;
    if flags.mode == Mode::DataPlane {
        return Ok(settings);
    }
    let mut names = certificates.webhook_names.clone();
    if names.is_empty() {
        let service = format!("{lease}-webhook.{namespace}.svc");
        names = vec![
            service,
            "localhost".to_owned(),
            "127.0.0.1".to_owned(),
            address.to_string(),
        ];
        names.dedup();
    }
    settings.names = names.iter().map(|name| name.as_str().into()).collect();
    settings.validity = certificates.validity()?;
    let configurations = certificates.webhook_configuration.iter();
    settings.webhooks = configurations
        .map(|name| WebhookConfiguration::Validating(name.to_string()))
        .collect();
    let election = election.clone();
    settings.write = match certificates.cert_rotation {
        CertRotation::All => WritePolicy::Always,
        CertRotation::Leader => {
            WritePolicy::While(Arc::new(move || election.leadership().is_leading()))
        }
        CertRotation::External => WritePolicy::Never,
    };
    Ok(settings)
}
