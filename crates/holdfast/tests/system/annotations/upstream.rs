//! How backends are reached: protocols, TLS, timeouts, retries and passthrough.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use holdfast_testkit::certificate::{self, server_config};
use holdfast_testkit::{Certificate, Echo, Request, eventually, objects};
use http::{HeaderMap, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use serde_json::json;
use tokio::net::{TcpSocket, TcpStream};

use super::authority::Authority;
use super::mock::{self, Reply, Sni, reply, vacant};
use super::stage::{annotated, data, play, play_with, request, site, site_of};

/// `grpc.health.v1.HealthCheckRequest { service: "db" }` and the answer `SERVING`, framed.
const CHECK: &[u8] = b"\0\0\0\0\x04\x0a\x02db";
const SERVING: &[u8] = b"\0\0\0\0\x02\x08\x01";

/// The standard health service, as strict about the call as gRPC's own servers.
async fn health(request: http::Request<Incoming>) -> Result<Reply> {
    let (head, body) = request.into_parts();
    ensure!(head.version == Version::HTTP_2 && head.method == "POST");
    ensure!(head.headers.get("te").is_some_and(|it| it == "trailers"));
    ensure!(body.collect().await?.to_bytes() == CHECK);
    if head.uri.path() != "/grpc.health.v1.Health/Check" {
        return reply(200, &["content-type: application/grpc", "grpc-status: 12"]);
    }
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", 0.into());
    let body = Full::new(Bytes::from_static(SERVING)).with_trailers(async { Some(Ok(trailers)) });
    Ok(reply(200, &["content-type: application/grpc"])?.map(|_| body.boxed_unsync()))
}

#[test]
fn grpc_calls_keep_their_framing_and_trailers() {
    play(async |stage| {
        let certificate = Certificate::new(&["grpc.test", "grpcs.test"])?;
        let tls = server_config(&certificate.chain_pem, &certificate.key_pem)?;
        let mut all = vec![
            site_of("grpc", "grpc", &["backend-protocol: GRPC"]),
            site_of(
                "grpcs",
                "grpcs",
                &["backend-protocol: grpcs", "proxy-read-timeout: 600"],
            ),
        ];
        all.extend(objects::backend(
            "grpc",
            &[mock::start(None, health).await?],
        ));
        all.extend(objects::backend(
            "grpcs",
            &[mock::start(Some(tls), health).await?],
        ));
        stage.apply(all).await?;
        for host in ["grpc.test", "grpcs.test"] {
            for target in [stage.replica.http(), stage.replica.https(host)] {
                for (method, status, body) in [("Check", "0", SERVING), ("Unknown", "12", b"")] {
                    let url = format!("{host}/grpc.health.v1.Health/{method}");
                    let call = request(
                        "POST",
                        &url,
                        &["content-type: application/grpc", "te: trailers"],
                    );
                    let answer = target.send_http2(&call.body(CHECK)).await?;
                    let found = (
                        answer.status,
                        answer.header("grpc-status"),
                        &answer.body[..],
                    );
                    stage.check(found == (200, Some(status), body), (&url, &target, &answer));
                }
            }
        }
        Ok(())
    });
}

pub(super) async fn tell_sni(request: http::Request<Incoming>) -> Result<Reply> {
    let sni = request
        .extensions()
        .get::<Sni>()
        .and_then(|it| it.0.clone());
    reply(200, &[&format!("x-sni: {}", sni.unwrap_or_default())])
}

fn demanding_clients(server: &Certificate) -> Result<Arc<rustls::ServerConfig>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(certificate::parse_chain(&server.root_pem)?);
    let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(
        roots.into(),
        certificate::provider(),
    );
    let key = PrivateKeyDer::from_pem_slice(server.key_pem.as_bytes())?;
    let config = rustls::ServerConfig::builder_with_provider(certificate::provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier.build()?)
        .with_single_cert(server.chain.clone(), key)?;
    Ok(config.into())
}

#[test]
fn backends_are_verified_and_shown_a_certificate() {
    verify_and_show("backend-protocol: HTTPS");
}

#[test]
fn grpc_backends_are_verified_and_shown_a_certificate() {
    verify_and_show("backend-protocol: GRPCS");
}

