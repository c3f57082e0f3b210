//! Mistakes in setting up get one line that says what to do.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, ensure};
use holdfast_testkit::{Cluster, Launch, isolated, throughout};

use crate::support::{BINARY, QUIET, folder};

/// Fails unless the replica ends with an error, whose last line holds all of `words`.
///
/// Only ordinary log records may come before it, so an error that spills over lines is caught.
async fn check_refusal(launch: Launch, words: &[&str]) -> Result<()> {
    let mut replica = launch.spawn()?;
    let status = replica.wait().await?;
    let log = replica.log();
    ensure!(
        matches!(status.code(), Some(1 | 2)),
        "it ended with {status}: {log}"
    );
    let lines: Vec<_> = log.lines().filter(|line| !line.contains("INFO")).collect();
    ensure!(
        lines.len() == 1,
        "expected one line about {words:?}, but got:\n{log}"
    );
    ensure!(
        words.iter().all(|word| lines[0].contains(word)),
        "{words:?} are not all in: {log}"
    );
    Ok(())
}

#[test]
fn a_missing_or_old_haproxy_is_named() {
    isolated(async {
        let (manifests, launch) = folder([])?;
        let missing = launch.clone().flag("haproxy", "/nowhere/haproxy");
        check_refusal(missing, &["/nowhere/haproxy", "--haproxy"]).await?;

        let old = manifests.path().join("haproxy");
        std::fs::write(
            &old,
            "#!/bin/sh\necho 'HAProxy version 2.6.12-1+deb12u2 2025/04/29'\n",
        )?;
        std::fs::set_permissions(&old, std::fs::Permissions::from_mode(0o755))?;
        check_refusal(launch.flag("haproxy", old), &["2.6", "3.0"]).await
    });
}

#[test]
fn a_port_in_use_is_named_with_its_flag() {
    isolated(async {
        let (_manifests, launch) = folder([])?;
        let taken = TcpListener::bind("127.0.0.1:0")?;
        let address = taken.local_addr()?.to_string();
        for flag in ["http-bind", "https-bind", "admin-bind"] {
            check_refusal(
                launch.clone().flag(flag, &address),
                &[&address, &format!("--{flag}")],
            )
            .await?;
        }

        // HAProxy shares ports with other HAProxies by default, which would split the traffic.
        let first = launch.clone().start().await?;
        let address = first.addresses().http.to_string();
        check_refusal(
            launch.flag("http-bind", &address),
            &[&address, "--http-bind"],
        )
        .await
    });
}

#[test]
fn a_bad_flag_or_setting_is_named() {
    isolated(async {
        let (manifests, launch) = folder([])?;
        for (flag, value, words) in [
            ("no-such-flag", "1", &["--no-such-flag"][..]),
            ("drain-timeout", "soon", &["--drain-timeout", "soon"]),
            ("mode", "both", &["--mode", "both"]),
            (
                "trusted-proxies",
                "10.0.0.0/33",
                &["--trusted-proxies", "10.0.0.0/33"],
            ),
            ("manifests", "/nowhere/manifests", &["/nowhere/manifests"]),
            (
                "config",
                "/nowhere/holdfast.yaml",
                &["/nowhere/holdfast.yaml"],
            ),
        ] {
            check_refusal(launch.clone().flag(flag, value), words).await?;
        }
        let launch = launch.flag("config", manifests.path().join("settings.conf"));
        for (text, words) in [
            ("drain-timeuot: 5s", "drain-timeuot: no such setting"),
            (
                "drainTimeout: soon",
                "drainTimeout: invalid value 'soon': use",
            ),
            ("threads: [1, 2]", "threads: use one value"),
            ("renew-deadline: 1m", "renew-deadline"),
        ] {
            manifests.write_text("settings.conf", text)?;
            check_refusal(launch.clone(), &["settings.conf", words]).await?;
        }

        let no_cluster = Launch::cluster(BINARY, "a", "/nowhere/kubeconfig".as_ref());
        check_refusal(no_cluster, &["/nowhere/kubeconfig"]).await
    });
}

/// Rights may be granted later, as when a chart's objects arrive in any order, so it does not exit.
#[test]
fn missing_rights_are_named_once_and_awaited() {
    isolated(async {
        let cluster = Cluster::start().await?;
        let kubeconfig =
            cluster.kubeconfig(&cluster.service_account("holdfast", "holdfast").await?)?;
        let launch = Launch::cluster(BINARY, "a", &kubeconfig);
        check_refusal(launch.clone().flag("renew-deadline", "10s"), &["renew"]).await?;

        let mut replica = launch.spawn()?;
        for resource in ["ingresses", "endpointslices", "leases", "secrets"] {
            replica
                .await_log(&["ERROR", "grant", "RBAC", resource])
                .await?;
        }
        throughout(
            QUIET,
            "it is unready, and does not repeat itself",
            async || {
                ensure!(replica.check_ready().await.is_err(), "it is ready");
                let log = replica.log();
                ensure!(
                    log.lines()
                        .filter(|line| line.contains("ingresses"))
                        .count()
                        == 1,
                    "{log}"
                );
                Ok(())
            },
        )
        .await?;

        cluster.install_holdfast().await?;
        replica.await_ready().await
    });
}
