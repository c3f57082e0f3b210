//! What the proxy adds, removes and passes on.

use holdfast_testkit::objects::{self, Ingress};
use holdfast_testkit::{Certificate, Request, Target, free_address, isolated, namespace};

use crate::support::{folder, serve, site};

fn claiming_another_origin() -> Request {
    Request::get("web.test", "/")
        .header("X-Forwarded-For", "203.0.113.9")
        .header("X-Forwarded-Host", "claimed.test")
        .header("X-Forwarded-Port", "1234")
        .header("X-Forwarded-Proto", "https")
        .header("X-Real-IP", "203.0.113.9")
        .header("Proxy", "http://claimed.test")
}

#[test]
fn forwarding_headers_are_set_and_a_strangers_are_replaced() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (_manifests, replica) = serve(objects).await?;
        let mut request_ids = Vec::new();
        for (target, scheme) in [
            (replica.http(), "http"),
            (replica.https("web.test"), "https"),
        ] {
            for request in [Request::get("web.test", "/"), claiming_another_origin()] {
                let echoed = target.send(&request).await?.echoed()?;
                assert_eq!(echoed.header("x-forwarded-for"), Some("127.0.0.1"));
                assert_eq!(echoed.header("x-real-ip"), Some("127.0.0.1"));
                assert_eq!(echoed.header("x-forwarded-host"), Some("web.test"));
                assert_eq!(echoed.header("x-forwarded-proto"), Some(scheme));
                assert_ne!(echoed.headers["x-forwarded-port"].parse::<u16>()?, 1234);
                assert_eq!(echoed.header("proxy"), None);
                let id = echoed.headers["x-request-id"].clone();
                assert!(!id.is_empty() && !request_ids.contains(&id), "{id:?}");
                request_ids.push(id);
            }
        }
        Ok(())
    });
}

#[test]
fn trace_headers_pass_through() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (_manifests, replica) = serve(objects).await?;
        let headers = [
            (
                "traceparent",
                "00-5d1c9e0a7b3f4c62a8e4d0b17f6c2e93-3e8a61c4f07b92d5-01",
            ),
            ("tracestate", "shop=a1,edge=b2"),
            ("baggage", "cart=7;kept,region=eu%20west"),
            ("b3", "5d1c9e0a7b3f4c62-3e8a61c4f07b92d5-1"),
            ("x-b3-traceid", "5d1c9e0a7b3f4c62"),
            ("x-request-id", "from-the-client"),
        ];
        // The second path takes the way through Lua.
        for path in ["/", "/x/../y"] {
            let request = (headers.iter())
                .fold(Request::get("web.test", path), |request, (name, value)| {
                    request.header(name, value)
                });
            let over_http1 = replica.http().send(&request).await?;
            let over_http2 = replica.https("web.test").send_http2(&request).await?;
            for echoed in [over_http1.echoed()?, over_http2.echoed()?] {
                for (name, value) in headers {
                    assert_eq!(echoed.header(name), Some(value));
                }
            }
        }
        Ok(())
    });
}

#[test]
fn a_trusted_proxys_headers_are_believed() {
    isolated(async {
        let (_web, mut objects) = site("web").await?;
        objects.push(objects::tls_secret(
            "web",
            &Certificate::new(&["web.test"])?,
        ));
        objects.push(
            Ingress::new("secure")
                .prefix("web.test", "/secure", "web")
                .tls(&["web.test"], "web")
                .build(),
        );
        let (_manifests, launch) = folder(objects)?;
        let replica = launch
            .flag("trusted-proxies", "127.0.0.0/8")
            .start()
            .await?;

        // The proxy in front has ended TLS, so a redirect to HTTPS would go round for ever.
        let echoed = replica
            .http()
            .send(&claiming_another_origin())
            .await?
            .echoed()?;
        assert!(
            echoed.headers["x-forwarded-for"].starts_with("203.0.113.9"),
            "{echoed:?}"
        );
        assert_eq!(echoed.header("x-real-ip"), Some("203.0.113.9"));
        assert_eq!(echoed.header("x-forwarded-host"), Some("claimed.test"));
        assert_eq!(echoed.header("x-forwarded-port"), Some("1234"));
        assert_eq!(echoed.header("x-forwarded-proto"), Some("https"));
        assert_eq!(echoed.header("proxy"), None);
        replica.check_route("web.test", "/secure", "308").await
    });
}

