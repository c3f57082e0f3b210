//! Which certificate a client is shown.

use holdfast_testkit::objects::{self, Ingress};
use holdfast_testkit::{Certificate, isolated};
use serde_json::json;

use crate::openssl;
use crate::support::{
    await_certificate, backends, check_certificate, check_default_certificate, folder, serve,
};

#[test]
fn the_server_name_chooses_the_certificate() {
    isolated(async {
        let (_echoes, mut objects) = backends(&["web"]).await?;
        let exact = Certificate::new(&["www.a.test"])?;
        let wildcard = Certificate::new(&["*.a.test"])?;
        // It also names a host that its Ingress does not list, and must not take that one over.
        let greedy = Certificate::new(&["b.test", "unlisted.test"])?;
        let mut opaque = objects::tls_secret("greedy", &greedy);
        opaque["type"] = json!("Opaque");
        let ingress = Ingress::new("a")
            .prefix("", "/", "web")
            .tls(&["*.a.test"], "wildcard")
            .tls(&["www.a.test"], "exact")
            .tls(&["b.test"], "greedy")
            .tls(&["missing.test"], "missing");
        objects.extend([
            ingress.build(),
            objects::tls_secret("exact", &exact),
            objects::tls_secret("wildcard", &wildcard),
            opaque,
        ]);
        let (manifests, launch) = folder(objects)?;

        let replica = launch.clone().start().await?;
        for (host, certificate) in [
            ("www.a.test", &exact),
            ("shop.a.test", &wildcard),
            ("b.test", &greedy),
        ] {
            check_certificate(&replica, host, certificate).await?;
            assert_ne!(
                replica.https("unknown.test").served_chain().await?,
                certificate.chain
            );
        }
        // The last is an address, for which a client sends no name.
        let strangers = [
            "a.test",
            "two.labels.a.test",
            "unlisted.test",
            "missing.test",
            "127.0.0.1",
        ];
        for host in strangers {
            check_default_certificate(&replica, host).await?;
            assert_eq!(replica.https(host).get(host, "/").await?.outcome(), "web");
        }

        let replica = launch
            .flag("default-certificate", "edge/fallback")
            .start()
            .await?;
        for _ in ["created", "renewed"] {
            let fallback = Certificate::new(&["fallback.test"])?;
            manifests.write(
                "fallback.yaml",
                [objects::in_namespace(
                    "edge",
                    objects::tls_secret("fallback", &fallback),
                )],
            )?;
            for host in strangers {
                await_certificate(&replica, host, &fallback).await?;
            }
            check_certificate(&replica, "www.a.test", &exact).await?;
        }
        assert_eq!(replica.status().await?.haproxy()?.reloads, 0);
        Ok(())
    });
}

#[test]
fn pem_is_served_whole_however_it_was_saved() {
    type Spelling = fn(&str) -> String;
    let spellings: [(&str, Spelling); 6] = [
        ("no-final-newline.test", |pem| pem.trim_end().to_owned()),
        ("crlf.test", |pem| pem.replace('\n', "\r\n")),
        ("blank-lines.test", |pem| {
            format!(
                "\n\n{}\n\n",
                pem.replace("-----\n-----", "-----\n\n\n-----")
            )
        }),
        ("trailing-spaces.test", |pem| pem.replace('\n', "  \n")),
        ("bag-attributes.test", |pem| {
            pem.replace(
                "-----BEGIN",
                "Bag Attributes\n    localKeyID: 01 00\n-----BEGIN",
            )
        }),
        ("byte-order-mark.test", |pem| format!("\u{feff}{pem}")),
    ];
    isolated(async {
        let mut certificates = vec![
            ("rsa.test", openssl::rsa(2048, "rsa.test")?),
            ("sec1.test", openssl::elliptic("sec1.test")?),
        ];
        for (host, spell) in spellings {
            let mut certificate = Certificate::new(&[host])?;
            certificate.chain_pem = spell(&certificate.chain_pem);
            certificate.key_pem = spell(&certificate.key_pem);
            certificates.push((host, certificate));
        }
        let (_echoes, services) = backends(&["web"]).await?;
        let (manifests, mut replica) = serve(services).await?;
        let objects = certificates.iter().flat_map(|(host, certificate)| {
            [
                Ingress::new(host)
                    .prefix(host, "/", "web")
                    .tls(&[host], host)
                    .build(),
                objects::tls_secret(host, certificate),
            ]
        });
        manifests.write("tls.yaml", objects)?;

        for (host, certificate) in &certificates {
            await_certificate(&replica, host, certificate).await?;
        }
        assert_eq!(replica.status().await?.haproxy()?.reloads, 0);
        replica.restart().await?;
        for (host, certificate) in &certificates {
            await_certificate(&replica, host, certificate).await?;
        }
        Ok(())
    });
}