fn verify_and_show(protocol: &str) {
    play(async |stage| {
        let (ours, theirs) = (Authority::new("ours")?, Authority::new("theirs")?);
        let (server, client) = (ours.issue("inner.test", 1)?, ours.issue("proxy", 2)?);
        let tls = mock::start(
            Some(server_config(&server.chain_pem, &server.key_pem)?),
            tell_sni,
        )
        .await?;
        let mutual = mock::start(Some(demanding_clients(&server)?), tell_sni).await?;
        let (verify, name) = ("proxy-ssl-verify: on", "proxy-ssl-name: inner.test");
        let (secret, sni) = (
            "proxy-ssl-secret: default/trust",
            "proxy-ssl-server-name: on",
        );
        let objects = |trusted: &Authority, shown: &Certificate| {
            let mut all = vec![
                data("Secret", "trust", &[("ca.crt", &trusted.pem())]),
                data(
                    "Secret",
                    "identity",
                    &[
                        ("ca.crt", &ours.pem()),
                        ("tls.crt", &shown.chain_pem),
                        ("tls.key", &shown.key_pem),
                    ],
                ),
                site_of("tls", "unchecked", &[protocol]),
                site_of("tls", "sni", &[protocol, secret, sni]),
                site_of(
                    "tls",
                    "checked",
                    &[
                        protocol,
                        secret,
                        verify,
                        name,
                        sni,
                        "proxy-ssl-verify-depth: 2",
                    ],
                ),
                site_of("tls", "quiet", &[protocol, secret, verify, name]),
                site_of(
                    "tls",
                    "host",
                    &[
                        protocol,
                        "server-snippet: proxy_ssl_name $host; proxy_ssl_server_name on;",
                    ],
                ),
                site_of(
                    "tls",
                    "snippets",
                    &[
                        protocol,
                        secret,
                        verify,
                        "server-snippet: proxy_ssl_name else.test; proxy_ssl_server_name on;",
                        "configuration-snippet: proxy_ssl_name inner.test; proxy_ssl_protocols TLSv1.2 TLSv1.3;",
                    ],
                ),
                site_of(
                    "tls",
                    "unnamed",
                    &[
                        protocol,
                        secret,
                        verify,
                        "server-snippet: proxy_ssl_name $host;",
                    ],
                ),
                site_of(
                    "tls",
                    "misnamed",
                    &[protocol, secret, verify, "proxy-ssl-name: else.test"],
                ),
                site_of(
                    "tls",
                    "missing",
                    &[protocol, "proxy-ssl-secret: default/missing", verify, name],
                ),
                site_of("mutual", "anonymous", &[protocol, secret]),
                site_of(
                    "mutual",
                    "known",
                    &[protocol, "proxy-ssl-secret: default/identity", verify, name],
                ),
            ];
            all.extend(objects::backend("tls", &[tls]));
            all.extend(objects::backend("mutual", &[mutual]));
            all
        };
        let fails = async |url| -> Result<()> {
            let status = stage.get(url).await?.response.status;
            stage.check(matches!(status, 502 | 503), (url, status));
            Ok(())
        };
        stage.apply(objects(&ours, &client)).await?;
        for (url, sni) in [
            ("unchecked.test/", ""),
            ("sni.test/", "sni.test"),
            ("checked.test/", "inner.test"),
            ("quiet.test/", ""),
            ("host.test/", "host.test"),
            ("snippets.test/", "inner.test"),
        ] {
            stage.get(url).await?.is("200").has("x-sni", sni);
        }
        stage.get("known.test/").await?.is("200");
        for url in [
            "misnamed.test/",
            "unnamed.test/",
            "missing.test/",
            "anonymous.test/",
        ] {
            fails(url).await?;
        }
        stage
            .apply(objects(&theirs, &theirs.issue("proxy", 2)?))
            .await?;
        fails("checked.test/").await?;
        fails("known.test/").await
    });
}

