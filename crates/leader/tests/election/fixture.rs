//! A cluster and electors in it.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use holdfast_leader::{Candidacy, ElectionHandle, ElectionSettings, Elector, Link, Term, Timing};
use holdfast_testkit::{Cluster, eventually, objects, wait::PATIENCE};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub(crate) struct Fixture {
    pub(crate) cluster: Cluster,
    pub(crate) timing: Timing,
}

/// Dropping it is a crash: the Lease is not released.
pub(crate) struct Candidate {
    pub(crate) election: ElectionHandle,
    shutdown: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Fixture {
    /// A Lease that outlasts the test, so that any change of holder must have been a handover.
    pub(crate) async fn with_endless_lease() -> Result<Self> {
        Self::start(3_600_000, 3_000_000, 1_000).await
    }

    pub(crate) async fn with_short_lease() -> Result<Self> {
        Self::start(3_000, 2_500, 300).await
    }

    async fn start(lease: u64, deadline: u64, retry: u64) -> Result<Self> {
        let [lease, deadline, retry] = [lease, deadline, retry].map(Duration::from_millis);
        let cluster = Cluster::start().await?;
        cluster.apply_yaml(include_str!("rbac.yaml")).await?;
        let timing = Timing::new(lease, deadline, retry)?;
        Ok(Self { cluster, timing })
    }

    pub(crate) fn settings(&self, identity: &str) -> ElectionSettings {
        ElectionSettings {
            timing: self.timing,
            ..ElectionSettings::new("default", "edge", identity)
        }
    }

    pub(crate) async fn candidate(&self, identity: &str) -> Result<Candidate> {
        let (api, settings) = (self.cluster.address(), self.settings(identity));
        Ok(self
            .elector("writer", api, settings, Link::new(None))
            .await?
            .standing())
    }

    /// An elector that abstains, and reaches the API at `api` as `account`.
    pub(crate) async fn elector(
        &self,
        account: &str,
        api: SocketAddr,
        settings: ElectionSettings,
        link: Link,
    ) -> Result<Candidate> {
        let account = self.cluster.service_account("default", account).await?;
        let file = Kubeconfig::read_from(self.cluster.kubeconfig_via(api, &account)?)?;
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(file, &options).await?;
        config.proxy_url = None;
        let (elector, election) = Elector::new(config, settings)?;
        let shutdown = CancellationToken::new();
        let task = tokio::spawn(elector.with_link(link).run(shutdown.clone()));
        Ok(Candidate {
            election,
            shutdown,
            task: AbortOnDropHandle::new(task),
        })
    }

    pub(crate) async fn stored(&self) -> Result<Value> {
        self.cluster.get(&lease()).await
    }
}

impl Candidate {
    pub(crate) fn standing(self) -> Self {
        self.election.set_candidacy(Candidacy::Stand);
        self
    }

    pub(crate) async fn leads(&self) -> Result<Term> {
        let term = timeout(PATIENCE, self.election.next_term()).await;
        term.context("it never led")?.context("the elector ended")
    }

    pub(crate) async fn follows(&self, leader: &str) -> Result<()> {
        eventually("it follows", async || {
            let seen = self.election.leadership();
            anyhow::ensure!(
                !seen.is_leading() && seen.leader() == Some(leader),
                "{seen:?}"
            );
            Ok(())
        })
        .await
    }

    pub(crate) async fn stop(self) -> Result<()> {
        self.shutdown.cancel();
        Ok(timeout(PATIENCE, self.task).await??)
    }
}

pub(crate) fn lease() -> Value {
    objects::object("coordination.k8s.io/v1", "Lease", "edge")
}
