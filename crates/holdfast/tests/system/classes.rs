//! Which Ingresses are ours.

use anyhow::ensure;
use holdfast_testkit::objects::{self, Ingress};
use holdfast_testkit::{eventually, isolated, throughout};
use serde_json::json;

use crate::support::{Installation, QUIET, await_routes, backends, check_routes};

const OLD_ANNOTATION: &str = "kubernetes.io/ingress.class";

#[test]
fn the_class_comes_from_the_field_the_old_annotation_or_the_default() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        let (_echoes, services) = backends(&["web"]).await?;
        let mut other = objects::ingress_class("other", false);
        other["spec"]["controller"] = json!("example.test/other");
        let ingress = |name: &str, class| {
            Ingress::new(name)
                .class(class)
                .prefix(&format!("{name}.test"), "/", "web")
        };
        cluster.apply(services).await?;
        cluster
            .apply([
                other,
                ingress("ours", Some("holdfast")).build(),
                ingress("theirs", Some("other")).build(),
                ingress("old-ours", None)
                    .annotation(OLD_ANNOTATION, "holdfast")
                    .build(),
                ingress("old-theirs", None)
                    .annotation(OLD_ANNOTATION, "other")
                    .build(),
                ingress("classless", None).build(),
            ])
            .await?;
        let replica = installation.launch("a")?.start().await?;
        let mut routes = [
            ("classless.test", "/", "404"),
            ("ours.test", "/", "web"),
            ("theirs.test", "/", "404"),
            ("old-ours.test", "/", "web"),
            ("old-theirs.test", "/", "404"),
        ];
        check_routes(&replica, &routes).await?;

        for (is_default, classless) in [(true, "web"), (false, "404")] {
            cluster
                .apply([objects::ingress_class("holdfast", is_default)])
                .await?;
            routes[0].2 = classless;
            await_routes([&replica], &routes).await?;
        }

        cluster
            .apply([
                ingress("ours", Some("other")).build(),
                ingress("theirs", Some("holdfast")).build(),
            ])
            .await?;
        await_routes(
            [&replica],
            &[("ours.test", "/", "404"), ("theirs.test", "/", "web")],
        )
        .await
    });
}

#[test]
fn every_route_works_at_the_first_ready_even_if_the_class_arrives_last() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        let (_echoes, services) = backends(&["web"]).await?;
        cluster.apply(services).await?;
        let hosts: Vec<_> = (0..40).map(|index| format!("host-{index}.test")).collect();
        // Without a class of their own, only the IngressClass can tell that these are ours.
        cluster
            .apply(hosts.iter().map(|host| {
                Ingress::new(host)
                    .class(None)
                    .prefix(host, "/", "web")
                    .build()
            }))
            .await?;
        cluster
            .apply([objects::ingress_class("holdfast", true)])
            .await?;

        let role = objects::object("rbac.authorization.k8s.io/v1", "ClusterRole", "holdfast");
        let mut rules = cluster.get(&role).await?["rules"].take();
        rules
            .as_array_mut()
            .unwrap()
            .retain(|rule| rule["resources"] != json!(["ingressclasses"]));
        cluster.patch(&role, json!({"rules": rules})).await?;
        let client = cluster
            .client_via(cluster.address(), &installation.credentials)
            .await?;
        eventually("IngressClasses are held back", async || {
            let list =
                http::Request::get("/apis/networking.k8s.io/v1/ingressclasses").body(Vec::new())?;
            ensure!(
                client.request_text(list).await.is_err(),
                "they can still be listed"
            );
            Ok(())
        })
        .await?;

        let mut replica = installation.launch("a")?.spawn()?;
        replica.await_log(&["ingressclasses"]).await?;
        throughout(QUIET, "the replica says what it waits for", async || {
            let response = replica.admin().get("localhost", "/readyz").await?;
            ensure!(
                response.status == 503 && response.text().contains("ingressclasses"),
                "{}",
                response.text()
            );
            Ok(())
        })
        .await?;

        cluster.install_holdfast().await?;
        replica.await_ready().await?;
        let routes: Vec<_> = hosts
            .iter()
            .rev()
            .map(|host| (host.as_str(), "/", "web"))
            .collect();
        check_routes(&replica, &routes).await?;

        let follower = installation.launch("b")?.start().await?;
        check_routes(&follower, &routes).await
    });
}
