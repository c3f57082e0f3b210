//! A cluster, rotators in it, and a webhook that admits everything.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use holdfast_certs::{
    Credentials, Identity, Rotator, RotatorSettings, WebhookConfiguration, WritePolicy,
};
use holdfast_testkit::{Cluster, eventually, objects};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::task::AbortOnDropHandle;

pub(crate) const SECRET: &str = "edge-tls";

pub(crate) struct Fixture {
    pub(crate) cluster: Cluster,
    writer: kube::Client,
    webhook: OnceLock<AbortOnDropHandle<()>>,
    reviews: Arc<AtomicUsize>,
}

pub(crate) struct Replica {
    pub(crate) identity: Identity,
    _task: AbortOnDropHandle<()>,
}

impl Replica {
    fn start(client: kube::Client, settings: RotatorSettings) -> Self {
        let (rotator, identity) = Rotator::new(client, settings);
        let _task = AbortOnDropHandle::new(tokio::spawn(rotator.run()));
        Self { identity, _task }
    }
}

impl Fixture {
    pub(crate) async fn start() -> Result<Self> {
        let cluster = Cluster::start().await?;
        cluster.apply_yaml(include_str!("rbac.yaml")).await?;
        let writer = cluster.service_account("default", "writer").await?;
        Ok(Self {
            writer: cluster.client_via(cluster.address(), &writer).await?,
            cluster,
            webhook: OnceLock::new(),
            reviews: Arc::default(),
        })
    }

    pub(crate) fn settings(&self) -> RotatorSettings {
        RotatorSettings {
            names: vec!["127.0.0.1".into()],
            webhooks: vec![
                WebhookConfiguration::Validating("edge".into()),
                WebhookConfiguration::Mutating("edge".into()),
            ],
            ..RotatorSettings::new("default", SECRET)
        }
    }

    pub(crate) fn replica(&self, settings: RotatorSettings) -> Replica {
        Replica::start(self.writer.clone(), settings)
    }

    /// A data-plane replica, which reaches the API at `address`.
    pub(crate) async fn reader(&self, address: SocketAddr) -> Result<Replica> {
        let account = self.cluster.service_account("default", "reader").await?;
        let mut settings = RotatorSettings::new("default", SECRET);
        settings.write = WritePolicy::Never;
        Ok(Replica::start(
            self.cluster.client_via(address, &account).await?,
            settings,
        ))
    }

    /// Hands connections to the replicas in turn, as a Service would.
    pub(crate) async fn serve_webhook(&self, replicas: &[Replica]) -> Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("https://{}/", listener.local_addr()?);
        let identities: Vec<Identity> = replicas.iter().map(|each| each.identity.clone()).collect();
        let reviews = self.reviews.clone();
        let task = tokio::spawn(async move {
            for identity in identities.iter().cycle() {
                if let Ok((socket, _)) = listener.accept().await {
                    tokio::spawn(review(socket, identity.ready().await, reviews.clone()));
                }
            }
        });
        self.webhook.get_or_init(|| AbortOnDropHandle::new(task));
        let configurations = webhook_configurations().map(|mut configuration| {
            configuration["webhooks"] = json!([{
                "name": "edge.holdfast.dev",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "failurePolicy": "Fail",
                "clientConfig": {"url": url},
                "rules": [{
                    "apiGroups": ["networking.k8s.io"],
                    "apiVersions": ["v1"],
                    "resources": ["ingresses"],
                    "operations": ["CREATE", "UPDATE"],
                }],
            }]);
            configuration
        });
        self.cluster.apply(configurations).await?;
        Ok(())
    }

    /// Writes an Ingress, and checks that the webhook was asked.
    pub(crate) async fn admit(&self) -> Result<()> {
        let before = self.reviews.load(Ordering::Relaxed);
        let host = format!("h{before}.test");
        self.cluster
            .apply([objects::ingress("site", &host, "web")])
            .await?;
        ensure!(
            self.reviews.load(Ordering::Relaxed) > before,
            "the webhook was not asked"
        );
        Ok(())
    }

    pub(crate) async fn stored(&self, key: &str) -> Result<String> {
        let secret = self.cluster.get(&secret()).await?;
        let encoded = secret["data"][key].as_str().context("no such key")?;
        Ok(String::from_utf8(STANDARD.decode(encoded)?)?)
    }

    /// Waits until the Secret is sound and all use its bundle, which it returns.
    pub(crate) async fn agreed(&self, replicas: &[&Replica]) -> Result<String> {
        eventually("all agree with the Secret", async || {
            let bundle = self.stored("ca.crt").await?;
            let (chain, key) = (self.stored("tls.crt").await?, self.stored("tls.key").await?);
            Credentials::from_pem(bundle.as_bytes(), chain.as_bytes(), key.as_bytes())?;
            for replica in replicas {
                let current = replica.identity.current().context("no certificates")?;
                ensure!(current.bundle() == bundle.as_bytes(), "a replica lags");
                handshake(replica, replicas[0]).await?;
            }
            for configuration in webhook_configurations() {
                let stored = self.cluster.get(&configuration).await?;
                ensure!(
                    stored["webhooks"][0]["clientConfig"]["caBundle"] == STANDARD.encode(&bundle)
                );
            }
            Ok(bundle)
        })
        .await
    }

    pub(crate) fn successful_writes(&self, resource: &str) -> Result<usize> {
        let writes = self.cluster.writes()?.into_iter();
        let ours = writes.filter(|write| write.user.ends_with(":writer") && write.code < 300);
        Ok(ours.filter(|write| write.resource == resource).count())
    }
}

pub(crate) fn secret() -> Value {
    objects::object("v1", "Secret", SECRET)
}

pub(crate) fn webhook_configurations() -> [Value; 2] {
    [
        "ValidatingWebhookConfiguration",
        "MutatingWebhookConfiguration",
    ]
    .map(|kind| objects::object("admissionregistration.k8s.io/v1", kind, "edge"))
}

pub(crate) async fn handshake(client: &Replica, server: &Replica) -> Result<()> {
    let (near, far) = tokio::io::duplex(64 * 1024);
    let connector = TlsConnector::from(client.identity.ready().await.peer_client());
    let acceptor = TlsAcceptor::from(server.identity.ready().await.peer_server());
    tokio::try_join!(
        connector.connect(Ipv4Addr::LOCALHOST.into(), near),
        acceptor.accept(far)
    )?;
    Ok(())
}

/// Answers once and closes, so that every admission needs a new handshake.
async fn review(
    socket: TcpStream,
    credentials: Arc<Credentials>,
    reviews: Arc<AtomicUsize>,
) -> Result<()> {
    let tls = TlsAcceptor::from(credentials.webhook_server())
        .accept(socket)
        .await?;
    let service = service_fn(|request: Request<Incoming>| {
        reviews.fetch_add(1, Ordering::Relaxed);
        async move {
            let review: Value = serde_json::from_slice(&request.collect().await?.to_bytes())?;
            let answer = json!({
                "apiVersion": "admission.k8s.io/v1",
                "kind": "AdmissionReview",
                "response": {"uid": review["request"]["uid"], "allowed": true},
            });
            let response = Response::builder().header("content-type", "application/json");
            anyhow::Ok(response.body(answer.to_string())?)
        }
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(tls), service);
    Ok(connection.await?)
}
