//! Ingresses move between shards of real HAProxy, under traffic.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use holdfast_testkit::{
    Echo, Replica, eventually, isolated,
    objects::{self, Ingress},
    throughout,
};
use serde_json::json;

use super::{
    clients::{Clients, targets},
    fleet::{Fleet, OWNER, ring},
};
use crate::support::{QUIET, await_holder, backends};

/// Ingresses called `site-N` for `site-N.test`, with a Service for every five.
async fn add_sites(fleet: &Fleet, count: usize) -> Result<Echo> {
    let echo = Echo::start("web").await?;
    let service = |site: usize| format!("web-{}", site / 5);
    let services = (0..count)
        .step_by(5)
        .flat_map(|n| objects::backend(&service(n), &[echo.address()]));
    let sites = (0..count)
        .map(|n| objects::ingress(&format!("site-{n}"), &format!("site-{n}.test"), &service(n)));
    fleet.cluster.apply(services.chain(sites)).await?;
    Ok(echo)
}

/// Checks that a replica serves its shard's sites and no others.
async fn await_only_own(
    replica: &Replica,
    shard: &str,
    owners: &BTreeMap<String, String>,
) -> Result<()> {
    for (site, owner) in owners
        .iter()
        .filter(|(name, _)| name.starts_with("site-"))
        .take(30)
    {
        let outcome = if owner == shard { "web" } else { "404" };
        replica
            .await_route(&format!("{site}.test"), "/", outcome)
            .await?;
    }
    Ok(())
}

#[test]
fn two_shards_become_three_and_two_again_with_no_failed_request() {
    isolated(async {
        let fleet = Fleet::start().await?;
        let _echo = add_sites(&fleet, 600).await?;
        let (a, b, c) = (
            fleet.shard("a", 1).await?,
            fleet.shard("b", 1).await?,
            fleet.shard("c", 2).await?,
        );
        fleet.set_edge(20, &["c"]).await?;
        let _sharder = fleet.sharder("sharder").await?.start().await?;
        let two = fleet.await_rest(&["a", "b"]).await?;
        let shards = [("a", targets(&a)), ("b", targets(&b)), ("c", targets(&c))];
        let clients = Clients::start(fleet.cluster.client(), &shards);

        fleet.set_edge(20, &[]).await?;
        let three = fleet.await_rest(&["a", "b", "c"]).await?;
        let moved: Vec<&String> = three
            .iter()
            .filter(|(site, owner)| two[*site] != **owner)
            .map(|it| it.1)
            .collect();
        println!("{} of 600 hosts moved", moved.len());
        assert!((170..=220).contains(&moved.len()) && moved.iter().all(|owner| *owner == "c"));
        await_only_own(&a[0], "a", &three).await?;

        fleet.set_edge(20, &["c"]).await?;
        assert_eq!(fleet.await_rest(&["a", "b"]).await?, two);
        await_only_own(&c[1], "c", &two).await?;
        clients.finish().await
    });
}

#[test]
fn a_move_outlives_the_sharder_and_routes_outlive_a_shard_and_the_ring() {
    isolated(async {
        let fleet = Fleet::start().await?;
        let echo = add_sites(&fleet, 60).await?;
        // Chains of three, across namespaces: the first and the last share no host.
        fleet.cluster.apply([objects::namespace("shop")]).await?;
        let backend = objects::backend("web-0", &[echo.address()]);
        fleet
            .cluster
            .apply(backend.map(|it| objects::in_namespace("shop", it)))
            .await?;
        for n in 0..8 {
            let (left, right) = (format!("left-{n}.test"), format!("right-{n}.test"));
            let link = Ingress::new(&format!("link-{n}"))
                .prefix(&left, "/link", "web-0")
                .prefix(&right, "/link", "web-0");
            let end = |name: &str, host: &str| {
                Ingress::new(&format!("{name}-{n}"))
                    .prefix(host, "/end", "web-0")
                    .build()
            };
            let chain = [
                end("left", &left),
                end("right", &right),
                objects::in_namespace("shop", link.build()),
            ];
            fleet.cluster.apply(chain).await?;
        }
        let a = fleet.shard("a", 1).await?;
        fleet.set_edge(3, &[]).await?;
        let mut sharder = fleet.sharder("sharder").await?.start().await?;
        fleet.await_rest(&["a"]).await?;

        let ports = [holdfast_testkit::free_address()?];
        let shards = [
            ("a", targets(&a)),
            ("b", ports.map(holdfast_testkit::Target::plain).into()),
        ];
        let clients = Clients::start(fleet.cluster.client(), &shards);
        let mut b = fleet
            .launch_shard("b", 0)
            .await?
            .flag("http-bind", ports[0].to_string())
            .start()
            .await?;
        fleet
            .await_status("edge", "a move has begun", |it| it["movingObjects"] != 0)
            .await?;
        sharder.restart().await?;
        let owners = fleet.await_rest(&["a", "b"]).await?;
        clients.finish().await?;
        let chain =
            |n: usize| ["left", "link", "right"].map(|name| &*owners[&format!("{name}-{n}")]);
        assert!(
            (0..8).all(|n| chain(n) == ["a"; 3] || chain(n) == ["b"; 3]),
            "{owners:?}"
        );
        assert!((0..8).any(|n| chain(n) == ["b"; 3]));

        b.kill();
        for (site, _) in owners.iter().filter(|(name, _)| name.starts_with("site-")) {
            a[0].await_route(&format!("{site}.test"), "/", "web")
                .await?;
        }
        let all_at_a = fleet.await_rest(&["a"]).await?;

        let clients = Clients::start(fleet.cluster.client(), &shards);
        fleet.cluster.delete([ring("edge")]).await?;
        let configuration = objects::object(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            "holdfast-sharder",
        );
        eventually("the ring's webhook is gone", async || {
            ensure!(
                fleet.cluster.get(&configuration).await?["webhooks"].is_null(),
                "it is there"
            );
            Ok(())
        })
        .await?;
        throughout(QUIET * 2, "the labels stay", async || {
            ensure!(fleet.owners().await? == all_at_a, "they have changed");
            Ok(())
        })
        .await?;
        clients.finish().await
    });
}

