//! HTTP/2 backends are reached through the tunnel, and must be treated as HAProxy treats the others.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_testkit::certificate::provider;
use holdfast_testkit::{
    Certificate, Echo, LoadPlan, Request, echo, eventually, isolated, namespace, throughout,
};
use nix::sys::signal::Signal;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::{net::TcpStream, time::timeout};

use super::health::{await_ejected, service};
use super::mock::{self, vacant};
use super::stage::{data, play, play_with};
use super::{authority::Authority, upstream::tell_sni};
use crate::openssl;
use crate::support::{await_spread, folder, with_settings};

const GRPC: &str = "backend-protocol: GRPC";

/// Unlike the usual way, this does not look into the certificate.
async fn serve(certificate: &Certificate) -> Result<SocketAddr> {
    let key = PrivateKeyDer::from_pem_slice(certificate.key_pem.as_bytes())?;
    let key = provider().key_provider.load_private_key(key)?;
    let own = SingleCertAndKey::from(CertifiedKey::new(certificate.chain.clone(), key));
    let config = rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(own));
    mock::start(Some(config.into()), tell_sni).await
}

/// It is its own authority.
fn expired(name: &str) -> Result<Certificate> {
    let (mut params, key) = (
        rcgen::CertificateParams::new([name.to_owned()])?,
        rcgen::KeyPair::generate()?,
    );
    params.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let leaf = params.self_signed(&key)?;
    Ok(Certificate {
        chain_pem: leaf.pem(),
        key_pem: key.serialize_pem(),
        root_pem: leaf.pem(),
        chain: vec![leaf.der().clone()],
    })
}

#[test]
fn it_takes_the_certificates_that_haproxy_takes_and_no_others() {
    play(async |stage| {
        let ours = Authority::new("ours")?;
        let (sound, name) = (ours.issue("inner.test", 1)?, "inner.test");
        let old = openssl::version_1(name)?;
        let stranger = Certificate {
            root_pem: old.root_pem.clone(),
            ..openssl::version_1(name)?
        };
        let stolen = Certificate {
            key_pem: old.key_pem.clone(),
            ..sound.clone()
        };
        let own = openssl::rsa(2048, name)?;
        let issued = |root, arguments: &str| openssl::issued(name, [root, "P-256"], arguments);
        let (leaf, middle) = (
            "-addext basicConstraints=CA:FALSE",
            ours.delegate("middle", 7)?,
        );
        let below = Certificate {
            root_pem: ours.pem() + &middle.pem(),
            ..middle.issue(name, 1)?
        };
        let cases = [
            ("sound", sound.clone(), None, 200),
            ("wildcard", ours.issue("*.inner.test", 2)?, None, 503),
            ("misnamed", ours.issue("else.test", 3)?, None, 503),
            ("listed", sound.clone(), Some(ours.revoke(9)?), 200),
            ("revoked", sound.clone(), Some(ours.revoke(1)?), 503),
            (
                "unlisted",
                sound.clone(),
                Some(Authority::new("theirs")?.revoke(9)?),
                503,
            ),
            ("subject", issued("P-256", leaf)?, None, 200),
            ("expired", expired(name)?, None, 503),
            ("large-curve", issued("P-521", leaf)?, None, 200),
            (
                "long-hash",
                issued("P-384", &format!("{leaf} -sha512"))?,
                None,
                200,
            ),
            (
                "authority",
                issued("P-256", "-addext basicConstraints=CA:TRUE")?,
                None,
                200,
            ),
            (
                "client",
                issued(
                    "P-256",
                    "-addext basicConstraints=CA:TRUE -addext extendedKeyUsage=clientAuth",
                )?,
                None,
                503,
            ),
            (
                "middle",
                below.clone(),
                Some(middle.revoke(9)? + &ours.revoke(9)?),
                200,
            ),
            (
                "middle-revoked",
                below.clone(),
                Some(middle.revoke(9)? + &ours.revoke(7)?),
                503,
            ),
            (
                "middle-alone",
                Certificate {
                    root_pem: middle.pem(),
                    ..below
                },
                None,
                503,
            ),
            (
                "own",
                Certificate {
                    root_pem: own.chain_pem.clone(),
                    ..own
                },
                None,
                200,
            ),
            ("old", old, None, 200),
            ("stranger", stranger, None, 503),
            ("stolen", stolen, None, 503),
        ];
        let mut all = Vec::new();
        for (case, certificate, list, _) in &cases {
            let trust = [
                ("ca.crt", &*certificate.root_pem),
                ("ca.crl", list.as_deref().unwrap_or("")),
            ];
            all.push(data("Secret", case, &trust));
            let (server, secret) = (
                [serve(certificate).await?],
                format!("proxy-ssl-secret: default/{case}"),
            );
            for protocol in ["https", "grpcs"] {
                let protocol_is = format!("backend-protocol: {protocol}");
                let checked = [
                    &*protocol_is,
                    &secret,
                    "proxy-ssl-verify: on",
                    "proxy-ssl-name: inner.test",
                ];
                all.extend(service(&format!("{case}-{protocol}"), &server, &checked));
            }
            all.extend(service(
                &format!("{case}-unchecked"),
                &server,
                &["backend-protocol: GRPCS"],
            ));
        }
        stage.apply(all).await?;
        for (case, _, _, status) in cases {
            for protocol in ["https", "grpcs"] {
                let seen = stage.get(&format!("{case}-{protocol}.test/")).await?;
                let reason = seen
                    .response
                    .header("proxy-status")
                    .unwrap_or("tls_")
                    .to_owned();
                stage.check(reason.contains("tls_"), (case, protocol, reason));
                seen.is(&status.to_string());
            }
            stage
                .get(&format!("{case}-unchecked.test/"))
                .await?
                .is("200");
        }
        Ok(())
    });
}

