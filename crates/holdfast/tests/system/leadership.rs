//! Only the holder renders, and nothing that happens to the Lease reaches traffic.

use std::slice;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_testkit::client::WebSocket;
use holdfast_testkit::{
    Haproxy, Load, Replica, Signal, cluster, eventually, isolated, objects, throughout,
};

use crate::support::{
    Installation, QUIET, await_holder, await_no_holder, await_one_digest, await_routes, each,
    haproxies, lease, watch_readiness,
};

/// What clients and the kubelet would notice of a disturbance, on every replica.
struct Witness {
    haproxies: Vec<Haproxy>,
    websockets: Vec<WebSocket>,
    traffic: Load,
    readiness: Load,
}

impl Witness {
    async fn start(replicas: &[Replica]) -> Result<Self> {
        Ok(Self {
            haproxies: haproxies(replicas).await?,
            websockets: each(replicas, async |replica| {
                replica.http().websocket("web.test", "/").await
            })
            .await?,
            traffic: Load::start(replicas.iter().map(Replica::http), "web.test", "/"),
            readiness: watch_readiness(replicas),
        })
    }

    async fn saw_nothing(mut self, replicas: &[Replica]) -> Result<()> {
        self.traffic.finish().await?;
        self.readiness.finish().await?;
        for websocket in &mut self.websockets {
            websocket.round_trip().await?;
        }
        assert_eq!(haproxies(replicas).await?, self.haproxies);
        Ok(())
    }
}

async fn renders(replicas: &[Replica]) -> Result<Vec<u64>> {
    each(replicas, async |replica| replica.status().await?.renders()).await
}

/// With no holder, a new site must be neither rendered nor served.
async fn check_nothing_renders(
    replicas: &[Replica],
    host: &str,
    before: &[u64],
    period: Duration,
) -> Result<()> {
    throughout(
        period,
        "nothing is rendered without the Lease",
        async || {
            ensure!(renders(replicas).await? == before, "a follower rendered");
            each(replicas, async |replica| {
                replica.check_route(host, "/", "404").await
            })
            .await
            .map(drop)
        },
    )
    .await
}

#[test]
fn three_replicas_serve_one_digest_and_only_the_holder_renders() {
    isolated(async {
        let installation = Installation::start().await?;
        let _web = installation.add_site("web").await?;
        // Long, so that not even a stalled machine moves the Lease and lets a follower render.
        let replicas = installation
            .replicas(&["a", "b", "c"], |launch| {
                launch
                    .flag("lease-duration", "60s")
                    .flag("renew-deadline", "40s")
            })
            .await?;
        for replica in &replicas {
            replica.check_route("web.test", "/", "web").await?;
        }
        let first = await_one_digest(&replicas).await?;

        let _late = installation.add_site("late").await?;
        await_routes(
            &replicas,
            &[("late.test", "/", "late"), ("other.test", "/", "404")],
        )
        .await?;
        assert_ne!(await_one_digest(&replicas).await?, first);

        let holder = await_holder(&replicas).await?;
        let record = installation.cluster.get(&lease()).await?;
        assert_eq!(
            record["spec"]["holderIdentity"],
            replicas[holder].identity()
        );
        let term = replicas[holder].status().await?.number("/term")?;
        for (index, replica) in replicas.iter().enumerate() {
            let status = replica.status().await?;
            assert_eq!(status.renders()? > 0, index == holder, "{}", status.0);
            assert_eq!(status.text("/identity")?, replica.identity());
            assert_eq!(status.number("/term")?, term);
            assert!(status.text("/haproxy/version")?.starts_with("3.4"));
            assert_eq!(status.haproxy()?.reloads, 0);
            assert_eq!(
                replica.admin().get("localhost", "/healthz").await?.status,
                200
            );
        }
        Ok(())
    });
}

#[test]
fn the_lease_is_taken_from_the_holder_twice_under_load() {
    isolated(async {
        let installation = Installation::start().await?;
        let _web = installation.add_site("web").await?;
        let replicas = installation
            .replicas(&["a", "b", "c"], |launch| launch)
            .await?;
        let witness = Witness::start(&replicas).await?;

        for name in ["first", "second"] {
            let holder = await_holder(&replicas).await?;
            let term = replicas[holder].status().await?.number("/term")?;
            installation.take_lease().await?;
            await_no_holder(&replicas).await?;

            let before = renders(&replicas).await?;
            let host = format!("{name}.test");
            let _site = installation.add_site(name).await?;
            check_nothing_renders(&replicas, &host, &before, QUIET).await?;

            installation.release_lease().await?;
            await_routes(&replicas, &[(&host, "/", name)]).await?;
            let holder = await_holder(&replicas).await?;
            assert!(replicas[holder].status().await?.number("/term")? > term);
        }
        await_one_digest(&replicas).await?;
        witness.saw_nothing(&replicas).await
    });
}

