//! What a Service and its EndpointSlices say about balancing and protocols.

use std::collections::BTreeSet;

use anyhow::ensure;
use holdfast_testkit::gateway::{gateway, route, to};
use holdfast_testkit::{Echo, Launch, Target, objects};
use serde_json::{Value, json};

use super::health::service;
use super::stage::{annotated, data, play, play_with, site, site_of};
use crate::support::await_spread;

#[test]
fn a_replica_prefers_its_zone_while_that_has_an_endpoint_that_answers() {
    play_with(
        |launch| launch.flag("zone", "north"),
        async |stage| {
            let near = Echo::start("near").await?;
            let addresses = [near.address(), stage.web.address(), stage.other.address()];
            let zoned = |name: &str, zones: [&str; 3], edit: &dyn Fn(&mut Vec<Value>)| {
                let mut all = service(name, &addresses, &[]);
                for (index, zone) in zones.into_iter().enumerate() {
                    all[1]["endpoints"][index]["zone"] = json!(zone);
                }
                edit(&mut all);
                all
            };
            let close = |all: &mut Vec<Value>| {
                all[0]["spec"]["trafficDistribution"] = json!("PreferClose");
            };
            let hinted = |all: &mut Vec<Value>| {
                for (index, zone) in ["south", "north", "south"].into_iter().enumerate() {
                    all[1]["endpoints"][index]["hints"] = json!({"forZones": [{"name": zone}]});
                }
            };
            let zones = ["north", "south", "south"];
            let all = [
                zoned("close", zones, &close),
                zoned("hinted", zones, &hinted),
                zoned("far", ["south"; 3], &close),
                zoned("anywhere", zones, &|_| {}),
            ];
            stage.apply(all.concat()).await?;
            let (replica, everyone) = (&stage.replica, ["near", "web", "other"]);
            await_spread(replica, "close.test", &["near"]).await?;
            await_spread(replica, "hinted.test", &["web"]).await?;
            await_spread(replica, "far.test", &everyone).await?;
            await_spread(replica, "anywhere.test", &everyone).await?;

            let load = stage.load("close.test/");
            drop(near);
            await_spread(replica, "close.test", &["web", "other"]).await?;
            let _back = Echo::bind("near", addresses[0], None).await?;
            await_spread(replica, "close.test", &["near"]).await?;
            load.finish().await?;

            // Answers of 500 eject the near endpoint, and never the last of the others.
            let mut erring = zoned("erring", zones, &close);
            erring[2] = site_of("erring", "erring", &["holdfast.dev/eject-on-errors: 1"]);
            stage.apply(erring).await?;
            for _ in 0..30 {
                ensure!(
                    replica
                        .http()
                        .get("erring.test", "/?status=500")
                        .await?
                        .status
                        == 500
                );
            }
            Ok(())
        },
    );
}

#[test]
fn client_ip_affinity_and_h2c_hold_behind_an_ingress_a_gateway_and_a_tcp_service() {
    let ports = |launch: Launch| launch.flag("tcp-services", "default/ports");
    play_with(ports, async |stage| {
        let addresses = [stage.web.address(), stage.other.address()];
        let mut all = service("sticky", &addresses, &[]);
        all[0]["spec"]["sessionAffinity"] = json!("ClientIP");
        all[0]["spec"]["ports"][0]["appProtocol"] = json!("kubernetes.io/h2c");
        let rules = json!([{"backendRefs": to("sticky")}]);
        all.extend([
            gateway(
                "edge",
                json!([
                    {"name": "http", "port": 9080, "protocol": "HTTP"},
                    {"name": "tcp", "port": 9081, "protocol": "TCP"},
                ]),
            ),
            route("HTTPRoute", "edge", "edge", "", rules.clone()),
            route("TCPRoute", "edge", "edge", "", rules),
            data("ConfigMap", "ports", &[("9082", "default/sticky:80")]),
        ]);
        stage.apply(all).await?;
        stage.forced_reloads.set(1);
        let [edge, tcp, listed] =
            [9080, 9081, 9082].map(|it| Target::plain(([127, 0, 0, 1], it).into()));
        for (target, is_http) in [
            (stage.replica.http(), true),
            (edge, true),
            (tcp, false),
            (listed, false),
        ] {
            let mut reached = BTreeSet::new();
            for client in 1..30 {
                let client = target.clone().from_source([127, 0, 1, client]);
                let first = client.get("sticky.test", "/").await?.echoed()?;
                ensure!((first.version == "HTTP/2.0") == is_http, "{first:?}");
                ensure!(client.get("sticky.test", "/").await?.outcome() == first.name);
                reached.insert(first.name);
            }
            ensure!(reached.len() == 2, "{reached:?}");
            let mut socket = target.websocket("sticky.test", "/").await?;
            socket.round_trip().await?;
        }
        Ok(())
    });
}

#[test]
fn a_canary_without_endpoints_has_no_share() {
    play(async |stage| {
        let canary = annotated("canary", &["canary: true", "canary-weight: 50"]);
        let canary = canary.prefix("main.test", "/", "next").build();
        let other = [stage.other.address()];
        for (endpoints, reached) in [(&[][..], &["web"][..]), (&other, &["web", "other"])] {
            let mut all = objects::backend("next", endpoints).to_vec();
            all.extend([site("main", &[]), canary.clone()]);
            stage.apply(all).await?;
            await_spread(&stage.replica, "main.test", reached).await?;
        }
        Ok(())
    });
}
