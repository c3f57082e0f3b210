//! HAProxy's processes, and the duties of a container's first process.

use std::process::Command;

use anyhow::{Context, ensure};
use holdfast_testkit::objects::{self, Ingress};
use holdfast_testkit::{Certificate, Signal, eventually, isolated, process, tools};

use crate::support::{await_certificate, await_routes, check_certificate, folder, serve, site};

#[test]
fn a_killed_haproxy_comes_back_with_the_current_state() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (manifests, replica) = serve(objects).await?;
        for victim in ["worker", "master"] {
            let (_site, mut objects) = site(victim).await?;
            let certificate = Certificate::new(&["secure.test"])?;
            objects.push(objects::tls_secret("secure", &certificate));
            objects.push(
                Ingress::new("secure")
                    .prefix("secure.test", "/", "web")
                    .tls(&["secure.test"], "secure")
                    .build(),
            );
            manifests.write("latest.yaml", objects)?;
            let host = format!("{victim}.test");
            replica.await_route(&host, "/", victim).await?;
            await_certificate(&replica, "secure.test", &certificate).await?;

            let old = replica.status().await?.haproxy()?;
            process::send_signal(
                if victim == "worker" {
                    old.worker_pid
                } else {
                    old.master_pid
                },
                Signal::SIGKILL,
            )?;
            eventually("a new HAProxy has replaced the old", async || {
                let new = replica.status().await?.haproxy()?;
                ensure!(
                    new.master_pid != old.master_pid && process::is_running(new.worker_pid),
                    "{new:?}"
                );
                // An orphaned worker would share the port, and serve stale routes for ever.
                ensure!(
                    !process::is_running(old.worker_pid),
                    "the old worker runs on"
                );
                replica.check_ready().await
            })
            .await?;
            replica.check_route(&host, "/", victim).await?;
            check_certificate(&replica, "secure.test", &certificate).await?;
        }
        manifests.remove("latest.yaml")?;
        await_routes(
            [&replica],
            &[("master.test", "/", "404"), ("web.test", "/", "web")],
        )
        .await
    });
}

#[test]
fn haproxy_does_not_outlive_a_killed_replica() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (_manifests, mut replica) = serve(objects).await?;
        replica.signal(Signal::SIGKILL)?;
        replica.wait().await?;
        // Whether it ends by itself or is ended by its successor, it must not stay to share the port.
        let stale = process::descendants(1)
            .into_iter()
            .filter(|&id| id != std::process::id())
            .collect::<Vec<_>>();
        replica.restart().await?;
        eventually("the old HAProxy has ended", async || {
            ensure!(
                !stale.iter().any(|&id| process::is_running(id)),
                "it runs on"
            );
            Ok(())
        })
        .await?;
        replica.check_route("web.test", "/", "web").await
    });
}

#[test]
fn as_process_one_it_reaps_orphans_and_obeys_sigterm() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (_manifests, launch) = folder(objects)?;
        let container = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"];
        let mut replica = launch
            .under(&container)
            .flag("shutdown-delay", "0s")
            .start()
            .await?;
        let first = *process::children(replica.id())
            .first()
            .context("unshare has no child")?;
        let haproxy = replica.status().await?.haproxy()?;
        let own = process::children(first);

        // As `kubectl exec` does when its command leaves something in the background.
        let script = "for i in 1 2 3 4 5; do sleep 600 >/dev/null 2>&1 & done";
        tools::output(
            Command::new("nsenter")
                .arg(format!("--target={first}"))
                .args(["--pid", "sh", "-c", script]),
        )?;
        let mut orphans = process::children(first);
        orphans.retain(|id| !own.contains(id));
        assert_eq!(orphans.len(), 5);
        for orphan in orphans {
            process::send_signal(orphan, Signal::SIGKILL)?;
        }
        eventually("the orphans are reaped", async || {
            ensure!(process::children(first) == own, "zombies remain");
            Ok(())
        })
        .await?;
        assert_eq!(replica.status().await?.haproxy()?, haproxy);

        // Reaping must not swallow the news of HAProxy's own end.
        for master in own {
            process::send_signal(master, Signal::SIGKILL)?;
        }
        eventually("HAProxy is back, and nothing else is left", async || {
            ensure!(
                replica.status().await?.haproxy()?.master_pid != haproxy.master_pid,
                "it is the old one"
            );
            let left = process::descendants(first);
            ensure!(
                left.len() == 2 && left.iter().all(|&id| process::is_running(id)),
                "{left:?} are left"
            );
            replica.check_route("web.test", "/", "web").await
        })
        .await?;

        process::send_signal(first, Signal::SIGTERM)?;
        assert_eq!(replica.wait().await?.code(), Some(0));
        Ok(())
    });
}

#[test]
fn json_logs_are_json_on_every_line() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (_manifests, launch) = folder(objects)?;
        let mut replica = launch
            .env("HOLDFAST_LOG_FORMAT", "json")
            .flag("shutdown-delay", "0s")
            .start()
            .await?;
        replica.check_route("web.test", "/", "web").await?;
        replica.terminate().await?;
        let log = replica.log();
        assert!(log.to_lowercase().contains("haproxy"), "{log}");
        for line in log.lines() {
            let record: serde_json::Value =
                serde_json::from_str(line).with_context(|| line.to_owned())?;
            assert!(record["level"].is_string(), "{line}");
        }
        Ok(())
    });
}