#[test]
fn lease_writes_fail_for_longer_than_the_lease() {
    isolated(async {
        let installation = Installation::start().await?;
        let _web = installation.add_site("web").await?;
        let replicas = installation.replicas(&["a", "b"], |launch| launch).await?;
        let witness = Witness::start(&replicas).await?;

        let binding = objects::object(
            "rbac.authorization.k8s.io/v1",
            "RoleBinding",
            "holdfast-lease-writer",
        );
        installation
            .cluster
            .delete([objects::in_namespace(cluster::NAMESPACE, binding)])
            .await?;
        await_no_holder(&replicas).await?;
        let before = renders(&replicas).await?;
        let _late = installation.add_site("late").await?;
        check_nothing_renders(&replicas, "late.test", &before, Duration::from_secs(6)).await?;

        installation.cluster.install_holdfast().await?;
        await_routes(&replicas, &[("late.test", "/", "late")]).await?;
        witness.saw_nothing(&replicas).await
    });
}

#[test]
fn a_lone_replica_loses_and_regains_the_api_twice() {
    isolated(async {
        let installation = Installation::start().await?;
        let _web = installation.add_site("web").await?;
        let (launch, api) = installation.launch_behind_relay("a").await?;
        let replica = launch.start().await?;
        let replicas = slice::from_ref(&replica);
        let witness = Witness::start(replicas).await?;

        for name in ["cut", "stalled"] {
            if name == "cut" {
                api.cut();
            } else {
                api.stall();
            }
            await_no_holder(replicas).await?;
            assert_eq!(
                replica.admin().get("localhost", "/healthz").await?.status,
                200
            );
            let _site = installation.add_site(name).await?;
            api.restore();
            replica
                .await_route(&format!("{name}.test"), "/", name)
                .await?;
            await_holder(replicas).await?;
        }
        witness.saw_nothing(replicas).await
    });
}

#[test]
fn a_relist_and_a_new_holder_change_nothing() {
    isolated(async {
        let mut installation = Installation::start().await?;
        let _sites = [
            installation.add_site("web").await?,
            installation.add_site("other").await?,
        ];
        let (launch, api) = installation.launch_behind_relay("a").await?;
        let replicas = [
            launch.start().await?,
            installation.launch("b")?.start().await?,
        ];
        let digest = await_one_digest(&replicas).await?;
        let commands = async || {
            each(&replicas, async |replica| {
                replica.status().await?.number("/haproxy/commands")
            })
            .await
        };
        let sent = commands().await?;
        let witness = Witness::start(&replicas).await?;

        api.cut();
        eventually("b has rendered", async || {
            ensure!(replicas[1].status().await?.renders()? > 0, "it has not");
            Ok(())
        })
        .await?;
        api.restore();

        // A write elsewhere puts every watch's position before the new server's first.
        installation
            .cluster
            .apply([objects::namespace("elsewhere")])
            .await?;
        installation.cluster.restart_api_server().await?;
        await_holder(&replicas).await?;
        let touch = serde_json::json!({"metadata": {"labels": {"resync": "1"}}});
        installation
            .cluster
            .patch(&objects::ingress("web", "web.test", "web"), touch)
            .await?;

        throughout(QUIET * 2, "HAProxy is left alone", async || {
            for replica in &replicas {
                ensure!(
                    replica.status().await?.digest()? == digest,
                    "the digest changed"
                );
            }
            ensure!(commands().await? == sent, "commands were sent");
            Ok(())
        })
        .await?;

        // The counter does move when there is something to send, and the watches are alive.
        let _late = installation.add_site("late").await?;
        await_routes(&replicas, &[("late.test", "/", "late")]).await?;
        eventually("commands are counted", async || {
            ensure!(commands().await? != sent, "none was");
            Ok(())
        })
        .await?;
        witness.saw_nothing(&replicas).await
    });
}

#[test]
fn sigterm_releases_the_lease_at_once_and_the_replica_serves_on() {
    isolated(async {
        let installation = Installation::start().await?;
        let _web = installation.add_site("web").await?;
        // Neither the Lease nor the delay can run out within the test, so only a release explains it.
        let mut replicas = installation
            .replicas(&["a", "b"], |launch| {
                launch
                    .flag("lease-duration", "600s")
                    .flag("renew-deadline", "300s")
                    .flag("shutdown-delay", "600s")
            })
            .await?;
        let mut leaving = replicas.remove(await_holder(&replicas).await?);
        let load = Load::start([leaving.http(), replicas[0].http()], "web.test", "/");

        leaving.signal(Signal::SIGTERM)?;
        await_holder(&replicas).await?;
        assert!(leaving.check_ready().await.is_err());

        // While it is still in the Service's endpoints, it must keep up with the new holder.
        let _late = installation.add_site("late").await?;
        await_routes([&replicas[0], &leaving], &[("late.test", "/", "late")]).await?;
        load.finish().await.map(drop)
    });
}
