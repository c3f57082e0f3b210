//! HTTP/3, resumed sessions, compression and traces, each beside a hand-written HAProxy that does the same.
//! Also what the tunnel adds for an HTTP/2 backend.

use std::process::Command;

use anyhow::{Result, ensure};
use holdfast_testkit::{Launch, Manifests, Replica, Request, Target, objects, tools};

use crate::bench::Bench;
use crate::haproxy::Haproxy;
use crate::probe::Front;
use crate::rate::{Runner, relative_cost};
use crate::routes::{Route, fresh_addresses};
use crate::samples::Samples;
use crate::usage::Usage;

const BY_HAND: &str = "hand-written HAProxy";
const ROUNDS: usize = 5;

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let report = &bench.report;
    let (plain, secure) = (Route::plain(0), Route::secure(0));
    let http2 = Route::plain(1);
    let manifests = Manifests::new()?;
    let mut all = vec![
        plain.ingress().build(),
        secure.ingress().build(),
        secure.secret()?.0,
        (http2
            .ingress()
            .annotation("holdfast.dev/backend-protocol", "GRPC"))
        .build(),
    ];
    for route in [&plain, &secure, &http2] {
        all.extend(objects::backend(&route.name, &fresh_addresses(0)));
    }
    manifests.write("routes.yaml", all)?;
    let launch = || Launch::manifests(&bench.holdfast, manifests.path()).quiet();
    let runner = |name: &str, front: Front, request: &Request| {
        Runner::sending(name, front, vec![request.clone()])
    };
    let compare =
        async |name: &str, replica: &Replica, other: &str, front: Front, request: &Request| {
            let ours = runner(name, Front::of(replica), request);
            let ratio = relative_cost(report, &ours, &runner(other, front, request)).await?;
            anyhow::Ok((format!("{name}: CPU / {other}"), ratio))
        };

    // The backend answers 200 to anything, as a collector does to spans.
    let collector = format!("http://{}", fresh_addresses(1)[0]);
    let tracing = launch()
        .flag("otlp-endpoint", collector)
        .flag("otlp-sample-ratio", "0.01");
    let (traced, untraced) = (tracing.start().await?, launch().start().await?);
    let (name, request) = ("Tracing at 1%", Request::get(&plain.host, "/"));
    let (figure, ratio) = compare(
        name,
        &traced,
        "a plain route",
        Front::of(&untraced),
        &request,
    )
    .await?;
    report.at_most(&figure, ratio, 1.1);
    // HAProxy alone can pass a trace on, but sends no span.
    let (_haproxy, front) = Haproxy::floor_with(&[
        "http-request set-header traceparent 00-%[uuid,sha1,bytes(0,16),hex,lower]-%[uuid,xxh3,hex,lower]-00 unless { req.fhdr(traceparent) -m found }",
    ])
    .await?;
    let (figure, ratio) = compare(name, &traced, BY_HAND, front, &request).await?;
    report.record(&figure, ratio);

    let direct = launch().switch("direct-http2").start().await?;
    let (name, request) = ("An HTTP/2 backend", Request::get(&http2.host, "/"));
    let (figure, ratio) = compare(
        name,
        &untraced,
        "--direct-http2",
        Front::of(&direct),
        &request,
    )
    .await?;
    report.record(&figure, ratio);
    drop((traced, untraced, direct));

    let compressing = launch().switch("compression").start().await?;
    let (_haproxy, front) =
        Haproxy::floor_with(&["compression algo gzip", "compression type text/html"]).await?;
    let request = Request::get(&plain.host, "/page").header("accept-encoding", "gzip");
    for target in [compressing.http(), Target::plain(front.http)] {
        ensure!(
            target.send(&request).await?.header("content-encoding") == Some("gzip"),
            "the page is not compressed"
        );
    }
    let (figure, ratio) =
        compare("Compressing 8 KiB", &compressing, BY_HAND, front, &request).await?;
    report.record(&figure, ratio);
    drop(compressing);

    let replica = launch().switch("http3").start().await?;
    let (_haproxy, front) =
        Haproxy::floor_with(&[r#"bind "quic4@$HTTPS" ssl crt site.pem alpn h3"#]).await?;
    for (name, mode, count) in [
        ("HTTP/3", "h3", 4_000),
        ("A resumed session", "resumed", 400),
    ] {
        let cost = |front: Front| {
            let usage = Usage::tree(front.process);
            let before = usage.cpu()?;
            let arguments = [
                mode,
                &front.https.to_string(),
                &secure.host,
                &count.to_string(),
            ];
            tools::output(Command::new(tools::LOAD.path()?).args(arguments))?;
            anyhow::Ok(usage.cpu()? - before)
        };
        let mut ratios = Samples::default();
        for _ in 0..ROUNDS {
            ratios.push(cost(Front::of(&replica))? / cost(front)?);
        }
        report.record(&format!("{name}: CPU / {BY_HAND}"), ratios.median());
    }
    Ok(())
}
