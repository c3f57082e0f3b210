use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::try_join_all;
use holdfast_testkit::{
    Browser, Certificate, Echo, Manifests, eventually, isolated, objects, tools,
};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use super::{output, secure};
use crate::annotations::{authority::Authority, data};
use crate::support::{await_metric, backends, folder, with_settings};

/// `line` is the server name, the method, the URL and the body's length.
async fn send(address: SocketAddr, line: &str, headers: &[&str]) -> Result<Value> {
    let mut client = Command::new(tools::H3.path()?);
    client
        .arg(address.to_string())
        .args(line.split(' '))
        .args(headers);
    Ok(serde_json::from_str(&output(client).await?)?)
}

async fn get(address: SocketAddr, host: &str) -> Result<Value> {
    send(address, &format!("{host} GET https://{host}/ 0"), &[]).await
}

/// A GET whose datagrams are slow to arrive, so that most of its time is its handshake.
async fn get_from_afar(address: SocketAddr) -> Result<Value> {
    let relay = UdpSocket::bind("127.0.0.1:0").await?;
    let relaying = async {
        let (mut buffer, mut client) = ([0; 2048], address);
        loop {
            let (length, from) = relay.recv_from(&mut buffer).await?;
            if from == address {
                relay.send_to(&buffer[..length], client).await?;
            } else {
                client = from;
                tokio::time::sleep(Duration::from_millis(20)).await;
                relay.send_to(&buffer[..length], address).await?;
            }
        }
    };
    tokio::select! {
        reply = get(relay.local_addr()?, "a.test") => reply,
        failure = relaying => failure,
    }
}

async fn base(certificate: &Certificate) -> Result<(Vec<Echo>, Vec<Value>)> {
    let (echoes, mut all) = backends(&["web"]).await?;
    all.extend([
        objects::tls_secret("tls", certificate),
        secure("a", "tls", &[]),
    ]);
    Ok((echoes, all))
}

#[test]
fn headers_and_trailers_near_the_size_of_a_buffer_crash_nothing() {
    isolated(async {
        let (_web, mut all) = base(&Certificate::new(&["*.test"])?).await?;
        all.push(secure("limited", "tls", &["proxy-body-size: 1m"]));
        let (_manifests, launch) = folder(all)?;
        let replica = launch.switch("http3").start().await?;
        for size in [1000, 34_000, 36_600, 36_900, 42_000, 48_700, 49_100] {
            for (host, name) in ["a.test", "limited.test"]
                .into_iter()
                .flat_map(|it| [(it, "x"), (it, "trailer-x")])
            {
                let (line, large) = (
                    format!("{host} POST https://{host}/ 5"),
                    format!("{name}: {}", "x".repeat(size)),
                );
                let status = send(replica.addresses().https, &line, &[&large])
                    .await
                    .map(|it| it["status"].clone());
                ensure!(size > 1000 || status? == 200, "{name} for {host}");
            }
        }
        ensure!(get(replica.addresses().https, "a.test").await?["status"] == 200);
        ensure!(replica.status().await?.0["haproxy"]["restarts"] == 0);
        Ok(())
    });
}

