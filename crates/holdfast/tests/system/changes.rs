//! Every kind of change, under load, on the holder and on a follower.

use std::path::Path;

use anyhow::Result;
use holdfast_testkit::objects::{self, Ingress};
use holdfast_testkit::{
    Certificate, Echo, Haproxy, Load, LoadPlan, Replica, eventually, isolated, tools,
};

use crate::support::{
    Installation, await_certificate, await_one_digest, await_routes, await_spread, backends,
    check_default_certificate, haproxies,
};

#[test]
fn changes_under_load_need_no_reload_on_haproxy_3_4() {
    isolated(async {
        for (before, after) in change_everything(&tools::haproxy()).await? {
            assert_eq!(after, before);
            assert_eq!(after.reloads, 0);
        }
        Ok(())
    });
}

#[test]
fn changes_under_load_reload_without_loss_on_haproxy_3_0() {
    isolated(async {
        for (before, after) in change_everything(&tools::haproxy_3_0()).await? {
            assert_eq!(after.master_pid, before.master_pid);
            assert!(after.reloads > 0);
        }
        Ok(())
    });
}

/// Returns each replica's HAProxy before and after.
async fn change_everything(haproxy: &Path) -> Result<Vec<(Haproxy, Haproxy)>> {
    let installation = Installation::start().await?;
    let cluster = &installation.cluster;
    let mut serving = installation.add_site("stays").await?;
    let secure = Ingress::new("secure")
        .prefix("secure.test", "/", "stays")
        .tls(&["secure.test"], "secure");
    cluster
        .apply([
            objects::tls_secret("secure", &Certificate::new(&["secure.test"])?),
            secure.build(),
        ])
        .await?;
    let replicas = installation
        .replicas(&["a", "b"], |launch| launch.flag("haproxy", haproxy))
        .await?;
    let before = haproxies(&replicas).await?;

    let secure_targets = replicas.iter().map(|replica| replica.https("secure.test"));
    let loads = [
        Load::start(replicas.iter().map(Replica::http), "stays.test", "/"),
        LoadPlan {
            connections: 1,
            ..LoadPlan::new(secure_targets, "secure.test", "/")
        }
        .without_keep_alive()
        .start(),
    ];
    let mut websocket = replicas[1].http().websocket("stays.test", "/").await?;
    let mut retired = Vec::new();

    for round in 0..3 {
        come_and_go(&installation, &replicas).await?;

        let next = Echo::start(&format!("stays-{round}")).await?;
        for endpoints in [&[&serving, &next][..], &[&next]] {
            let addresses: Vec<_> = endpoints.iter().map(|echo| echo.address()).collect();
            let names: Vec<_> = endpoints.iter().map(|echo| echo.name()).collect();
            cluster
                .apply([objects::endpoint_slice("stays", &addresses)])
                .await?;
            for replica in &replicas {
                await_spread(replica, "stays.test", &names).await?;
            }
        }
        retired.push(std::mem::replace(&mut serving, next));

        let renewed = Certificate::new(&["secure.test"])?;
        cluster
            .apply([objects::tls_secret("secure", &renewed)])
            .await?;
        for replica in &replicas {
            await_certificate(replica, "secure.test", &renewed).await?;
        }
        for load in &loads {
            load.advance(10).await?;
        }
    }

    for load in loads {
        load.finish().await?;
    }
    websocket.round_trip().await?;
    await_one_digest(&replicas).await?;
    Ok(before
        .into_iter()
        .zip(haproxies(&replicas).await?)
        .collect())
}

/// Adds, changes and deletes a host, a path on the host under load, Services and a certificate.
///
/// Each round uses the same names, so it also re-creates what HAProxy may still be removing.
async fn come_and_go(installation: &Installation, replicas: &[Replica]) -> Result<()> {
    let cluster = &installation.cluster;
    let (_echoes, services) = backends(&["one", "two"]).await?;
    let certificate = Certificate::new(&["tls.test"])?;
    let secret = objects::tls_secret("passing", &certificate);
    let ingress = |path, service| {
        Ingress::new("passing")
            .prefix("new.test", path, service)
            .exact("stays.test", "/side", service)
            .prefix("tls.test", "/", service)
            .tls(&["tls.test"], "passing")
            .build()
    };

    cluster.apply([ingress("/a", "one")]).await?;
    await_routes(replicas, &[("new.test", "/a", "503")]).await?;
    cluster.apply(services.clone()).await?;
    cluster.apply([secret.clone()]).await?;
    await_routes(
        replicas,
        &[("new.test", "/a", "one"), ("stays.test", "/side", "one")],
    )
    .await?;
    for replica in replicas {
        await_certificate(replica, "tls.test", &certificate).await?;
    }

    // A route that moves from one Service to another is never without either.
    let moving = Load::start(replicas.iter().map(Replica::http), "stays.test", "/side");
    moving.advance(4).await?;
    cluster.apply([ingress("/b", "two")]).await?;
    await_routes(
        replicas,
        &[
            ("new.test", "/a", "404"),
            ("new.test", "/b", "two"),
            ("stays.test", "/side", "two"),
        ],
    )
    .await?;
    moving.finish().await?;

    cluster.delete(services).await?;
    cluster.delete([secret]).await?;
    await_routes(replicas, &[("new.test", "/b", "503")]).await?;
    cluster.delete([ingress("/b", "two")]).await?;
    await_routes(replicas, &[("new.test", "/b", "404")]).await?;
    for replica in replicas {
        eventually("the certificate is gone", async || {
            check_default_certificate(replica, "tls.test").await
        })
        .await?;
    }
    Ok(())
}