#[test]
fn a_new_leader_an_upgrade_and_an_api_outage_move_nothing() {
    isolated(async {
        let mut fleet = Fleet::start().await?;
        let _echo = add_sites(&fleet, 20).await?;
        let (mut a, _b) = (fleet.shard("a", 2).await?, fleet.shard("b", 1).await?);
        fleet.set_edge(8, &[]).await?;
        let _sharder = fleet.sharder("sharder").await?.start().await?;
        let owners = fleet.await_rest(&["a", "b"]).await?;
        let writes = fleet.sharder_writes("ingresses")?;

        let holder = await_holder(&a).await?;
        a[holder].restart().await?;
        await_holder(&a).await?;
        for replica in &mut a {
            replica.terminate().await?;
            replica.restart().await?;
        }
        await_holder(&a).await?;

        fleet.cluster.stop_api_server();
        let own = owners.iter().find(|(_, owner)| *owner == "a").unwrap().0;
        // Longer than a Lease and the grace together.
        throughout(QUIET * 7, "the shard serves", async || {
            a[0].check_route(&format!("{own}.test"), "/", "web").await
        })
        .await?;
        fleet.cluster.restart_api_server().await?;
        await_holder(&a).await?;
        // The sharder is at work again once it has assigned something.
        let late = objects::ingress("late", "late.test", "web-0");
        fleet.cluster.apply([late.clone()]).await?;
        let mut after = fleet.await_rest(&["a", "b"]).await?;
        assert!(after.remove("late").is_some());
        assert_eq!(after, owners);
        throughout(QUIET * 2, "nothing else is written", async || {
            let written = fleet
                .cluster
                .writes()?
                .into_iter()
                .filter(|it| it.name == "late" && it.resource == "ingresses");
            ensure!(
                fleet.sharder_writes("ingresses")? == writes + written.count(),
                "something was"
            );
            Ok(())
        })
        .await
    });
}

#[test]
fn a_shard_follows_the_services_that_its_ingresses_come_to_name() {
    isolated(async {
        let fleet = Fleet::start().await?;
        let (echoes, all) = backends(&["old", "new", "other"]).await?;
        let site = |service: &str, owner: &str| {
            let mut ingress = objects::ingress("site", "site.test", service);
            ingress["metadata"]["labels"] = json!({OWNER: owner});
            [ingress]
        };
        fleet
            .cluster
            .apply(all.into_iter().chain(site("old", "a")))
            .await?;
        let a = fleet.shard("a", 1).await?.remove(0);
        a.check_route("site.test", "/", "old").await?;

        let load = holdfast_testkit::Load::start([a.http()], "site.test", "/");
        for service in ["new", "old", "new"] {
            fleet.cluster.apply(site(service, "a")).await?;
            a.await_route("site.test", "/", service).await?;
        }
        fleet
            .cluster
            .apply([objects::endpoint_slice("new", &[echoes[2].address()])])
            .await?;
        a.await_route("site.test", "/", "other").await?;
        load.finish().await?;

        fleet
            .cluster
            .delete([objects::endpoint_slice("new", &[])])
            .await?;
        a.await_route("site.test", "/", "503").await?;
        fleet.cluster.apply(site("late", "a")).await?;
        fleet.cluster.await_warning("site", "late").await?;
        fleet
            .cluster
            .apply(objects::backend("late", &[echoes[0].address()]))
            .await?;
        a.await_route("site.test", "/", "old").await?;
        fleet.cluster.apply(site("late", "b")).await?;
        a.await_route("site.test", "/", "404").await
    });
}