#[test]
fn it_has_the_routes_guards_limits_and_metrics_of_the_other_versions() {
    isolated(async {
        let (_web, mut all) = base(&Certificate::new(&["*.test"])?).await?;
        all.extend([
            data(
                "Secret",
                "ca",
                &[("ca.crt", &Authority::new("ours")?.pem())],
            ),
            secure("listed", "tls", &["allowlist-source-range: 192.0.2.0/24"]),
            secure("small", "tls", &["proxy-body-size: 1k"]),
            secure(
                "moved",
                "tls",
                &["use-regex: true", "rewrite-target: /elsewhere"],
            ),
            secure("mutual", "tls", &["auth-tls-secret: default/ca"]),
            secure(
                "passed",
                "tls",
                &[
                    "ssl-passthrough: true",
                    "allowlist-source-range: 192.0.2.0/24",
                ],
            ),
        ]);
        let (_manifests, launch) = folder(all)?;
        let replica = launch.switch("http3").start().await?;
        let address = replica.addresses().https;

        let reply = send(
            address,
            "a.test POST https://a.test/up 900000",
            &["X-Forwarded-For: 192.0.2.1"],
        )
        .await?;
        let body = reply["body"].as_str().context("no body")?;
        ensure!(
            reply["status"] == 200
                && body.contains("900000")
                && body.contains("https")
                && !body.contains("192.0.2.1"),
            "{reply}"
        );
        ensure!(
            get(address, "moved.test").await?["body"]
                .as_str()
                .is_some_and(|it| it.contains("/elsewhere"))
        );
        for _ in 0..30 {
            assert_eq!(
                send(address, "a.test POST https://a.test/ 900000", &[]).await?["status"],
                200
            );
        }
        assert_eq!(get(address, "listed.test").await?["status"], 403);
        assert_eq!(get(address, "unknown.test").await?["status"], 404);
        assert_eq!(
            send(address, "small.test POST https://small.test/ 2000", &[]).await?["status"],
            413
        );
        for line in [
            "mutual.test GET https://mutual.test/ 0",
            "a.test GET https://mutual.test/ 0",
            "passed.test GET https://passed.test/ 0",
        ] {
            let reply = send(address, line, &[]).await;
            ensure!(
                !reply.as_ref().is_ok_and(|it| it["status"] == 200),
                "{line}: {reply:?}"
            );
        }
        await_metric(
            &replica,
            "holdfast_protocol_requests_total",
            &["http_version=\"3\""],
            5.0,
        )
        .await?;

        let response = replica.https("a.test").get("a.test", "/").await?;
        ensure!(
            response
                .header("alt-svc")
                .is_some_and(|it| it.starts_with("h3=\":443\"")),
            "{response:?}"
        );
        Ok(())
    });
}

#[test]
fn it_follows_a_certificate_and_outlasts_a_reload_and_a_restart() {
    isolated(async {
        let (_web, all) = base(&Certificate::new(&["a.test"])?).await?;
        let (manifests, launch) = folder(all)?;
        let (settings, launch) = with_settings(launch, "http3: true")?;
        let mut replica = launch.start().await?;
        let address = replica.addresses().https;

        let renewed = Certificate::new(&["a.test"])?;
        manifests.write("renewed.yaml", [objects::tls_secret("tls", &renewed)])?;
        eventually("the new certificate is served", async || {
            ensure!(
                get(address, "a.test").await?["certificate"] == STANDARD.encode(&renewed.chain[0])
            );
            Ok(())
        })
        .await?;
        assert_eq!(replica.status().await?.haproxy()?.reloads, 0);

        let slow = tokio::spawn(send(
            address,
            "a.test GET https://a.test/?download=327680&pause-ms=150 0",
            &[],
        ));
        settings.write_text("holdfast.yaml", "http3: true\nmax-connections: 3000")?;
        while replica.status().await?.haproxy()?.reloads == 0 || !slow.is_finished() {
            assert_eq!(get(address, "a.test").await?["status"], 200);
        }
        assert_eq!(slow.await??["body"].as_str().map(str::len), Some(327_680));

        replica.terminate().await?;
        replica.restart().await?;
        assert_eq!(get(address, "a.test").await?["status"], 200);
        Ok(())
    });
}

#[test]
fn a_reload_strands_no_handshake_and_a_refused_one_stops_none() {
    isolated(async {
        let (_web, all) = base(&Certificate::new(&["a.test"])?).await?;
        let (_manifests, launch) = folder(all)?;
        let (settings, launch) = with_settings(launch, "http3: true")?;
        let replica = launch.start().await?;
        for reloads in 0..3 {
            let text = format!("http3: true\nmax-connections: {}", 3000 + reloads);
            settings.write_text("holdfast.yaml", &text)?;
            try_join_all((0..6).map(async |_| {
                while replica.status().await?.haproxy()?.reloads == reloads {
                    let reply = get_from_afar(replica.addresses().https).await?;
                    assert_eq!(reply["status"], 200);
                }
                anyhow::Ok(())
            }))
            .await?;
        }

        settings.write_text("holdfast.yaml", "http3: true\nthreads: 100000")?;
        replica.await_log(&["refused", "nbthread"]).await?;
        let reply = get(replica.addresses().https, "a.test").await?;
        assert_eq!(reply["status"], 200);
        Ok(())
    });
}

