//! A real API server with RBAC, and its etcd. No controller runs, and no Pod.

mod api;
mod audit;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::audit::Write;
use crate::process::Process;
use crate::wait::eventually_within;
use crate::{Certificate, free_address, tools};

/// Where [`Cluster::install_holdfast`] puts the ServiceAccount, and so where the Lease is.
pub const NAMESPACE: &str = "holdfast";

/// A running API server. Dropping it ends both processes and removes their data.
///
/// It works anywhere, but an EndpointSlice needs the addresses of [`crate::isolated`].
pub struct Cluster {
    // Fields drop in order: the processes must end before their folder goes.
    api_server: Process,
    _etcd: Process,
    command: Command,
    address: SocketAddr,
    root_pem: String,
    admin: Credentials,
    client: kube::Client,
    kinds: Mutex<HashMap<String, api::Kind>>,
    folder: TempDir,
}

/// A bearer token for the API server.
#[derive(Debug, Clone)]
pub struct Credentials(String);

impl Cluster {
    /// Starts etcd and the API server on loopback, and waits until they are ready.
    pub async fn start() -> Result<Self> {
        Self::start_with(free_address()?, &[]).await
    }

    /// Starts the API server on `address` with further flags, which override the usual ones.
    pub async fn start_with(address: SocketAddr, flags: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path();
        let admin = Credentials(format!("{:032x}", rand::random::<u128>()));
        let certificate = Certificate::new(&[
            &address.ip().to_string(),
            "127.0.0.1",
            "10.96.0.1",
            "kubernetes.default.svc",
        ])?;
        let signing_key = rcgen::KeyPair::generate()?;
        for (file, content) in [
            (
                "tokens.csv",
                format!("{},admin,admin,system:masters\n", admin.0),
            ),
            ("ca.crt", certificate.root_pem.clone()),
            ("tls.crt", certificate.chain_pem),
            ("tls.key", certificate.key_pem),
            ("service-account.key", signing_key.serialize_pem()),
            ("service-account.pub", signing_key.public_key_pem()),
            ("audit.yaml", audit::POLICY.to_owned()),
        ] {
            std::fs::write(path.join(file), content)?;
        }

        let etcd_url = format!("http://{}", free_address()?);
        let mut command = api_server_command(path, address, &etcd_url)?;
        command.args(flags);
        let etcd = Process::spawn(&mut etcd_command(path, &etcd_url)?, &path.join("etcd.log"))?;
        let mut cluster = Self {
            api_server: Process::spawn(&mut command, &path.join("api-server.log"))?,
            _etcd: etcd,
            command,
            address,
            client: connect(kubeconfig(address, &certificate.root_pem, &admin)).await?,
            root_pem: certificate.root_pem,
            admin,
            kinds: Mutex::default(),
            folder,
        };
        cluster.wait_until_ready().await?;
        Ok(cluster)
    }

    /// Kills the API server. Its data stays.
    pub fn stop_api_server(&mut self) {
        self.api_server.kill();
    }

    /// Starts the API server again at the same address, killing it first if it runs.
    pub async fn restart_api_server(&mut self) -> Result<()> {
        self.stop_api_server();
        self.api_server = Process::spawn(
            &mut self.command,
            &self.folder.path().join("api-server.log"),
        )?;
        self.wait_until_ready().await
    }

    /// Where the API server listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Holds the logs, `ca.crt` and `service-account.key`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A client that may do anything.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The credentials of [`Cluster::client`].
    pub fn admin(&self) -> &Credentials {
        &self.admin
    }

    /// A client that connects to `address`: [`Cluster::address`], or a [`crate::Relay`] to it.
    pub async fn client_via(
        &self,
        address: SocketAddr,
        credentials: &Credentials,
    ) -> Result<kube::Client> {
        connect(kubeconfig(address, &self.root_pem, credentials)).await
    }

