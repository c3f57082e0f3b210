//! The checks of a backend's certificate that HAProxy cannot make by itself.

use anyhow::ensure;
use holdfast_testkit::certificate::server_config;
use holdfast_testkit::gateway::{object, to};
use holdfast_testkit::{Certificate, Echo, Manifests, Request, eventually, objects};
use serde_json::{Value, json};

use super::{edge, open, rule};
use crate::annotations::mock::{self, vacant};
use crate::annotations::stage::{data, play, play_with};
use crate::openssl;

#[test]
fn alternative_names_intermediates_and_the_system_s_authorities_are_checked() {
    let own = Certificate::new(&["db.test", "spiffe://shop.test/db"]).unwrap();
    let (stranger, folder) = (
        Certificate::new(&["db.test"]).unwrap(),
        Manifests::new().unwrap(),
    );
    folder.write_text("roots.pem", &own.root_pem).unwrap();
    let roots = folder.path().join("roots.pem");
    play_with(
        |it| it.env("SSL_CERT_FILE", &roots),
        async |stage| {
            let tls = server_config(&own.chain_pem, &own.key_pem)?;
            let db = Echo::bind("db", vacant(), Some(tls)).await?;
            let intermediate =
                &own.chain_pem[own.chain_pem.rfind("-----BEGIN").unwrap_or_default()..];
            let by = |authority: &str, hostname: &str, names: Value| json!({"hostname": hostname, "subjectAltNames": names, "caCertificateRefs": [{"kind": "ConfigMap", "name": authority}]});
            let uri =
                |path: &str| json!([{"type": "URI", "uri": format!("spiffe://shop.test/{path}")}]);
            let dns = |name: &str| json!([{"type": "Hostname", "hostname": name}]);
            let cases = [
                (by("root", "sni.test", uri("db")), "db"),
                (by("root", "db.test", uri("web")), "503"),
                (by("root", "sni.test", dns("db.test")), "db"),
                (by("root", "db.test", dns("web.test")), "503"),
                (by("stranger", "db.test", uri("db")), "503"),
                (by("intermediate", "db.test", json!([])), "db"),
                (by("intermediate", "web.test", json!([])), "503"),
                (
                    json!({"hostname": "db.test", "wellKnownCACertificates": "System"}),
                    "db",
                ),
                (
                    json!({"hostname": "web.test", "wellKnownCACertificates": "System"}),
                    "503",
                ),
            ];
            let authorities = [
                ("root", &*own.root_pem),
                ("intermediate", intermediate),
                ("stranger", &stranger.root_pem),
            ];
            let mut all = authorities
                .map(|(name, pem)| data("ConfigMap", name, &[("ca.crt", pem)]))
                .to_vec();
            all.push(edge());
            let target = open(stage, all.clone()).await?;
            for (index, (validation, _)) in cases.iter().enumerate() {
                let name = &format!("s{index}");
                let targets = json!([{"group": "", "kind": "Service", "name": name}]);
                all.extend(objects::backend(name, &[db.address()]));
                all.push(object(
                    "BackendTLSPolicy",
                    name,
                    json!({"targetRefs": targets, "validation": validation}),
                ));
                all.push(rule(name, json!({"backendRefs": to(name)})));
            }
            stage.apply(all).await?;
            for (index, (_, outcome)) in cases.iter().enumerate() {
                let request = Request::post(&format!("s{index}.test"), "/", vec![1; 200_000]);
                let request = if *outcome == "db" {
                    request
                } else {
                    Request::get(&format!("s{index}.test"), "/")
                };
                stage.send_via(&target, request).await?.is(outcome);
            }
            Ok(())
        },
    );
}

#[test]
fn alternative_names_are_checked_on_the_largest_curve() {
    play(async |stage| {
        let extensions = "-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:db.test";
        let own = openssl::issued("db.test", ["P-521"; 2], extensions)?;
        let (address, _server) = mock::haproxy(&own, "")?;
        let policy = json!({
            "targetRefs": [{"group": "", "kind": "Service", "name": "db"}],
            "validation": {
                "hostname": "sni.test",
                "subjectAltNames": [{"type": "Hostname", "hostname": "db.test"}],
                "caCertificateRefs": [{"kind": "ConfigMap", "name": "root"}],
            },
        });
        let mut all = vec![
            edge(),
            data("ConfigMap", "root", &[("ca.crt", &own.root_pem)]),
            object("BackendTLSPolicy", "db", policy),
            rule("db", json!({"backendRefs": to("db")})),
        ];
        all.extend(objects::backend("db", &[address]));
        let target = open(stage, all).await?;
        eventually("the backend answers", async || {
            let answer = target.get("db.test", "/").await?;
            ensure!(answer.status == 200, "{answer:?}");
            Ok(())
        })
        .await
    });
}