#[test]
fn a_gateways_listener_has_it_too() {
    isolated(async {
        let (_web, mut all) = base(&Certificate::new(&["*.test"])?).await?;
        all.extend(objects::from_yaml(
            "
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge}, spec: {gatewayClassName: holdfast,
  listeners: [{name: https, port: 4443, protocol: HTTPS, tls: {certificateRefs: [{name: tls}]}}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: b}, spec: {parentRefs: [{name: edge}],
  hostnames: [b.test], rules: [{backendRefs: [{name: web, port: 80}]}]}}",
        )?);
        let (_manifests, launch) = folder(all)?;
        let replica = launch.switch("http3").start().await?;
        let address = SocketAddr::new(replica.addresses().https.ip(), 4443);
        assert_eq!(get(address, "b.test").await?["status"], 200);
        assert_eq!(get(address, "a.test").await?["status"], 404);
        Ok(())
    });
}

#[test]
fn a_browser_moves_to_it_once_it_is_advertised() {
    isolated(async {
        let certificate = Certificate::new(&["a.test"])?;
        let (_web, all) = base(&certificate).await?;
        let (_manifests, launch) = folder(all)?;
        let replica = launch.switch("http3").start().await?;
        let address = replica.addresses().https;
        let mut pin = Command::new("sh");
        pin.args(["-c", r#"echo "$1" | "$0" x509 -pubkey -noout | "$0" pkey -pubin -outform der | "$0" sha256 -binary | "$0" base64"#]);
        pin.arg(tools::OPENSSL.path()?).arg(&certificate.chain_pem);
        let mut browser = Browser::start_with(&[
            format!("--host-resolver-rules=MAP a.test {}", address.ip()),
            format!(
                "--ignore-certificate-errors-spki-list={}",
                output(pin).await?.trim()
            ),
            // Chromium otherwise keeps QUIC for public authorities. A port that nothing uses forces nothing.
            "--origin-to-force-quic-on=a.test:1".to_owned(),
        ])
        .await?;
        let url = format!("https://a.test:{}/", address.port());
        eventually("the browser uses HTTP/3", async || {
            browser.open(&url).await?;
            browser.await_text("web").await?;
            let protocol = browser
                .run("performance.getEntriesByType('navigation')[0].nextHopProtocol")
                .await?;
            ensure!(protocol == json!("h3"), "it uses {protocol}");
            Ok(())
        })
        .await
    });
}

#[test]
fn it_is_off_by_default_and_refused_without_quic() {
    isolated(async {
        let (_web, all) = base(&Certificate::new(&["a.test"])?).await?;
        let (_manifests, launch) = folder(all.clone())?;
        let replica = launch.start().await?;
        assert_eq!(
            replica
                .https("a.test")
                .get("a.test", "/")
                .await?
                .header("alt-svc"),
            None
        );

        let scripts = Manifests::new()?;
        let haproxy = tools::haproxy();
        let text = format!(
            "#!/bin/sh\n'{}' \"$@\" | sed 's/+QUIC/-QUIC/g'\n",
            haproxy.display()
        );
        scripts.write_text("haproxy", &text)?;
        let script = scripts.path().join("haproxy");
        std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755))?;
        // That of HAProxy 3.0 would resume a session for another host.
        for haproxy in [script, tools::haproxy_3_0()] {
            let (_manifests, launch) = folder(all.clone())?;
            let mut refused = launch.switch("http3").flag("haproxy", haproxy).spawn()?;
            let is_refused = !refused.wait().await?.success();
            ensure!(
                is_refused && refused.log().contains("QUIC"),
                "{}",
                refused.log()
            );
        }
        Ok(())
    });
}