    /// A client that passes a 429 or 503 on, where others would try again.
    pub(crate) async fn blunt_client(&self, credentials: &Credentials) -> Result<kube::Client> {
        let mut config = configure(kubeconfig(self.address, &self.root_pem, credentials)).await?;
        config.default_retry = false;
        Ok(config.try_into()?)
    }

    /// Writes a kubeconfig file for these credentials.
    pub fn kubeconfig(&self, credentials: &Credentials) -> Result<PathBuf> {
        self.kubeconfig_via(self.address, credentials)
    }

    /// Writes a kubeconfig file that leads to `address`, such as a [`crate::Relay`]'s.
    pub fn kubeconfig_via(
        &self,
        address: SocketAddr,
        credentials: &Credentials,
    ) -> Result<PathBuf> {
        let (file, path) = tempfile::Builder::new()
            .prefix("kubeconfig-")
            .tempfile_in(self.folder())?
            .keep()?;
        serde_yaml::to_writer(file, &kubeconfig(address, &self.root_pem, credentials))?;
        Ok(path)
    }

    async fn wait_until_ready(&mut self) -> Result<()> {
        let outcome = eventually_within(
            Duration::from_secs(180),
            "the API server is ready",
            async || {
                if let Some(status) = self.api_server.exit_status()? {
                    return Ok(Err(anyhow::anyhow!("the API server ended ({status})")));
                }
                for path in ["/readyz", "/api/v1/namespaces/default"] {
                    self.client
                        .request_text(http::Request::get(path).body(Vec::new())?)
                        .await?;
                }
                Ok(Ok(()))
            },
        )
        .await;
        outcome
            .flatten()
            .with_context(|| format!("its log ends:\n{}\n", self.api_server.log_tail(15)))
    }
}

fn etcd_command(folder: &Path, url: &str) -> Result<Command> {
    let peer_url = format!("http://{}", free_address()?);
    let mut command = Command::new(tools::ETCD.path()?);
    command
        .current_dir(folder)
        .args(["--data-dir=etcd", "--unsafe-no-fsync", "--log-level=warn"])
        .args(["--heartbeat-interval=20", "--election-timeout=100"])
        .args(["--listen-client-urls", url, "--advertise-client-urls", url])
        .args([
            "--listen-peer-urls",
            &peer_url,
            "--initial-advertise-peer-urls",
            &peer_url,
        ])
        .arg(format!("--initial-cluster=default={peer_url}"));
    Ok(command)
}

fn api_server_command(folder: &Path, address: SocketAddr, etcd_url: &str) -> Result<Command> {
    let mut command = Command::new(tools::KUBE_APISERVER.path()?);
    command
        .current_dir(folder)
        .arg(format!("--etcd-servers={etcd_url}"))
        .arg(format!("--bind-address={}", address.ip()))
        .arg(format!("--advertise-address={}", address.ip()))
        .arg(format!("--secure-port={}", address.port()))
        .args([
            "--cert-dir=.",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=service-account.pub",
            "--service-account-signing-key-file=service-account.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--audit-policy-file=audit.yaml",
            "--audit-log-path=audit.log",
        ]);
    if address.ip().is_loopback() {
        // It would refuse to publish a loopback address as the `kubernetes` Service's endpoint.
        command.arg("--endpoint-reconciler-type=none");
    }
    Ok(command)
}

fn kubeconfig(address: SocketAddr, root_pem: &str, credentials: &Credentials) -> Value {
    let root = base64::engine::general_purpose::STANDARD.encode(root_pem);
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{
            "name": "test",
            "cluster": {"server": format!("https://{address}"), "certificate-authority-data": root},
        }],
        "users": [{"name": "test", "user": {"token": credentials.0}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    })
}

async fn connect(kubeconfig: Value) -> Result<kube::Client> {
    Ok(configure(kubeconfig).await?.try_into()?)
}

async fn configure(kubeconfig: Value) -> Result<kube::Config> {
    let kubeconfig: Kubeconfig = serde_json::from_value(kubeconfig)?;
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config)
}
