//! Other tests are only as good as the kit, so it shows here that it notices what it should.

use std::net::ToSocketAddrs;

use anyhow::Result;
use holdfast_testkit::{
    Certificate, Cluster, Echo, Load, Relay, Request, Target, certificate, isolated, namespace,
    objects,
};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;

#[tokio::test]
async fn echo_and_client_agree_on_every_protocol() -> Result<()> {
    let certificate = Certificate::new(&["a.test"])?;
    let tls = certificate::server_config(&certificate.chain_pem, &certificate.key_pem)?;
    let plain = Echo::start("plain").await?;
    let secure = Echo::bind("secure", "127.0.0.1:0".parse()?, Some(tls)).await?;
    let secure_target = Target::tls(secure.address(), "a.test");
    assert_eq!(secure_target.served_chain().await?, certificate.chain);

    for target in [Target::plain(plain.address()), secure_target] {
        let request = Request::post("A.test:1", "//a/../%62?c", "body");
        for response in [
            target.send(&request).await?,
            target.send_http2(&request).await?,
        ] {
            let echoed = response.echoed()?;
            assert_eq!(
                (echoed.path.as_str(), echoed.body_length),
                ("//a/../%62", 4)
            );
            assert_eq!(echoed.header("host"), Some("A.test:1"));
        }
        target.websocket("a.test", "/").await?.round_trip().await?;
        assert_eq!(
            target.get("a.test", "/?download=40000").await?.body.len(),
            40_000
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_cut_fails_the_load_and_truncates_a_download() -> Result<()> {
    let echo = Echo::start("web").await?;
    let relay = Relay::start(echo.address()).await?;
    let target = Target::plain(relay.address());
    let mut connection = target.connect().await?;
    let head = connection
        .begin(&Request::get("a.test", "/?download=40000&hold"))
        .await?;
    let load = Load::start([target.clone()], "a.test", "/");
    load.advance(10).await?;
    assert_eq!(load.report().failed(), 0);

    relay.cut();
    relay.restore();
    assert!(connection.finish(head).await.is_err());
    assert!(load.finish().await.is_err());
    assert_eq!(target.get("a.test", "/").await?.outcome(), "web");
    Ok(())
}

#[test]
fn a_namespace_has_its_own_addresses_and_names() {
    isolated(async {
        assert!("web.test:80".to_socket_addrs().is_err());
        for address in [namespace::next_ipv4(), namespace::next_ipv6()] {
            let echo = Echo::bind("web", (address, 80).into(), None).await?;
            namespace::set_hosts(&[("web.test", address)])?;
            assert_eq!(
                "web.test:80".to_socket_addrs()?.next(),
                Some(echo.address())
            );
            assert_eq!(
                Target::plain(echo.address())
                    .get("web.test", "/")
                    .await?
                    .outcome(),
                "web"
            );
        }
        Ok(())
    });
}

#[test]
fn a_failure_in_a_namespace_fails_the_test() {
    let outcome = std::panic::catch_unwind(|| isolated(async { anyhow::bail!("inside") }));
    assert!(outcome.is_err());
}

#[test]
fn a_cluster_enforces_rbac_records_writes_and_survives_a_restart() {
    isolated(async {
        let mut cluster = Cluster::start().await?;
        let credentials = cluster.install_holdfast().await?;
        let echo = Echo::start("web").await?;
        let ingress = objects::ingress("site", "a.test", "web");
        cluster
            .apply(objects::backend("web", &[echo.address()]))
            .await?;
        cluster
            .apply([objects::ingress_class("holdfast", true), ingress.clone()])
            .await?;
        assert!(cluster.warnings("default", "site").await?.is_empty());

        let client = cluster.client_via(cluster.address(), &credentials).await?;
        let mut lease = Lease::default();
        lease.metadata.name = Some("test".to_owned());
        for (namespace, allowed) in [("holdfast", true), ("default", false)] {
            let leases = Api::<Lease>::namespaced(client.clone(), namespace);
            assert_eq!(
                leases.create(&Default::default(), &lease).await.is_ok(),
                allowed
            );
        }

        cluster.get(&ingress).await?;
        cluster.restart_api_server().await?;
        assert_eq!(cluster.get(&ingress).await?["spec"], ingress["spec"]);
        let codes: Vec<_> = cluster.writes()?.iter().map(|write| write.code).collect();
        assert_eq!(codes, [201, 403]);
        Ok(())
    });
}
