//! A broken object hurts only itself, and its owner is told.

use holdfast_testkit::objects::{self, Ingress};
use holdfast_testkit::{Certificate, Load, Request, Target, isolated, throughout};

use crate::openssl;
use crate::support::{
    Installation, QUIET, await_certificate, await_holder, await_one_digest, backends,
    check_certificate, check_default_certificate, check_routes, serve, site,
};

fn secured(name: &str) -> serde_json::Value {
    let host = format!("{name}.test");
    Ingress::new(name)
        .prefix(&host, "/", "web")
        .tls(&[&host], name)
        .build()
}

#[test]
fn a_bad_secret_hurts_only_its_host() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        let _web = installation.add_site("web").await?;
        let good = Certificate::new(&["good.test"])?;
        cluster
            .apply([secured("good"), objects::tls_secret("good", &good)])
            .await?;
        let first = installation.launch("first")?.start().await?;
        let load = Load::start([first.https("good.test")], "good.test", "/");

        let noise: Vec<u8> = (0..2000u32)
            .map(|index| index.wrapping_mul(2_654_435_761).to_be_bytes()[0])
            .collect();
        let other = Certificate::new(&["mismatched.test"])?;
        let secrets = [
            objects::raw_tls_secret("empty", "", ""),
            objects::raw_tls_secret("random", &noise, &noise),
            objects::raw_tls_secret("mismatched", &other.chain_pem, &good.key_pem),
            objects::raw_tls_secret("truncated", &other.chain_pem[..200], &other.key_pem),
            objects::raw_tls_secret("swapped", &other.key_pem, &other.chain_pem),
            objects::tls_secret("short-key", &openssl::rsa(1024, "short-key.test")?),
            objects::tls_secret("sha1", &openssl::sha1_intermediate("sha1.test")?),
        ];
        let names = [
            "empty",
            "random",
            "mismatched",
            "truncated",
            "swapped",
            "short-key",
            "sha1",
            "absent",
        ];
        cluster.apply(secrets).await?;
        cluster.apply(names.map(secured)).await?;
        for name in names {
            cluster.await_warning(name, name).await?;
        }
        let _late = installation.add_site("late").await?;
        first.await_route("late.test", "/", "late").await?;

        let replicas = [first, installation.launch("second")?.start().await?];
        for replica in &replicas {
            check_certificate(replica, "good.test", &good).await?;
            for host in names.map(|name| format!("{name}.test")) {
                check_default_certificate(replica, &host).await?;
                assert_eq!(replica.https(&host).get(&host, "/").await?.outcome(), "web");
            }
            assert_eq!(replica.status().await?.haproxy()?.reloads, 0);
        }
        await_one_digest(&replicas).await?;
        assert_eq!(cluster.warnings("default", "good").await?, [""; 0]);
        load.finish().await.map(drop)
    });
}

#[test]
fn a_host_keeps_its_last_good_certificate() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        let _web = installation.add_site("web").await?;
        let good = Certificate::new(&["shop.test"])?;
        cluster
            .apply([secured("shop"), objects::tls_secret("shop", &good)])
            .await?;
        let mut replicas = installation
            .replicas(&["a", "b"], |launch| launch.flag("shutdown-delay", "0s"))
            .await?;

        cluster
            .apply([objects::raw_tls_secret(
                "shop",
                &good.chain_pem,
                "not a key",
            )])
            .await?;
        cluster.await_warning("shop", "shop").await?;
        throughout(
            QUIET / 2,
            "the last good certificate is served",
            async || {
                for replica in &replicas {
                    check_certificate(replica, "shop.test", &good).await?;
                }
                Ok(())
            },
        )
        .await?;

        // In an upgrade, the Lease passes to a replica that never saw the good Secret.
        let successor = installation.launch("c")?.start().await?;
        let holder = await_holder(&replicas).await?;
        for index in [1 - holder, holder] {
            replicas[index].terminate().await?;
        }
        let _late = installation.add_site("late").await?;
        successor.await_route("late.test", "/", "late").await?;
        check_certificate(&successor, "shop.test", &good).await?;

        let repaired = Certificate::new(&["shop.test"])?;
        cluster
            .apply([objects::tls_secret("shop", &repaired)])
            .await?;
        await_certificate(&successor, "shop.test", &repaired).await
    });
}