#[test]
fn it_checks_and_presents_keys_on_the_largest_curve() {
    play(async |stage| {
        let own = openssl::issued(
            "inner.test",
            ["P-521"; 2],
            "-addext basicConstraints=CA:FALSE",
        )?;
        let files = [
            ("ca.crt", &*own.root_pem),
            ("tls.crt", &own.chain_pem),
            ("tls.key", &own.key_pem),
        ];
        let (address, _server) = mock::haproxy(&own, "ca-file ca.pem verify required alpn h2")?;
        let annotations = [
            "backend-protocol: GRPCS",
            "proxy-ssl-secret: default/own",
            "proxy-ssl-verify: on",
            "proxy-ssl-name: inner.test",
        ];
        let all = service("large", &[address], &annotations);
        stage
            .apply(all.into_iter().chain([data("Secret", "own", &files)]))
            .await?;
        stage.replica.await_route("large.test", "/", "200").await
    });
}

#[test]
fn its_endpoints_are_ejected_and_named_by_their_own_addresses() {
    play(async |stage| {
        let dead = [vacant(), (namespace::next_ipv6(), echo::PORT).into()];
        let all = [
            service("dead", &dead[..1], &[GRPC]),
            service("dead6", &dead[1..], &[GRPC]),
        ];
        stage.apply(all.concat()).await?;
        let refused = r#"holdfast; error=connection_refused; details="refused""#;
        stage
            .get("dead.test/")
            .await?
            .is("503")
            .has("proxy-status", refused);
        stage.get("dead6.test/").await?.is("503");
        await_ejected(stage, &dead).await?;
        let _back = [
            Echo::bind("four", dead[0], None).await?,
            Echo::bind("six", dead[1], None).await?,
        ];
        await_ejected(stage, &[]).await?;
        await_spread(&stage.replica, "dead6.test", &["six"]).await
    });
}

#[test]
fn a_call_or_a_websocket_for_an_endpoint_that_has_died_goes_to_another() {
    play(async |stage| {
        let six = Echo::bind("six", (namespace::next_ipv6(), echo::PORT).into(), None).await?;
        let doomed = Echo::start("doomed").await?;
        let endpoints = [stage.web.address(), doomed.address()];
        let all = [
            service("calls", &endpoints, &[GRPC]),
            service("sockets", &endpoints, &[GRPC, "proxy-read-timeout: 70"]),
            service("six", &[six.address()], &[GRPC]),
        ];
        stage.apply(all.concat()).await?;
        await_spread(&stage.replica, "calls.test", &["doomed", "web"]).await?;
        let (http, address) = (stage.replica.http(), doomed.address());
        drop(doomed);
        eventually("its port is closed", async || {
            ensure!(TcpStream::connect(address).await.is_err());
            Ok(())
        })
        .await?;
        for host in ["calls.test", "sockets.test", "six.test"].repeat(4) {
            let mut socket = http
                .websocket(
                    if host == "calls.test" {
                        "six.test"
                    } else {
                        host
                    },
                    "/",
                )
                .await?;
            let answer = http.send(&Request::post(host, "/", "once")).await?;
            ensure!(answer.echoed()?.version == "HTTP/2.0", "{answer:?}");
            socket.round_trip().await?;
        }
        await_ejected(stage, &[address]).await
    });
}

#[test]
fn a_client_that_stops_reading_holds_up_no_other() {
    play_with(
        |it| it.flag("threads", "1"),
        async |stage| {
            stage
                .apply(service("shared", &[stage.web.address()], &[GRPC]))
                .await?;
            let http = stage.replica.http();
            let mut slow = http.connect().await?;
            slow.begin(&Request::get("shared.test", "/?download=100000000"))
                .await?;
            throughout(
                Duration::from_secs(2),
                "the others are served",
                async || {
                    let answer =
                        timeout(Duration::from_secs(20), http.get("shared.test", "/")).await??;
                    ensure!(answer.status == 200);
                    Ok(())
                },
            )
            .await
        },
    );
}

#[test]
fn the_setting_leaves_it_out_with_no_reload() {
    isolated(async {
        let web = Echo::start("web").await?;
        let (_manifests, launch) = folder(service("web", &[web.address()], &[GRPC]))?;
        let (settings, launch) = with_settings(launch, "direct-http2: false")?;
        let replica = RefCell::new(launch.start().await?);
        let http = replica.borrow().http();
        let is_served_without_it = async || {
            replica.borrow_mut().signal(Signal::SIGSTOP)?;
            let answer = timeout(Duration::from_millis(500), http.get("web.test", "/")).await;
            replica.borrow_mut().signal(Signal::SIGCONT)?;
            ensure!(answer??.outcome() == "web");
            Ok(())
        };
        ensure!(is_served_without_it().await.is_err());
        let load = LoadPlan::new([http.clone()], "web.test", "/").start();
        settings.write_text("holdfast.yaml", "direct-http2: true")?;
        eventually("HAProxy connects by itself", &is_served_without_it).await?;
        load.finish().await?;
        ensure!(replica.into_inner().status().await?.haproxy()?.reloads == 0);
        Ok(())
    });
}
