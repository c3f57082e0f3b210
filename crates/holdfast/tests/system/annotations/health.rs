//! Endpoints that are Ready and sick: ejection, active checks and slow start.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use holdfast_testkit::certificate::server_config;
use holdfast_testkit::namespace::Silence;
use holdfast_testkit::{
    Certificate, Echo, LoadPlan, Request, echo, eventually, isolated, objects, tools,
};
use http_body_util::{BodyExt, Full};
use serde_json::Value;

use super::mock::{self, reply, vacant};
use super::stage::{Stage, play, site_of};
use crate::metrics::{scrape, value};
use crate::support::{await_spread, folder};

pub(super) fn service(name: &str, endpoints: &[SocketAddr], annotations: &[&str]) -> Vec<Value> {
    let mut all = objects::backend(name, endpoints).to_vec();
    all.push(site_of(name, name, annotations));
    all
}

/// Waits until `/status` names just these endpoints as ejected.
pub(super) async fn await_ejected(stage: &Stage, endpoints: &[SocketAddr]) -> Result<()> {
    eventually(&format!("{endpoints:?} are ejected"), async || {
        let mut status = stage.replica.status().await?.0;
        let ejected: BTreeMap<String, Vec<SocketAddr>> =
            serde_json::from_value(status["haproxy"]["ejected"].take())?;
        let ejected: BTreeSet<_> = ejected.values().flatten().collect();
        ensure!(ejected == endpoints.iter().collect(), "{ejected:?} are");
        Ok(())
    })
    .await
}

#[test]
fn each_try_goes_to_another_endpoint_with_every_kind_of_balancing() {
    play(async |stage| {
        let dead = [vacant(), vacant()];
        let kinds = [
            ("turn", "load-balance: round_robin"),
            ("least", "load-balance: ewma"),
            ("hash", "upstream-hash-by: $request_uri"),
            ("cookie", "affinity: cookie"),
        ];
        let endpoints = [dead[0], stage.web.address(), dead[1]];
        let all = kinds.map(|(name, kind)| service(name, &endpoints, &[kind]));
        stage.apply(all.concat()).await?;
        let hosts = kinds.map(|(name, _)| format!("{name}.test"));
        let get = |index: usize| Request::get(&hosts[index % 4], &format!("/{index}"));
        let plan = LoadPlan {
            requests: (0..200).map(get).collect(),
            connections: 8,
            ..LoadPlan::new([stage.replica.http()], "", "")
        };
        let load = plan.start();
        load.advance(800).await?;
        await_ejected(stage, &dead).await?;
        let metrics = scrape(&stage.replica).await?;
        let series = r#"ejected_endpoints{namespace="default",service="turn"}"#;
        ensure!(value(&metrics, series)? == 2.0);
        ensure!(value(&metrics, "endpoint_ejections_total")? >= 8.0);
        let page = stage.replica.admin().get("localhost", "/").await?.text();
        let ejected = page.split("<section").find(|it| it.contains("Ejected"));
        ensure!(ejected.is_some_and(|it| it.contains(&dead[0].to_string())));
        let retries = page.split("<section").find(|it| it.contains("Retries"));
        ensure!(
            retries.is_some_and(|it| it.contains("Ingress default/")),
            "{page}"
        );
        ensure!(page.contains(" connections</span>"), "{page}");
        (stage.replica)
            .await_log(&[&dead[0].to_string(), "DOWN"])
            .await?;

        let _back = Echo::bind("back", dead[0], None).await?;
        await_ejected(stage, &dead[1..]).await?;
        await_spread(&stage.replica, "turn.test", &["back", "web"]).await?;
        load.finish().await.map(drop)
    });
}

#[test]
fn no_get_fails_when_a_node_vanishes_and_a_slow_reader_keeps_its_upload() {
    play(async |stage| {
        let doomed = Echo::start("doomed").await?;
        let endpoints = [stage.web.address(), stage.other.address(), doomed.address()];
        let slow_reader = mock::start(None, async |request| {
            tokio::time::sleep(Duration::from_secs(7)).await;
            request.into_body().collect().await?;
            reply(204, &[])
        });
        let mut all = service("three", &endpoints, &[]);
        all.extend(service("three-h2", &endpoints, &["backend-protocol: GRPC"]));
        all.extend(service("slow", &[slow_reader.await?], &[]));
        stage.apply(all).await?;
        let plan = LoadPlan {
            requests: ["three.test", "three-h2.test"]
                .map(|it| Request::get(it, "/"))
                .into(),
            connections: 6,
            ..LoadPlan::new([stage.replica.http()], "", "")
        };
        let load = plan.start();
        load.advance(200).await?;

        let silence = Silence::of(doomed.address())?;
        let upload = Request::post("slow.test", "/", vec![0; 16 << 20]);
        ensure!(stage.replica.http().send(&upload).await?.status == 204);
        await_ejected(stage, &[doomed.address()]).await?;
        // The load gives a request less time than the backend's 60 s.
        load.finish().await?;
        drop(silence);
        await_spread(&stage.replica, "three.test", &["doomed", "other", "web"]).await
    });
}

