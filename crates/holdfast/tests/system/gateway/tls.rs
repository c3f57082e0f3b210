//! Listeners that speak TLS, in a folder.

use anyhow::ensure;
use holdfast_testkit::gateway::{gateway, object, route, to};
use holdfast_testkit::{
    Certificate, Echo, Launch, Target, certificate, echo, eventually, isolated, namespace, objects,
};
use serde_json::{Value, json};

use crate::metrics::{scrape, value};
use crate::support::{BINARY, backends, serve};

fn authority(name: &str, certificate: &Certificate) -> Value {
    let mut map = objects::object("v1", "ConfigMap", name);
    map["data"] = json!({"ca.crt": certificate.root_pem});
    map
}

#[test]
fn one_port_serves_several_certificates_and_passes_others_through() {
    isolated(async {
        let [one, two, inner] =
            ["a.web.test", "b.web.test", "db.test"].map(|it| Certificate::new(&[it]).unwrap());
        let (_echoes, mut all) = backends(&["web"]).await?;
        let tls = certificate::server_config(&inner.chain_pem, &inner.key_pem)?;
        let secure =
            Echo::bind("db", (namespace::next_ipv4(), echo::PORT).into(), Some(tls)).await?;
        all.extend(objects::backend("db", &[secure.address()]));
        let refs = json!({"certificateRefs": [{"name": "one"}, {"name": "two"}]});
        let web = route(
            "HTTPRoute",
            "web",
            "edge",
            "",
            json!([{"backendRefs": to("web")}]),
        );
        all.extend([
            objects::tls_secret("one", &one),
            gateway("edge", json!([
                {"name": "web", "port": 8443, "protocol": "HTTPS", "hostname": "*.web.test", "tls": refs},
                {"name": "ends", "port": 8443, "protocol": "TLS", "hostname": "tcp.test", "tls": refs},
                {"name": "passes", "port": 8443, "protocol": "TLS", "tls": {"mode": "Passthrough"}},
            ])),
            web,
            route("TLSRoute", "db", "edge", "db.test", json!([{"backendRefs": to("db")}])),
            route("TLSRoute", "tcp", "edge", "tcp.test", json!([{"backendRefs": to("web")}])),
        ]);
        let (manifests, replica) = serve(all).await?;
        let before = replica.status().await?.haproxy()?;
        let named = |name| Target::tls((replica.addresses().http.ip(), 8443).into(), name);
        ensure!(named("db.test").served_chain().await? == inner.chain);
        ensure!(named("db.test").get("db.test", "/").await?.outcome() == "db");
        ensure!(named("tcp.test").get("any.test", "/").await?.outcome() == "web");
        ensure!(named("nothing.test").served_chain().await.is_err());
        ensure!(named("a.web.test").get("b.web.test", "/").await?.outcome() == "web");
        ensure!(named("a.web.test").get("db.test", "/").await?.status == 421);

        ensure!(named("b.web.test").served_chain().await? == one.chain);
        manifests.write("two.yaml", [objects::tls_secret("two", &two)])?;
        eventually("the second certificate is served", async || {
            ensure!(named("b.web.test").served_chain().await? == two.chain);
            Ok(())
        })
        .await?;
        ensure!(named("a.web.test").served_chain().await? == one.chain);
        let series =
            r#"served_certificate_expiry_timestamp_seconds{namespace="default",secret="one"}"#;
        let now = std::time::UNIX_EPOCH.elapsed()?.as_secs_f64();
        ensure!(value(&scrape(&replica).await?, series)? > now);
        ensure!(replica.status().await?.haproxy()? == before, "it reloaded");
        Ok(())
    });
}

#[test]
fn a_backend_policy_checks_the_backend_and_never_falls_back_to_plain_text() {
    isolated(async {
        let [own, other] = ["db.test"; 2].map(|it| Certificate::new(&[it]).unwrap());
        let tls = certificate::server_config(&own.chain_pem, &own.key_pem)?;
        let secure =
            Echo::bind("db", (namespace::next_ipv4(), echo::PORT).into(), Some(tls)).await?;
        let mut all = objects::backend("db", &[secure.address()]).to_vec();
        all.extend([
            gateway("edge", json!([{"name": "http", "port": 8000, "protocol": "HTTP"}])),
            route("HTTPRoute", "db", "edge", "", json!([{"backendRefs": to("db")}])),
            object("BackendTLSPolicy", "db", json!({
                "targetRefs": [{"group": "", "kind": "Service", "name": "db"}],
                "validation": {"hostname": "db.test", "caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}]},
            })),
        ]);
        let (manifests, mut replica) = serve(all).await?;
        let before = replica.status().await?.haproxy()?;
        let target = super::port(&replica, 8000);
        ensure!(target.get("a.test", "/").await?.status == 500);
        for (trusted, outcome) in [(&own, "db"), (&other, "503"), (&own, "db")] {
            manifests.write("ca.yaml", [authority("ca", trusted)])?;
            eventually("the authority is in force", async || {
                let found = target.get("a.test", "/").await?.outcome();
                ensure!(found == outcome, "it gives {found}");
                Ok(())
            })
            .await?;
        }
        ensure!(replica.status().await?.haproxy()? == before, "it reloaded");

        // A start that finds no endpoint must not lose the authority that the first one will need.
        manifests.write("z.yaml", [objects::endpoint_slice("db", &[])])?;
        replica.terminate().await?;
        let replica = Launch::manifests(BINARY, manifests.path()).start().await?;
        manifests.remove("z.yaml")?;
        eventually("the endpoint is used", async || {
            ensure!(target.get("a.test", "/").await?.outcome() == "db");
            Ok(())
        })
        .await?;
        ensure!(
            !replica.log().contains("a command failed"),
            "{}",
            replica.log()
        );
        Ok(())
    });
}
