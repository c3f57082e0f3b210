//! The address in an Ingress's status, which DNS controllers publish.

use anyhow::{Context, Result, ensure};
use holdfast_testkit::objects::{self, Ingress};
use holdfast_testkit::{Cluster, Launch, eventually, isolated, throughout};
use serde_json::{Value, json};

use crate::support::{Installation, QUIET, await_holder, await_no_holder};

/// Reserved for documentation. It is only ever written, never connected to.
const ADDRESS: &str = "192.0.2.7";

fn publishing(launch: Launch) -> Launch {
    launch
        .flag("publish-address", ADDRESS)
        .flag("shutdown-delay", "0s")
}

fn addresses(ingress: &Value) -> &Value {
    &ingress["status"]["loadBalancer"]["ingress"]
}

async fn await_addresses(cluster: &Cluster, name: &str, expected: &Value) -> Result<Value> {
    eventually(
        &format!("Ingress {name} has the addresses {expected}"),
        async || {
            let ingress = cluster.get(&Ingress::new(name).build()).await?;
            ensure!(
                addresses(&ingress) == expected,
                "it has {}",
                addresses(&ingress)
            );
            Ok(ingress)
        },
    )
    .await
}

/// The addresses of every later version of `ingress`, replayed by the API server.
async fn history_since(cluster: &Cluster, ingress: &Value) -> Result<Vec<Value>> {
    let field = |name| {
        ingress["metadata"][name]
            .as_str()
            .context("not a stored object")
    };
    let path = format!(
        "/apis/networking.k8s.io/v1/ingresses?watch=1&timeoutSeconds=1&fieldSelector=metadata.name={}&resourceVersion={}",
        field("name")?,
        field("resourceVersion")?,
    );
    let events = cluster
        .client()
        .request_text(http::Request::get(path).body(Vec::new())?)
        .await?;
    events
        .lines()
        .map(|line| Ok(addresses(&serde_json::from_str::<Value>(line)?["object"]).clone()))
        .collect()
}

#[test]
fn the_address_outlasts_a_lost_lease_an_upgrade_and_scaling_to_zero() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        let published = json!([{"ip": ADDRESS}]);
        let _web = installation.add_site("web").await?;
        let mut replicas = installation
            .replicas(&["old-1", "old-2"], publishing)
            .await?;
        let ingress = await_addresses(cluster, "web", &published).await?;

        installation.take_lease().await?;
        await_no_holder(&replicas).await?;
        installation.release_lease().await?;
        await_holder(&replicas).await?;

        cluster
            .patch_status(&ingress, json!({"loadBalancer": {"ingress": null}}))
            .await?;
        await_addresses(cluster, "web", &published).await?;

        for identity in ["new-1", "new-2"] {
            replicas.push(publishing(installation.launch(identity)?).start().await?);
            replicas.remove(0).terminate().await?;
            await_holder(&replicas).await?;
        }
        for replica in &mut replicas {
            replica.terminate().await?;
        }
        // Our own blanking and its repair are all that ever happened to it.
        assert_eq!(
            history_since(cluster, &ingress).await?,
            [Value::Null, published]
        );
        Ok(())
    });
}

#[test]
fn idle_replicas_write_only_the_lease_and_leave_other_classes_alone() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        // Its Service is missing, which would earn one of ours an Event.
        let foreign = Ingress::new("foreign")
            .class(Some("other"))
            .prefix("foreign.test", "/", "missing")
            .build();
        cluster.apply([foreign.clone()]).await?;
        cluster
            .patch_status(
                &foreign,
                json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.99"}]}}),
            )
            .await?;
        cluster
            .apply([objects::ingress("broken", "broken.test", "missing")])
            .await?;
        let _web = installation.add_site("web").await?;
        let replicas = installation
            .replicas(&["a", "b", "c"], |launch| {
                publishing(launch)
                    .flag("lease-duration", "60s")
                    .flag("renew-deadline", "40s")
            })
            .await?;
        for name in ["web", "broken"] {
            await_addresses(cluster, name, &json!([{"ip": ADDRESS}])).await?;
        }
        cluster.await_warning("broken", "missing").await?;

        let writes = || {
            let mut writes = cluster.writes()?;
            writes.retain(|write| write.resource != "leases");
            anyhow::Ok(writes)
        };
        // The audit log trails the replies, so it gets one period in which to catch up.
        throughout(QUIET / 2, "the other class is not served", async || {
            replicas[0].check_route("foreign.test", "/", "404").await
        })
        .await?;
        let settled = writes()?;
        throughout(QUIET * 2, "nothing more is written", async || {
            let now = writes()?;
            ensure!(now == settled, "{:?}", &now[settled.len()..]);
            Ok(())
        })
        .await?;

        let mut status_writes: Vec<_> = settled
            .iter()
            .filter(|write| write.resource == "ingresses/status")
            .map(|write| &write.name)
            .collect();
        status_writes.sort();
        assert_eq!(status_writes, ["broken", "web"]);
        assert_eq!(cluster.warnings("default", "foreign").await?, [""; 0]);
        Ok(())
    });
}

#[test]
fn the_address_follows_the_published_service() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        let mut edge = objects::in_namespace("holdfast", objects::service("edge"));
        edge["spec"]["type"] = json!("LoadBalancer");
        cluster.apply([edge.clone()]).await?;
        let _web = installation.add_site("web").await?;
        let _replica = installation
            .launch("a")?
            .flag("publish-service", "holdfast/edge")
            .start()
            .await?;

        for published in [
            json!([{"ip": ADDRESS}]),
            json!([{"hostname": "edge.example.test"}]),
        ] {
            cluster
                .patch_status(&edge, json!({"loadBalancer": {"ingress": published}}))
                .await?;
            await_addresses(cluster, "web", &published).await?;
        }

        // A load balancer that is being replaced has no address for a while.
        cluster
            .patch_status(&edge, json!({"loadBalancer": {"ingress": null}}))
            .await?;
        throughout(QUIET, "the last address stays", async || {
            let ingress = cluster.get(&Ingress::new("web").build()).await?;
            ensure!(
                addresses(&ingress)[0]["hostname"] == "edge.example.test",
                "{}",
                ingress["status"]
            );
            Ok(())
        })
        .await
    });
}