#[test]
fn a_backend_is_never_ejected_whole() {
    play(async |stage| {
        let (dead, lone) = ([vacant(), vacant()], vacant());
        let endpoints = [stage.web.address(), stage.other.address()];
        let all = [
            service("dead", &dead, &[]),
            service("lone", &[lone], &[]),
            service("errors", &endpoints, &["holdfast.dev/eject-on-errors: 2"]),
        ];
        stage.apply(all.concat()).await?;
        let load = stage.load("errors.test/");
        let http = stage.replica.http();
        eventually("a failing path has ejected both", async || {
            for _ in 0..20 {
                http.get("errors.test", "/?status=500").await?;
            }
            let status = stage.replica.status().await?.0;
            let ejected = status["haproxy"]["ejected"].to_string();
            ensure!(endpoints.iter().all(|it| ejected.contains(&it.to_string())));
            Ok(())
        })
        .await?;
        load.finish().await?;

        for host in ["dead.test", "lone.test"] {
            ensure!(http.get(host, "/").await?.status == 503);
        }
        stage.replica.await_log(&["dead", "all are used"]).await?;
        let _back = [
            Echo::bind("back", dead[1], None).await?,
            Echo::bind("back", lone, None).await?,
        ];
        stage.replica.check_route("lone.test", "/", "back").await?;
        stage.replica.check_route("dead.test", "/", "back").await
    });
}

/// An endpoint that answers both kinds of check as its flag says, and anything else with its name.
async fn checked(name: &'static str, has_tls: bool) -> Result<(SocketAddr, Arc<AtomicBool>)> {
    let flag = Arc::new(AtomicBool::new(true));
    let is_well = flag.clone();
    let answer = move |request: http::Request<hyper::body::Incoming>| {
        let is_well = is_well.load(Ordering::Relaxed);
        let host = request
            .headers()
            .get("host")
            .and_then(|it| it.to_str().ok());
        let host = host.unwrap_or_default().to_owned();
        async move {
            match request.uri().path() {
                // The check's host is the endpoint's address.
                "/healthz" if host.parse::<IpAddr>().is_err() => reply(400, &[]),
                "/healthz" => reply(if is_well { 200 } else { 503 }, &[]),
                "/grpc.health.v1.Health/Check" => {
                    ensure!(request.into_body().collect().await?.to_bytes() == [0; 5][..]);
                    let message = vec![0, 0, 0, 0, 2, 8, if is_well { 1 } else { 2 }];
                    let body = Full::<Bytes>::from(message).boxed_unsync();
                    Ok(reply(200, &["content-type: application/grpc"])?.map(|_| body))
                }
                _ => reply(200, &[&format!("{}: {name}", echo::NAME_HEADER)]),
            }
        }
    };
    let certificate = Certificate::new(&["inner.test"])?;
    let tls = server_config(&certificate.chain_pem, &certificate.key_pem)?;
    Ok((mock::start(has_tls.then_some(tls), answer).await?, flag))
}

#[test]
fn an_endpoint_that_fails_its_check_is_left_out_until_it_passes() {
    leave_out_and_take_back(["HTTP", "GRPC"], false);
}

#[test]
fn a_check_speaks_the_tls_of_its_backend() {
    leave_out_and_take_back(["HTTPS", "GRPCS"], true);
}

fn leave_out_and_take_back(protocols: [&str; 2], has_tls: bool) {
    play(async |stage| {
        let [(one, one_is_well), (two, two_is_well)] = [
            checked("one", has_tls).await?,
            checked("two", has_tls).await?,
        ];
        let all = [("http", protocols[0]), ("grpc", protocols[1])].map(|(name, protocol)| {
            let check = [
                "holdfast.dev/health-check-path: /healthz",
                "holdfast.dev/health-check-interval: 1s",
                &format!("backend-protocol: {protocol}"),
            ];
            service(name, &[one, two], &check)
        });
        stage.apply(all.concat()).await?;
        let await_both = async |expected: &[&str]| {
            await_spread(&stage.replica, "http.test", expected).await?;
            await_spread(&stage.replica, "grpc.test", expected).await
        };
        let loads = [stage.load("http.test/"), stage.load("grpc.test/")];
        await_both(&["one", "two"]).await?;
        one_is_well.store(false, Ordering::Relaxed);
        await_both(&["two"]).await?;
        await_ejected(stage, &[one]).await?;
        two_is_well.store(false, Ordering::Relaxed);
        await_both(&["one", "two"]).await?;
        one_is_well.store(true, Ordering::Relaxed);
        await_both(&["one"]).await?;
        for load in loads {
            load.finish().await?;
        }
        Ok(())
    });
}

#[test]
fn a_new_endpoint_starts_with_a_small_share() {
    isolated(async {
        let (old, new) = (Echo::start("old").await?, Echo::start("new").await?);
        for haproxy in [tools::HAPROXY, tools::HAPROXY_3_0] {
            let slow = ["holdfast.dev/slow-start: 3600"];
            let (manifests, launch) = folder(service("warm", &[old.address()], &slow))?;
            let replica = launch.flag("haproxy", haproxy.path()?).start().await?;
            let both = service("warm", &[old.address(), new.address()], &slow);
            manifests.write("base.yaml", both)?;
            replica.await_route("warm.test", "/", "new").await?;
            let mut count = 0;
            for _ in 0..100 {
                let answer = replica.http().get("warm.test", "/").await?;
                count += u32::from(answer.outcome() == "new");
            }
            ensure!((1..20).contains(&count), "it had {count} of 100");
        }
        Ok(())
    });
}
