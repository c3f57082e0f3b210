//! Affinity, hashing and canaries.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use holdfast_testkit::{Echo, Request, Response, objects};

use super::stage::{Stage, annotated, play, request, site, site_of};
use crate::support::{backends, serve};

/// The `name=value` of every cookie that was set, as a browser would send them back.
fn cookies(response: &Response) -> String {
    let lines = response
        .headers
        .iter()
        .filter(|(name, _)| name == "set-cookie");
    let pairs: Vec<_> = lines
        .filter_map(|(_, line)| line.split(';').next())
        .collect();
    format!("Cookie: {}", pairs.join("; "))
}

async fn tally(stage: &Stage, count: usize, request: &Request) -> Result<BTreeMap<String, usize>> {
    let mut connection = stage.replica.http().connect().await?;
    let mut counts = BTreeMap::new();
    for _ in 0..count {
        *counts
            .entry(connection.send(request).await?.outcome())
            .or_default() += 1;
    }
    Ok(counts)
}

#[test]
fn cookies_and_hashes_pick_the_same_endpoint_on_every_replica() {
    play(async |stage| {
        let (pods, _) = backends(&["a", "b", "c", "d"]).await?;
        let addresses: Vec<_> = pods.iter().map(Echo::address).collect();
        let objects = |order: &[usize]| {
            let endpoints: Vec<_> = order.iter().map(|index| addresses[*index]).collect();
            let mut all = vec![
                site_of(
                    "pods",
                    "sticky",
                    &["affinity: cookie", "affinity-mode: persistent"],
                ),
                site_of(
                    "pods",
                    "hashed",
                    &[
                        "upstream-hash-by: $http_x_user$arg_id",
                        "load-balance: ewma",
                    ],
                ),
                site_of(
                    "pods",
                    "hashed-h2",
                    &["upstream-hash-by: $http_x_user", "backend-protocol: GRPC"],
                ),
                site_of("pods", "turns", &["load-balance: round_robin"]),
                site_of("pods", "least", &["load-balance: ewma"]),
                annotated(
                    "tuned",
                    &[
                        "affinity: cookie",
                        "session-cookie-name: route",
                        "session-cookie-path: /p",
                        "session-cookie-domain: tuned.test",
                        "session-cookie-samesite: strict",
                        "session-cookie-secure: true",
                        "session-cookie-max-age: 600",
                        "session-cookie-expires: 600",
                    ],
                )
                .prefix("tuned.test", "/", "pods")
                .build(),
                annotated("scoped", &["affinity: cookie"])
                    .prefix("scoped.test", "/app", "pods")
                    .build(),
            ];
            all.extend(objects::backend("pods", &endpoints));
            all
        };
        for order in [&[3][..], &[3, 1], &[2, 1], &[2, 1, 3, 0]] {
            stage.apply(objects(order)).await?;
        }
        let (_manifests, second) = serve(objects(&[0, 1, 2, 3])).await?;

        let mut sessions = BTreeMap::new();
        for _ in 0..40 {
            let response = second.http().get("sticky.test", "/").await?;
            sessions.insert(response.outcome(), cookies(&response));
        }
        stage.check(sessions.len() == 4, &sessions);
        for (pod, cookie) in sessions.iter().cycle().take(12) {
            stage.check(
                cookie.starts_with("Cookie: INGRESSCOOKIE=") && !cookie.contains("10.77."),
                cookie,
            );
            stage.get_with("sticky.test/", &[cookie]).await?.is(pod);
        }
        let mut owners = BTreeMap::new();
        // Through the tunnel, HAProxy 3.0 hashes in another way than the second replica's 3.4.
        for user in 0..if stage.is_current { 80 } else { 40 } {
            let request = request(
                "GET",
                &format!(
                    "{}.test/?id={}",
                    ["hashed", "hashed-h2"][user / 40],
                    user % 2
                ),
                &[&format!("X-User: {}", user / 2)],
            );
            let pod = second.http().send(&request).await?.outcome();
            stage.send(request.clone()).await?.is(&pod);
            owners.insert(user, (request, pod));
        }
        let spread: BTreeSet<_> = owners.values().map(|(_, pod)| pod).collect();
        stage.check(spread.len() > 2, spread);

        for (url, attributes) in [
            (
                "tuned.test/",
                &[
                    "route=",
                    "; Path=/p",
                    "; Domain=tuned.test",
                    "; SameSite=Strict",
                    "; Secure",
                    "; HttpOnly",
                    "; Max-Age=600",
                    "; Expires=",
                ][..],
            ),
            (
                "scoped.test/app/x",
                &["INGRESSCOOKIE=", "; Path=/app", "; HttpOnly"],
            ),
        ] {
            let response = stage.get(url).await?.response;
            let cookie = response.header("set-cookie").context("no cookie is set")?;
            stage.check(attributes.iter().all(|it| cookie.contains(it)), cookie);
        }
        let turns = tally(stage, 8, &Request::get("turns.test", "/")).await?;
        stage.check(turns.len() == 4, turns);
        let mut download = stage.replica.http().connect().await?;
        let busy = download
            .begin(&Request::get("least.test", "/?download=100000&hold"))
            .await?
            .outcome();
        let least = tally(stage, 8, &Request::get("least.test", "/")).await?;
        stage.check(
            !least.contains_key(&busy) && !least.contains_key("503"),
            (busy, least),
        );
        drop(download);

        // Only those who were on the endpoint that goes may move.
        stage.apply(objects(&[1, 2, 3])).await?;
        for (request, pod) in owners.values().filter(|(_, pod)| pod != "a") {
            stage.send(request.clone()).await?.is(pod);
        }
        stage
            .get_with("sticky.test/", &[&sessions["b"]])
            .await?
            .is("b");
        for stale in [&sessions["a"], "Cookie: INGRESSCOOKIE=junk"] {
            let moved = stage.get_with("sticky.test/", &[stale]).await?.response;
            let pod = moved.echoed()?.name;
            stage.check(
                pod != "a" && cookies(&moved) == sessions[&pod],
                &moved.headers,
            );
        }
        Ok(())
    });
}

