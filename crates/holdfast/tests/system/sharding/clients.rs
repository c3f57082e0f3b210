//! Clients that follow the address in each Ingress's status, and keep an old one for a while.
//!
//! Besides steady traffic, a host is tried at the two worst moments: at its new address as soon as
//! any of its Ingresses has it, and at its old one just before the last client forgets that.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use holdfast_testkit::{Replica, Target};
use k8s_openapi::api::networking::v1::Ingress;
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, watcher},
};
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};

use super::fleet::{address, published};

const CACHED: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(10);
const LONGEST: Duration = Duration::from_secs(900);

pub(super) struct Clients {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<u64>>,
}

#[derive(Default)]
struct Traffic {
    /// Every replica, by its shard's address.
    replicas: BTreeMap<String, Vec<Target>>,
    /// The address that clients use for each host, and all its paths.
    hosts: BTreeMap<String, (String, BTreeSet<String>)>,
    /// When clients will switch a host to an address.
    switches: VecDeque<(Instant, String, String)>,
    sent: u64,
}

impl Clients {
    /// Every Ingress that exists or comes must already be served where its status says.
    pub(super) fn start(client: Client, shards: &[(&str, Vec<Target>)]) -> Self {
        let replicas = shards
            .iter()
            .map(|(name, targets)| (address(name), targets.clone()));
        let traffic = Traffic {
            replicas: replicas.collect(),
            ..Traffic::default()
        };
        let (stop, stopped) = oneshot::channel();
        Self {
            stop,
            task: tokio::spawn(traffic.run(client, stopped)),
        }
    }

    /// Fails if any request did.
    pub(super) async fn finish(self) -> Result<()> {
        _ = self.stop.send(());
        let sent = self.task.await??;
        ensure!(sent > 0, "no request was sent");
        println!("{sent} requests were answered");
        Ok(())
    }
}

pub(super) fn targets(replicas: &[Replica]) -> Vec<Target> {
    replicas.iter().map(Replica::http).collect()
}

impl Traffic {
    async fn run(mut self, client: Client, mut stopped: oneshot::Receiver<()>) -> Result<u64> {
        let events = watcher(Api::<Ingress>::all(client), watcher::Config::default());
        let mut ingresses = events.default_backoff().applied_objects().boxed();
        let (end, mut seen) = (Instant::now() + LONGEST, BTreeMap::new());
        for turn in 0_usize.. {
            ensure!(Instant::now() < end, "the clients were never stopped");
            let next_switch = self.switches.front().map_or(end, |it| it.0);
            tokio::select! {
                biased;
                _ = &mut stopped => break,
                () = sleep_until(next_switch) => self.switch().await?,
                Some(Ok(ingress)) = ingresses.next() => {
                    let Some(address) = published(&ingress) else { continue };
                    if seen.insert(ingress.metadata.uid.clone(), address.clone()).as_ref() != Some(&address) {
                        self.learn(ingress, address).await?;
                    }
                }
                () = sleep(PAUSE) => {
                    if let Some((host, (address, _))) = self.hosts.iter().nth(turn % self.hosts.len().max(1)) {
                        self.visit(&host.clone(), &address.clone()).await?;
                    }
                }
            }
        }
        Ok(self.sent)
    }

    async fn learn(&mut self, ingress: Ingress, address: String) -> Result<()> {
        for rule in ingress.spec.into_iter().flat_map(|it| it.rules).flatten() {
            let host = rule.host.unwrap_or_default();
            let known = self
                .hosts
                .entry(host.clone())
                .or_insert((address.clone(), BTreeSet::new()));
            known.1.extend(
                rule.http
                    .into_iter()
                    .flat_map(|it| it.paths)
                    .flat_map(|it| it.path),
            );
            if known.0 != address {
                self.switches
                    .push_back((Instant::now() + CACHED, host.clone(), address.clone()));
                self.visit(&host, &address).await?;
            }
        }
        Ok(())
    }

    async fn switch(&mut self) -> Result<()> {
        let (_, host, new) = self
            .switches
            .pop_front()
            .context("the clients were never stopped")?;
        let (address, _) = self.hosts.get_mut(&host).context("an unknown host")?;
        let old = std::mem::replace(address, new);
        self.visit(&host, &old).await
    }

    async fn visit(&mut self, host: &str, address: &str) -> Result<()> {
        for target in &self.replicas[address] {
            for path in &self.hosts[host].1 {
                let status = target.get(host, path).await?.status;
                ensure!(status == 200, "{host}{path} gave {status} at {address}");
                self.sent += 1;
            }
        }
        Ok(())
    }
}
