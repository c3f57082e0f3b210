//! No spelling of a request, and no other Ingress, gets round a restriction or ties a replica up.

use anyhow::Result;
use holdfast_testkit::{
    Certificate, Echo, Launch, Manifests, Replica, Request, free_address, isolated, objects,
    objects::Ingress,
};
use serde_json::{Value, json};

use crate::support::BINARY;

fn annotated(name: &str, annotations: &[(&str, &str)]) -> Ingress {
    let annotate = |ingress: Ingress, (key, value): &(&str, &str)| {
        ingress.annotation(&format!("holdfast.dev/{key}"), value)
    };
    annotations.iter().fold(Ingress::new(name), annotate)
}

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

async fn serve(
    objects: Vec<Value>,
    configure: impl FnOnce(Launch) -> Launch,
) -> Result<(Replica, Echo, Manifests)> {
    let (web, manifests) = (Echo::start("web").await?, Manifests::new()?);
    manifests.write(
        "all.yaml",
        objects
            .into_iter()
            .chain(objects::backend("web", &[web.address()])),
    )?;
    let replica = configure(Launch::manifests(BINARY, manifests.path()))
        .start()
        .await?;
    Ok((replica, web, manifests))
}

#[test]
fn odd_spellings_meet_the_restriction() {
    isolated(async {
        let objects = vec![
            objects::ingress("public", "a.test", "web"),
            annotated("admin", &[("allowlist-source-range", "198.51.100.1")])
                .prefix("a.test", "/admin", "web")
                .build(),
            annotated(
                "password",
                &[("auth-type", "basic"), ("auth-secret", "users")],
            )
            .prefix("b.test", "/", "web")
            .build(),
            secret("users", json!({"auth": "u:{PLAIN}p"})),
        ];
        let (replica, _web, _manifests) = serve(objects, |launch| launch).await?;
        for (host, path, outcome) in [
            ("a.test", "/admin;x/y", "403"),
            ("a.test", "/;/admin", "403"),
            ("a.test", "/public/..;/admin", "400"),
            ("a.test", "/shop;jsessionid=1", "web"),
            ("b.test", "/.well-known/acme-challenge/a_b-C", "web"),
            ("b.test", "/.well-known%2Facme-challenge%2F/admin", "401"),
            ("b.test", "/.well-known/acme-challenge/a/admin", "401"),
            ("b.test", "/.well-known/acme-challenge/..", "401"),
        ] {
            replica.check_route(host, path, outcome).await?;
        }
        let post = Request::post("b.test", "/.well-known/acme-challenge/a", "x");
        assert_eq!(replica.http().send(&post).await?.outcome(), "401");
        Ok(())
    });
}

#[test]
fn costly_patterns_close_the_request_and_spare_the_replica() {
    isolated(async {
        let costly = (0..12).fold(
            annotated("costly", &[("use-regex", "true")]),
            |ingress, number| {
                ingress.implementation_specific(
                    "a.test",
                    &format!("/.*?.*?[a-z]*+[0-9]x{number}"),
                    "web",
                )
            },
        );
        let objects = vec![costly.build(), objects::ingress("public", "a.test", "web")];
        let (replica, _web, _manifests) = serve(objects, |launch| launch).await?;
        replica.check_route("a.test", "/short", "web").await?;
        replica
            .check_route("a.test", &format!("/{}", "a".repeat(4000)), "503")
            .await?;
        replica
            .check_route("a.test", &format!("/{}", "a".repeat(25_000)), "414")
            .await?;
        assert_eq!(replica.status().await?.number("/haproxy/restarts")?, 0);
        Ok(())
    });
}

#[test]
fn an_auth_url_that_leads_to_its_own_route_ends() {
    isolated(async {
        let address = free_address()?;
        let url = format!("http://{address}/auth");
        let objects = vec![
            annotated("loop", &[("auth-url", &url)])
                .prefix("", "/", "web")
                .build(),
        ];
        let bind = |launch: Launch| {
            launch
                .flag("http-bind", address.to_string())
                .flag("max-connections", "20")
        };
        let _all = serve(objects, bind).await?;
        assert_eq!(
            holdfast_testkit::Target::plain(address)
                .get("a.test", "/")
                .await?
                .outcome(),
            "500"
        );
        Ok(())
    });
}

#[test]
fn a_check_of_clients_cannot_be_swapped_for_another() {
    isolated(async {
        let authority = |name: &str| -> Result<Value> {
            let mut secret = objects::tls_secret(name, &Certificate::new(&[name])?);
            secret["data"]["ca.crt"] = secret["data"]["tls.crt"].clone();
            Ok(secret)
        };
        let lax = |secret| {
            [
                ("auth-tls-secret", secret),
                ("auth-tls-verify-client", "optional"),
            ]
        };
        let objects = vec![
            annotated("a-lax", &lax("one"))
                .annotation("holdfast.dev/server-alias", "own.test")
                .prefix("m.test", "/", "web")
                .build(),
            annotated("b-strict", &[("auth-tls-secret", "one")])
                .prefix("m.test", "/admin", "web")
                .build(),
            annotated("c-other", &lax("two"))
                .annotation("holdfast.dev/server-alias", "other.test")
                .prefix("m.test", "/other", "web")
                .build(),
            authority("one")?,
            authority("two")?,
        ];
        let (replica, _web, _manifests) = serve(objects, |launch| launch).await?;
        for (host, path, outcome) in [
            ("m.test", "/", "web"),
            ("m.test", "/admin", "503"),
            ("own.test", "/", "web"),
            ("other.test", "/", "503"),
        ] {
            assert_eq!(
                replica.https(host).get(host, path).await?.outcome(),
                outcome,
                "{host}{path}"
            );
        }
        Ok(())
    });
}