#[test]
fn canaries_go_by_header_then_cookie_then_weight() {
    play(async |stage| {
        let (header, cookie) = ("canary-by-header: X-Canary", "canary-by-cookie: canary");
        let objects = |weight| {
            let pairs: [(&str, &[&str], &[&str]); 10] = [
                ("none", &[], &[header, cookie]),
                ("full", &[], &[header, cookie, "canary-weight: 100"]),
                (
                    "value",
                    &[],
                    &[
                        header,
                        "canary-by-header-value: yes",
                        "canary-by-header-pattern: ^no",
                    ],
                ),
                (
                    "pattern",
                    &[],
                    &[header, "canary-by-header-pattern: ^beta-[0-9]+$"],
                ),
                (
                    "half",
                    &[],
                    &["canary-weight: 500", "canary-weight-total: 1000"],
                ),
                (
                    "low",
                    &[],
                    &["canary-weight: 50", "canary-weight-total: 50"],
                ),
                (
                    "heir",
                    &["upstream-vhost: main", "denylist-source-range: 127.0.0.2"],
                    &["canary-weight: 100", "upstream-vhost: own"],
                ),
                ("sticky", &["affinity: cookie"], &[weight]),
                (
                    "legacy",
                    &["affinity: cookie"],
                    &[weight, "affinity-canary-behavior: legacy"],
                ),
                ("broken", &[], &["canary-weight: lots"]),
            ];
            let all = pairs.map(|(name, main, own)| {
                let canary = annotated(&format!("a-{name}"), &[&["canary: true"], own].concat());
                [
                    canary.prefix(&format!("{name}.test"), "/", "other").build(),
                    site(name, main),
                ]
            });
            let mut all = all.concat();
            all.push(site_of(
                "other",
                "orphan",
                &["canary: true", "canary-weight: 100"],
            ));
            all
        };
        stage.apply(objects("canary-weight: 100")).await?;
        for (url, headers, outcome) in [
            ("none.test/", &[][..], "web"),
            (
                "none.test/",
                &["x-canary: always", "Cookie: canary=never"],
                "other",
            ),
            (
                "none.test/",
                &["x-canary: maybe", "Cookie: a=1; canary=always"],
                "other",
            ),
            ("none.test/", &["Cookie: notcanary=always"], "web"),
            (
                "full.test/",
                &["x-canary: maybe", "Cookie: canary=maybe"],
                "other",
            ),
            (
                "full.test/",
                &["x-canary: never", "Cookie: canary=always"],
                "web",
            ),
            ("full.test/", &["Cookie: canary=never"], "web"),
            ("value.test/", &["x-canary: yes"], "other"),
            ("value.test/", &["x-canary: no"], "web"),
            ("value.test/", &["x-canary: always"], "web"),
            ("pattern.test/", &["x-canary: beta-7"], "other"),
            ("pattern.test/", &["x-canary: always"], "web"),
            ("broken.test/", &[], "web"),
            ("orphan.test/", &[], "404"),
        ] {
            stage.get_with(url, headers).await?.is(outcome);
        }
        for host in ["half.test", "low.test"] {
            // Seven standard deviations.
            let counts = tally(stage, 200, &Request::get(host, "/")).await?;
            stage.check(
                counts.len() == 2 && counts.values().all(|it| *it > 50),
                counts,
            );
        }
        stage
            .get("heir.test/")
            .await?
            .is("other")
            .sent("host", "main");
        stage
            .get_via(
                &stage.replica.http().from_source([127, 0, 0, 2]),
                "heir.test/",
            )
            .await?
            .is("403");

        let sticky = cookies(&stage.get("sticky.test/").await?.is("other").response);
        let legacy = cookies(&stage.get("legacy.test/").await?.is("other").response);
        stage.apply(objects("canary-weight: 0")).await?;
        stage
            .get_with("sticky.test/", &[&sticky])
            .await?
            .is("other");
        stage.get_with("legacy.test/", &[&legacy]).await?.is("web");
        let on_main = cookies(&stage.get("sticky.test/").await?.is("web").response);
        stage.apply(objects("canary-weight: 100")).await?;
        stage.get_with("sticky.test/", &[&on_main]).await?.is("web");
        Ok(())
    });
}