#[test]
fn odd_characters_in_a_path_are_refused_or_taken_literally() {
    // Each path, and a request that would meet it only if its text were interpreted.
    let paths = [
        ("/line\nweb.test/ odd", "/line"),
        ("/return\rx", "/return"),
        ("/space x", "/space"),
        ("/tab\tx", "/tab"),
        ("/double\"x\"", "/doublex"),
        ("/single'x'", "/singlex"),
        ("/hash#x", "/hash"),
        ("/back\\x41", "/backA"),
        ("/end\\", "/end"),
        ("/semicolon;show", "/semicolon"),
        ("/variable${X}", "/variable"),
        ("/format%[src]", "/format127.0.0.1"),
        ("/payload<<", "/payload"),
        ("/nul\0x", "/nul"),
        ("/any.*", "/anything"),
    ];
    isolated(async {
        let (_web, mut objects) = site("web").await?;
        let (_odd, services) = backends(&["odd"]).await?;
        objects.extend(services);
        let (manifests, mut replica) = serve(objects).await?;
        let load = Load::start([replica.http()], "web.test", "/");

        let mut ingresses = vec![objects::ingress("marker", "marker.test", "web")];
        for path_type in ["Exact", "Prefix", "ImplementationSpecific"] {
            for (index, (path, _)) in paths.iter().enumerate() {
                let name = format!("{}-{index}", path_type.to_lowercase());
                ingresses.push(
                    Ingress::new(&name)
                        .rule("web.test", path_type, path, "odd")
                        .build(),
                );
            }
        }
        let huge = format!("/{}", "x".repeat(100_000));
        ingresses.push(
            Ingress::new("huge")
                .prefix("web.test", &huge, "odd")
                .build(),
        );
        ingresses.push(
            Ingress::new("host")
                .prefix("x.test\nweb.test", "/host", "odd")
                .build(),
        );
        manifests.write("odd.yaml", ingresses)?;
        replica.await_route("marker.test", "/", "web").await?;
        assert_eq!(replica.status().await?.haproxy()?.reloads, 0);
        assert_eq!(
            load.finish().await?.answers.into_keys().collect::<Vec<_>>(),
            ["web"]
        );

        let mut routes = paths
            .map(|(_, interpreted)| ("web.test", interpreted, "web"))
            .to_vec();
        routes.extend([("web.test", "/host", "web"), ("marker.test", "/", "web")]);
        check_routes(&replica, &routes).await?;
        // The same text must be as harmless in HAProxy's files as it was on its socket.
        replica.restart().await?;
        check_routes(&replica, &routes).await
    });
}

#[test]
fn a_caller_without_credentials_gets_nothing_from_the_peer_or_webhook_port() {
    isolated(async {
        let installation = Installation::start().await?;
        let _web = installation.add_site("web").await?;
        let certificate = Certificate::new(&["private.test"])?;
        installation
            .cluster
            .apply([
                secured("private"),
                objects::tls_secret("private", &certificate),
            ])
            .await?;
        let replica = installation.launch("a")?.start().await?;
        let addresses = replica.addresses();

        for path in ["/", "/snapshot", "/snapshots", "/stream", "/validate"] {
            for request in [
                Request::get("localhost", path),
                Request::post("localhost", path, "{}"),
            ] {
                // The handshake itself fails, so no path of the peer port can be reached at all.
                let peer = Target::tls(addresses.peer, "localhost");
                assert!(
                    peer.send(&request).await.is_err() && peer.send_http2(&request).await.is_err()
                );
                assert!(Target::plain(addresses.peer).send(&request).await.is_err());
                if let Ok(response) = Target::tls(addresses.webhook, "localhost")
                    .send(&request)
                    .await
                {
                    let text = response.text();
                    assert!(
                        !text.contains("private.test") && !text.contains("PRIVATE KEY"),
                        "{text}"
                    );
                }
            }
        }
        assert!(
            !replica
                .status()
                .await?
                .0
                .to_string()
                .contains("PRIVATE KEY")
        );
        assert!(!replica.log().contains("PRIVATE KEY"));

        // The port is none the worse for it, and does serve a replica.
        let follower = installation.launch("b")?.start().await?;
        check_certificate(&follower, "private.test", &certificate).await
    });
}