#[test]
fn a_host_with_tls_redirects_all_but_acme_challenges() {
    isolated(async {
        let (_web, mut objects) = site("web").await?;
        objects.push(objects::tls_secret(
            "secure",
            &Certificate::new(&["secure.test"])?,
        ));
        objects.push(
            Ingress::new("secure")
                .prefix("secure.test", "/", "web")
                .tls(&["secure.test"], "secure")
                .build(),
        );
        let (_manifests, replica) = serve(objects).await?;

        for host in ["secure.test", "secure.test:8080"] {
            let response = replica
                .http()
                .send(&Request::post(host, "/a/b?c=d%20e", "body"))
                .await?;
            assert_eq!(response.status, 308);
            assert_eq!(
                response.header("location"),
                Some("https://secure.test/a/b?c=d%20e")
            );
        }
        let claim = Request::get("secure.test", "/").header("X-Forwarded-Proto", "https");
        assert_eq!(replica.http().send(&claim).await?.status, 308);
        assert_eq!(
            replica
                .https("secure.test")
                .get("secure.test", "/")
                .await?
                .outcome(),
            "web"
        );
        replica
            .check_route("secure.test", "/.well-known/acme-challenge/token", "web")
            .await?;
        replica
            .check_route(
                "secure.test",
                "/.well-known/acme-challenge/../../private",
                "308",
            )
            .await?;
        replica.check_route("web.test", "/", "web").await
    });
}

#[test]
fn every_protocol_carries_requests_and_answers_whole() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (_manifests, replica) = serve(objects).await?;
        let upload = Request::new("PUT", "web.test", "/a?b=c&d")
            .header("X-Custom", "kept")
            .body(vec![0; 3_000_000]);
        for target in [replica.http(), replica.https("web.test")] {
            for response in [
                target.send(&upload).await?,
                target.send_http2(&upload).await?,
            ] {
                let echoed = response.echoed()?;
                assert_eq!(
                    (echoed.method.as_str(), echoed.path.as_str()),
                    ("PUT", "/a")
                );
                assert_eq!(echoed.query.as_deref(), Some("b=c&d"));
                assert_eq!(echoed.header("x-custom"), Some("kept"));
                assert_eq!(echoed.body_length, 3_000_000);
                assert!(response.header("server").is_some());
            }
            let download = Request::get("web.test", "/?download=3000000");
            assert_eq!(target.send_http2(&download).await?.body.len(), 3_000_000);
            target
                .websocket("web.test", "/")
                .await?
                .round_trip()
                .await?;
        }

        let response = replica
            .http()
            .get("web.test", "/?status=418&server=teapot")
            .await?;
        assert_eq!(response.status, 418);
        let servers: Vec<_> = response
            .headers
            .iter()
            .filter(|(name, _)| name == "server")
            .collect();
        assert_eq!(servers, [&("server".to_owned(), "teapot".to_owned())]);
        Ok(())
    });
}

#[test]
fn clients_can_come_over_ipv6() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (_manifests, launch) = folder(objects)?;
        let port = free_address()?.port();
        let _replica = launch
            .flag("http-bind", format!("[::]:{port}"))
            .start()
            .await?;
        for (server, client) in [
            (namespace::next_ipv6(), "fd77::"),
            ([127, 0, 0, 1].into(), "127.0.0.1"),
        ] {
            let echoed = Target::plain((server, port).into())
                .get("web.test", "/")
                .await?
                .echoed()?;
            assert!(
                echoed.headers["x-forwarded-for"].starts_with(client),
                "{echoed:?}"
            );
        }
        Ok(())
    });
}
