//! Which rule a request meets.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use holdfast_testkit::objects::{self, Ingress};
use holdfast_testkit::{Request, eventually, isolated};
use serde_json::Value;

use crate::support::{Installation, Route, await_routes, backends, check_routes, serve};

/// Serves `ingresses` in front of backends of these names, and checks the routes.
async fn check(names: &[&str], ingresses: &[Ingress], routes: &[Route<'_>]) -> Result<()> {
    let (_echoes, mut objects) = backends(names).await?;
    objects.extend(ingresses.iter().cloned().map(Ingress::build));
    let (_manifests, replica) = serve(objects).await?;
    check_routes(&replica, routes).await
}

#[test]
fn each_path_type_matches_as_the_api_describes() {
    isolated(async {
        let ingress = Ingress::new("paths")
            .prefix("a.test", "/prefix", "prefix")
            .prefix("a.test", "/slash/", "prefix")
            .exact("a.test", "/exact", "exact")
            .exact("a.test", "/exact-slash/", "exact")
            .implementation_specific("a.test", "/text", "text");
        let routes = [
            ("/", "404"),
            ("/prefix", "prefix"),
            ("/prefix/", "prefix"),
            ("/prefix/below", "prefix"),
            ("/prefix?query", "prefix"),
            ("/prefixed", "404"),
            ("/Prefix", "404"),
            ("/slash", "prefix"),
            ("/slash/below", "prefix"),
            ("/slashed", "404"),
            ("/exact", "exact"),
            ("/exact?query=/x", "exact"),
            ("/exact/", "404"),
            ("/exact/below", "404"),
            ("/EXACT", "404"),
            ("/exact-slash/", "exact"),
            ("/exact-slash", "404"),
            ("/text", "text"),
            ("/textual", "text"),
            ("/text/below", "text"),
            ("/tex", "404"),
        ];
        let routes = routes.map(|(path, outcome)| ("a.test", path, outcome));
        check(&["prefix", "exact", "text"], &[ingress], &routes).await
    });
}

#[test]
fn the_longest_path_wins_whatever_the_order_of_creation() {
    isolated(async {
        let rules = [
            ("ImplementationSpecific", "/", "root"),
            ("Prefix", "/api", "api"),
            ("ImplementationSpecific", "/api/sub", "sub"),
            ("Exact", "/api", "exact"),
        ];
        let expected = [
            ("/", "root"),
            ("/apis", "root"),
            ("/api", "exact"),
            ("/api/", "api"),
            ("/api/other", "api"),
            ("/api/sub", "sub"),
            ("/api/subway", "sub"),
            ("/api/sub/below", "sub"),
        ];
        // One host for each of the 24 orders, which all get their next rule at the same time.
        let orders: Vec<[usize; 4]> = (0..256)
            .map(|number| [0, 2, 4, 6].map(|shift| (number >> shift) & 3))
            .filter(|order| (0..4).all(|rule| order.contains(&rule)))
            .collect();
        let hosts: Vec<_> = (0..orders.len())
            .map(|index| format!("order-{index}.test"))
            .collect();
        let (_echoes, services) = backends(&["root", "api", "sub", "exact"]).await?;
        let (manifests, mut replica) = serve(services).await?;

        for step in 0..4 {
            let mut ingresses: Vec<Value> = Vec::new();
            for (host, order) in hosts.iter().zip(&orders) {
                let (path_type, path, service) = rules[order[step]];
                ingresses.push(
                    Ingress::new(&format!("{step}-{host}"))
                        .rule(host, path_type, path, service)
                        .build(),
                );
            }
            let marker = format!("step-{step}.test");
            ingresses.push(objects::ingress(&marker, &marker, "root"));
            manifests.write(&format!("step-{step}.yaml"), ingresses)?;
            replica.await_route(&marker, "/", "root").await?;
        }

        let routes: Vec<_> = hosts
            .iter()
            .flat_map(|host| expected.map(|(path, outcome)| (host.as_str(), path, outcome)))
            .collect();
        await_routes([&replica], &routes).await?;
        assert_eq!(replica.status().await?.haproxy()?.reloads, 0);
        replica.restart().await?;
        await_routes([&replica], &routes).await
    });
}

#[test]
fn an_exact_host_beats_a_wildcard_which_beats_no_host() {
    isolated(async {
        let ingresses = [
            Ingress::new("wildcard")
                .prefix("*.a.test", "/", "wildcard")
                .prefix("*.a.test", "/admin", "guard"),
            Ingress::new("exact").prefix("www.a.test", "/only", "exact"),
            Ingress::new("any")
                .prefix("", "/", "any")
                .prefix("", "/a/longer/path", "any"),
        ];
        let routes = [
            ("www.a.test", "/only", "exact"),
            ("www.a.test", "/", "404"),
            ("www.a.test", "/admin", "404"),
            ("shop.a.test", "/", "wildcard"),
            ("shop.a.test", "/only", "wildcard"),
            ("shop.a.test", "/a/longer/path", "wildcard"),
            ("shop.a.test", "/admin/users", "guard"),
            ("two.labels.a.test", "/", "any"),
            ("a.test", "/", "any"),
            ("shopa.test", "/", "any"),
            ("10.77.0.1:8080", "/", "any"),
            ("[fd77::1]:8080", "/", "any"),
        ];
        check(&["wildcard", "guard", "exact", "any"], &ingresses, &routes).await
    });
}

#[test]
fn default_backends_take_what_no_rule_does() {
    isolated(async {
        let ingresses = [
            Ingress::new("everything").default_backend("fallback"),
            Ingress::new("own")
                .prefix("own.test", "/app", "web")
                .default_backend("own"),
            Ingress::new("plain").prefix("plain.test", "/app", "web"),
        ];
        let routes = [
            ("unknown.test", "/anything", "fallback"),
            ("own.test", "/app", "web"),
            ("own.test", "/else", "own"),
            ("plain.test", "/app", "web"),
            ("plain.test", "/else", "fallback"),
        ];
        check(&["fallback", "own", "web"], &ingresses, &routes).await
    });
}

#[test]
fn a_host_is_routed_however_it_is_spelled_and_forwarded_unchanged() {
    isolated(async {
        let (_echoes, mut objects) = backends(&["exact", "wildcard"]).await?;
        objects.push(
            Ingress::new("a")
                .prefix("a.test", "/", "exact")
                .prefix("*.b.test", "/", "wildcard")
                .build(),
        );
        let (_manifests, replica) = serve(objects).await?;
        for (host, backend) in [
            ("A.TEST:8080", "exact"),
            ("a.test:443", "exact"),
            ("a.test.", "exact"),
            ("A.Test.:8080", "exact"),
            ("X.B.TEST:8080", "wildcard"),
        ] {
            let echoed = replica.http().get(host, "/").await?.echoed()?;
            assert_eq!(
                (echoed.name.as_str(), echoed.header("host")),
                (backend, Some(host))
            );
            let response = replica
                .https("a.test")
                .send_http2(&Request::get(host, "/"))
                .await?;
            assert_eq!(response.outcome(), backend, "{host} over HTTP/2");
        }
        replica
            .check_route("a.test", "http://a.test/absolute", "exact")
            .await
    });
}

#[test]
fn no_spelling_of_a_path_gets_around_its_rule() {
    isolated(async {
        let (_echoes, mut objects) = backends(&["public", "guard"]).await?;
        let ingress = Ingress::new("a")
            .prefix("a.test", "/", "public")
            .prefix("a.test", "/public", "public")
            .prefix("a.test", "/admin", "guard")
            .prefix("b.test", "/", "public");
        objects.push(ingress.build());
        let (_manifests, replica) = serve(objects).await?;

        for (path, backend, forwarded) in [
            ("/public/../admin", "guard", "/admin"),
            ("/./admin", "guard", "/admin"),
            ("/admin/../public", "public", "/public"),
            ("//admin", "guard", "//admin"),
            ("/%61dmin", "guard", "/%61dmin"),
            ("/public/a%2Fb%20c+d", "public", "/public/a%2Fb%20c+d"),
        ] {
            let echoed = replica.http().get("a.test", path).await?.echoed()?;
            assert_eq!(
                (echoed.name.as_str(), echoed.path.as_str()),
                (backend, forwarded),
                "{path}"
            );
        }
        for path in [
            "/../admin",
            "/public/%2e%2e/admin",
            "/public/.%2E/admin",
            "/public//../../admin",
            "///%61dmin/",
        ] {
            let outcome = replica.http().get("a.test", path).await?.outcome();
            assert!(
                outcome == "guard" || outcome == "400",
                "{path} gave {outcome}"
            );
        }
        // Host and path are looked up as one key, so a host must not be able to carry a path.
        let outcome = replica
            .http()
            .get("a.test/public", "/admin")
            .await?
            .outcome();
        assert!(outcome == "400" || outcome == "404", "got {outcome}");
        Ok(())
    });
}

#[test]
fn rules_merge_across_ingresses_and_the_older_wins_a_conflict() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        let (_echoes, services) = backends(&["older", "newer"]).await?;
        cluster.apply(services).await?;
        // The names sort the other way, so that only age can explain the result.
        let older = Ingress::new("z-older")
            .prefix("a.test", "/shared", "older")
            .build();
        let newer = Ingress::new("a-newer")
            .prefix("a.test", "/shared", "newer")
            .prefix("a.test", "/own", "newer")
            .build();
        cluster.apply([older.clone()]).await?;
        let replica = installation.launch("a")?.start().await?;

        let created = cluster.get(&older).await?["metadata"]["creationTimestamp"].clone();
        eventually("the second in which it was created is over", async || {
            let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
            ensure!(created != now, "it is still {now}");
            Ok(())
        })
        .await?;
        cluster.apply([newer]).await?;

        await_routes(
            [&replica],
            &[("a.test", "/own", "newer"), ("a.test", "/shared", "older")],
        )
        .await?;
        cluster.await_warning("a-newer", "/shared").await?;
        assert_eq!(cluster.warnings("default", "z-older").await?, [""; 0]);

        cluster.delete([older]).await?;
        replica.await_route("a.test", "/shared", "newer").await
    });
}