#[test]
fn failing_endpoints_are_timed_out_retried_or_replaced() {
    play(async |stage| {
        let broken = mock::start(None, async |_| reply(503, &[])).await?;
        let silent = mock::start(None, |_| std::future::pending()).await?;
        let slow = mock::start(None, async |_| {
            tokio::time::sleep(Duration::from_millis(1500)).await;
            reply(200, &[])
        })
        .await?;
        // With its queue full, a listener leaves further connections unanswered.
        let (socket, deaf) = (TcpSocket::new_v4()?, vacant());
        socket.bind(deaf)?;
        let _listener = socket.listen(0)?;
        let _queued = TcpStream::connect(deaf).await?;
        let virtual_ip = Echo::bind("virtual", (vacant().ip(), 8080).into(), None).await?;
        let mut clustered = objects::service("clustered");
        clustered["spec"] = json!({"clusterIP": virtual_ip.address().ip(), "ports": [{"name": "http", "port": 8080}]});
        let (web, on_503) = (stage.web.address(), "proxy-next-upstream: error http_503");
        let mut all = vec![
            site_of("half-dead", "refused", &[]),
            site_of("half-broken", "default", &[]),
            site_of(
                "half-broken",
                "retried",
                &[on_503, "proxy-next-upstream-timeout: 30"],
            ),
            site_of(
                "half-broken",
                "posted",
                &["proxy-next-upstream: http_503 non_idempotent"],
            ),
            site_of(
                "half-broken",
                "once",
                &[on_503, "proxy-next-upstream-tries: 1"],
            ),
            site_of("half-dead", "off", &["proxy-next-upstream: off"]),
            site_of(
                "half-silent",
                "patient",
                &["proxy-next-upstream: timeout", "proxy-read-timeout: 1"],
            ),
            site_of("silent", "read", &["proxy-read-timeout: 1"]),
            site_of(
                "silent",
                "send",
                &["proxy-send-timeout: 1", "proxy-read-timeout: 1"],
            ),
            site_of(
                "slow",
                "longer",
                &["proxy-send-timeout: 1", "proxy-read-timeout: 60"],
            ),
            site_of(
                "deaf",
                "connect",
                &["proxy-connect-timeout: 1", "proxy-next-upstream: off"],
            ),
            site_of("empty", "fallback", &["default-backend: other"]),
            site("healthy", &["default-backend: other"]),
            site_of("clustered:8080", "virtual", &["service-upstream: true"]),
            site_of("clustered:8080", "direct", &[]),
            clustered,
            objects::endpoint_slice("clustered", &[web]),
        ];
        for (name, endpoints) in [
            ("half-dead", &[web, vacant()][..]),
            ("half-broken", &[web, broken]),
            ("half-silent", &[web, silent]),
            ("silent", &[silent]),
            ("slow", &[slow]),
            ("deaf", &[deaf]),
            ("empty", &[]),
        ] {
            all.extend(objects::backend(name, endpoints));
        }
        stage.apply(all).await?;
        for (method, url, always_works) in [
            ("GET", "off.test/", false),
            ("POST", "refused.test/", true),
            ("GET", "default.test/", false),
            ("GET", "retried.test/", true),
            ("POST", "retried.test/", false),
            ("PATCH", "retried.test/", false),
            ("POST", "posted.test/", true),
            ("GET", "once.test/", false),
        ] {
            let mut outcomes = Vec::new();
            for _ in 0..6 {
                outcomes.push(
                    stage
                        .send(request(method, url, &[]).body("x"))
                        .await?
                        .response
                        .outcome(),
                );
            }
            stage.check(
                outcomes.iter().all(|it| it == "web") == always_works,
                (method, url, outcomes),
            );
        }
        let connect = async {
            if stage.is_current {
                let status = stage.get("connect.test/").await?.response.status;
                stage.check(matches!(status, 503 | 504), status);
            }
            Ok(())
        };
        tokio::try_join!(
            connect,
            stage.expect(&[("read.test/", "504")]),
            stage.expect(&[("send.test/", "504")]),
            stage.expect(&[("longer.test/", "200")]),
            stage.expect(&[("patient.test/", "web"); 2]),
        )?;
        stage
            .expect(&[
                ("fallback.test/", "other"),
                ("healthy.test/", "web"),
                ("virtual.test/", "virtual"),
                ("direct.test/", "web"),
            ])
            .await
    });
}

#[test]
fn passthrough_leaves_tls_to_the_backend_even_across_a_reload() {
    let settings = |launch: holdfast_testkit::Launch| launch.flag("tcp-services", "default/ports");
    play_with(settings, async |stage| {
        let (inner, outer) = (
            Certificate::new(&["through.test"])?,
            Certificate::new(&["ended.test"])?,
        );
        let backend = Echo::bind(
            "inner",
            vacant(),
            Some(server_config(&inner.chain_pem, &inner.key_pem)?),
        )
        .await?;
        let mut all = vec![
            site_of(
                "inner",
                "through",
                &["ssl-passthrough: true", "upstream-vhost: void"],
            ),
            annotated("ended", &[])
                .prefix("ended.test", "/", "web")
                .tls(&["ended.test"], "outer")
                .build(),
            objects::tls_secret("outer", &outer),
        ];
        all.extend(objects::backend("inner", &[backend.address()]));
        stage.apply(all.clone()).await?;
        let target = stage.replica.https("through.test");
        let ended = stage
            .replica
            .https("ended.test")
            .from_source([127, 0, 0, 2]);
        let check = async || -> Result<()> {
            stage.check(
                target.served_chain().await? == inner.chain,
                "the backend's chain",
            );
            stage.check(ended.served_chain().await? == outer.chain, "our chain");
            stage
                .get_tls("through.test/")
                .await?
                .is("inner")
                .sent("host", "through.test")
                .sent("x-forwarded-for", "");
            stage
                .get_via(&ended, "ended.test/")
                .await?
                .sent("x-forwarded-for", "127.0.0.2")
                .sent("x-forwarded-proto", "https");
            stage.get("through.test/").await?.is("308");
            Ok(())
        };
        check().await?;
        let mut open = target.connect().await?;
        open.send(&Request::get("through.test", "/"))
            .await?
            .echoed()?;

        let before = stage.replica.status().await?.haproxy()?;
        let port = holdfast_testkit::free_address()?.port().to_string();
        all.push(data("ConfigMap", "ports", &[(&port, "default/web:80")]));
        stage.apply(all.clone()).await?;
        stage.forced_reloads.set(1);
        let after = stage.replica.status().await?.haproxy()?;
        stage.check(after.worker_pid != before.worker_pid, after);
        open.send(&Request::get("through.test", "/"))
            .await?
            .echoed()?;
        check().await?;

        all[0] = site("through", &[]);
        stage.apply(all).await?;
        eventually("TLS ends at the proxy again", async || {
            ensure!(target.get("through.test", "/").await?.outcome() == "web");
            Ok(())
        })
        .await
    });
}
