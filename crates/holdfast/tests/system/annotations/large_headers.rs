//! Headers and trailers near the size of HAProxy's buffers, in each protocol and direction.

use anyhow::{Result, ensure};
use bytes::Bytes;
use holdfast_testkit::certificate::server_config;
use holdfast_testkit::{Certificate, Request, objects};
use http::{HeaderMap, HeaderName};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::json;

use super::health::service;
use super::mock::{self, Reply, reply};
use super::stage::{Stage, exchange, play, play_with};

/// The most bytes of headers that HAProxy takes, and the size of its buffers.
const BOUNDARIES: [usize; 2] = [36 * 1024, 48 * 1024];
/// Headers of this many bytes must pass, with those that a request or a response has anyway.
const FITTING: usize = BOUNDARIES[0] - 2048;

fn sizes() -> impl Iterator<Item = usize> {
    let near = |boundary: usize| (boundary - 900..boundary + 200).step_by(90);
    let far = [FITTING, 42_000, 70_000];
    far.into_iter().chain(BOUNDARIES.into_iter().flat_map(near))
}

/// One header of that size, or for every second size twenty that share it.
fn large(size: usize) -> impl Iterator<Item = (String, String)> {
    let count = if size.is_multiple_of(4) { 1 } else { 20 };
    (0..count).map(move |it| (format!("x-{it}"), "x".repeat(size / count)))
}

/// Answers `/headers?SIZE` and `/trailers?SIZE` with those. The answer ends only after the request.
async fn answer(request: http::Request<Incoming>) -> Result<Reply> {
    let (head, upload) = request.into_parts();
    let (mut headers, mut trailers) = (HeaderMap::new(), HeaderMap::new());
    for (name, value) in large(head.uri.query().unwrap_or("0").parse()?) {
        let is_trailer = head.uri.path() == "/trailers";
        headers.extend(is_trailer.then_some((http::header::TRAILER, name.parse()?)));
        let place = if is_trailer {
            &mut trailers
        } else {
            &mut headers
        };
        place.append(HeaderName::try_from(name)?, value.parse()?);
    }
    let body = Full::new(Bytes::from("text ".repeat(100)));
    let body = body.with_trailers(async {
        _ = upload.collect().await;
        (!trailers.is_empty()).then_some(Ok(trailers))
    });
    // With no declared length, so that HTTP/1 has trailers too.
    let mut reply =
        reply(200, &["content-type: text/plain"])?.map(|_| body.map_frame(|it| it).boxed_unsync());
    reply.headers_mut().extend(headers);
    Ok(reply)
}

/// Whatever does not fit may be refused in any way, as long as HAProxy is undisturbed.
async fn sweep(stage: &Stage, host: &str) -> Result<()> {
    let http = stage.replica.http();
    let post = |path: &str, kind: &str| {
        let request = Request::post(host, path, "body").header("content-type", kind);
        request
            .header("accept-encoding", "gzip")
            .header("te", "trailers")
    };
    for (size, kind) in sizes().flat_map(|it| [(it, "text/plain"), (it, "application/grpc")]) {
        let requests = [
            post(&format!("/headers?{size}"), kind),
            post(&format!("/trailers?{size}"), kind),
            large(size).fold(post("/", kind), |it, (name, value)| {
                it.header(&name, &value)
            }),
            large(size).fold(post("/", kind), |it, (name, value)| {
                it.trailer(&name, &value)
            }),
        ];
        for (place, request) in requests.iter().enumerate() {
            let status = http.send_http2(request).await.ok().map(|it| it.status);
            let evidence = (host, place, size, kind, status);
            stage.check(size > FITTING || status == Some(200), evidence);
            let is_between = (BOUNDARIES[0]..BOUNDARIES[1] - 1024).contains(&size);
            stage.check(!is_between || place > 0 || status == Some(502), evidence);
            if kind == "text/plain" && place < 3 {
                _ = http.send(request).await;
            }
        }
        let trailers =
            String::from_iter(large(size).map(|(name, value)| format!("{name}: {value}\r\n")));
        let head = format!(
            "POST / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nTransfer-Encoding: chunked"
        );
        exchange(
            http.address(),
            format!("{head}\r\n\r\n1\r\nx\r\n0\r\n{trailers}\r\n"),
        )
        .await?;
    }
    ensure!(http.get(host, "/").await?.status == 200);
    Ok(())
}

#[test]
fn none_crashes_haproxy_on_its_way_to_or_from_any_backend() {
    play(async |stage| {
        let certificate = Certificate::new(&["inner.test"])?;
        let tls = server_config(&certificate.chain_pem, &certificate.key_pem)?;
        let (plain, secure) = (
            mock::start(None, answer).await?,
            mock::start(Some(tls), answer).await?,
        );
        let all = [
            service("http1", &[plain], &[]),
            service("http2", &[plain], &["backend-protocol: GRPC"]),
            service("secure", &[secure], &["backend-protocol: GRPCS"]),
        ];
        stage.apply(all.concat()).await?;
        for host in ["http1.test", "http2.test", "secure.test"] {
            sweep(stage, host).await?;
        }
        Ok(())
    });
}

#[test]
fn none_crashes_haproxy_where_bodies_are_filtered() {
    play(async |stage| {
        let backend = [mock::start(None, answer).await?];
        let filters = [
            "proxy-body-size: 1m",
            "limit-rate: 100000",
            "proxy-buffering: on",
            "backend-protocol: GRPC",
        ];
        let targets = ["Ingress/http1", "Ingress/http2"];
        let all = [
            service("http1", &backend, &filters[..3]),
            service("http2", &backend, &filters),
            vec![objects::edge_policy(
                "small",
                &targets,
                json!({"compression": {}}),
            )],
        ];
        stage.apply(all.concat()).await?;
        sweep(stage, "http1.test").await?;
        sweep(stage, "http2.test").await
    });
}

#[test]
fn none_crashes_haproxy_while_every_route_is_compressed() {
    play_with(
        |it| it.switch("compression"),
        async |stage| {
            let backend = [mock::start(None, answer).await?];
            stage
                .apply(service("http2", &backend, &["backend-protocol: GRPC"]))
                .await?;
            sweep(stage, "http2.test").await
        },
    );
}

#[test]
fn one_that_is_too_large_fails_no_other_stream_of_its_connection() {
    play(async |stage| {
        let backend = [mock::start(None, answer).await?];
        let once = ["backend-protocol: GRPC", "proxy-next-upstream: off"];
        stage.apply(service("http2", &backend, &once)).await?;
        let load = stage.load("http2.test/headers?100");
        let mut connection = stage.replica.http().connect().await?;
        for (size, status) in [(100, 200), (42_002, 502), (102, 200), (42_000, 502)].repeat(20) {
            let request = Request::get("http2.test", &format!("/headers?{size}"));
            let answer = connection.send(&request).await?;
            let reason = answer.header("proxy-status").unwrap_or("bad_response");
            ensure!(
                answer.status == status && reason.contains("bad_response"),
                "{answer:?}"
            );
            if answer.closes_connection() {
                connection = stage.replica.http().connect().await?;
            }
        }
        load.finish().await.map(drop)
    });
}
