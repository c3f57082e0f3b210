//! Passwords, an authentication server, and Secrets of other namespaces.

use anyhow::Result;
use holdfast_testkit::{Certificate, Request, certificate, objects};
use hyper::body::Incoming;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::mock::{self, Reply, reply};
use super::stage::{annotated, base64, data, play, play_with, request, site};

/// The password `secret`, as `htpasswd` and `openssl passwd` hash it.
pub(super) const HASHES: [(&str, &str); 6] = [
    ("apr1", "$apr1$saltsalt$LrttParrLPdxvgutaSXWJ0"),
    (
        "bcrypt",
        "$2y$05$abcdefghijklmnopqrstuuOQiyCxlgf/oeuTqixKmWdcYUh4Hjl0a",
    ),
    ("sha1", "{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="),
    ("md5", "$1$saltsalt$9xy1btjgzLYfb7hivXtC//"),
    (
        "sha256",
        "$5$saltsalt$0IyaXrmV7.sGNS6tirgqHLqX/G.FBvgkYA.lpPdS5sA",
    ),
    (
        "sha512",
        "$6$saltsalt$TVLlQcbpFVof5W3Yz4DTP6gRstiNuHwwTt6GLc1E5n0U0aDehy0S5knV8wiOQSpT0Y77vwPZN.Pq.H91p5hVO1",
    ),
];

pub(super) fn htpasswd(name: &str, users: &[(&str, &str)]) -> Value {
    let lines = users
        .iter()
        .map(|(user, hash)| format!("{user}:{hash}\r\n\n"));
    let text = "# users\n".to_owned() + &lines.collect::<String>();
    data("Secret", name, &[("auth", &text)])
}

fn login(url: &str, credentials: &str) -> Request {
    request("GET", url, &[]).header("Authorization", &format!("Basic {}", base64(credentials)))
}

#[test]
fn passwords_are_checked() {
    play(async |stage| {
        let objects = |users| {
            let (basic, secret) = ("auth-type: basic", "auth-secret: users");
            let list = "allowlist-source-range: 127.0.0.2";
            [
                htpasswd("users", users),
                data("Secret", "map", &HASHES[..1]),
                htpasswd("foreign", &HASHES),
                objects::in_namespace("else", htpasswd("foreign", &HASHES)),
                site(
                    "file",
                    &[basic, secret, "auth-realm: Staff only - ask #ops"],
                ),
                site(
                    "map",
                    &[
                        basic,
                        "auth-secret: default/map",
                        "auth-secret-type: auth-map",
                    ],
                ),
                site("any", &[basic, secret, list, "satisfy: any"]),
                site("all", &[basic, secret, list]),
                site("cors", &[basic, secret, "enable-cors: true"]),
                site("missing", &[basic, "auth-secret: missing"]),
                site("nameless", &[basic]),
                site("digest", &["auth-type: digest", secret]),
                site("foreign", &[basic, "auth-secret: else/foreign"]),
                annotated("rewritten", &[basic, secret, "rewrite-target: /private"])
                    .prefix("rewritten.test", "/", "web")
                    .build(),
            ]
        };
        stage.apply(objects(&HASHES)).await?;
        stage
            .get("file.test/")
            .await?
            .is("401")
            .has("www-authenticate", "Basic realm=\"Staff only - ask #ops\"");
        for (user, hash) in HASHES {
            stage
                .send(login("file.test/", &format!("{user}:secret")))
                .await?
                .is("web")
                .sent("authorization", "");
            for wrong in ["Secret", "", "secret ", hash] {
                stage
                    .send(login("file.test/", &format!("{user}:{wrong}")))
                    .await?
                    .is("401");
            }
        }
        stage
            .get_with("file.test/", &["Authorization: Basic !!!"])
            .await?
            .is("401");
        for (url, credentials, outcome) in [
            ("file.test/", "nobody:secret", "401"),
            ("map.test/", "apr1:secret", "web"),
            ("map.test/", "bcrypt:secret", "401"),
            ("any.test/", "apr1:secret", "web"),
            ("all.test/", "apr1:secret", "403"),
            ("missing.test/", "apr1:secret", "503"),
            ("nameless.test/", "apr1:secret", "503"),
            ("digest.test/", "apr1:secret", "503"),
            ("foreign.test/", "apr1:secret", "503"),
        ] {
            stage.send(login(url, credentials)).await?.is(outcome);
        }
        let insider = stage.replica.http().from_source([127, 0, 0, 2]);
        stage.get_via(&insider, "any.test/").await?.is("web");
        stage.get_via(&insider, "all.test/").await?.is("401");
        // A browser sends no password with a preflight.
        stage
            .send(request(
                "OPTIONS",
                "cors.test/",
                &["Origin: https://x.test"],
            ))
            .await?
            .is("204");
        stage
            .expect(&[
                ("any.test/", "401"),
                ("file.test/.well-known/acme-challenge/token", "web"),
                ("file.test/.well-known/acme-challenge/../../x", "401"),
                ("file.test/x/.well-known/acme-challenge/token", "401"),
            ])
            .await?;
        for url in [
            "file.test/.well-known/acme-challenge/..%2f..%2fx",
            "file.test/.well-known/acme-challenge/..;/..;/x",
            "rewritten.test/.well-known/acme-challenge/token",
        ] {
            let response = stage.get(url).await?.response;
            let path = response.echoed().map(|it| it.path).ok();
            stage.check(
                path.as_deref()
                    .is_none_or(|it| it == "/.well-known/acme-challenge/token"),
                (url, &path),
            );
        }

        stage.apply(objects(&HASHES[1..])).await?;
        stage
            .send(login("file.test/", "apr1:secret"))
            .await?
            .is("401");
        stage
            .send(login("file.test/", "sha1:secret"))
            .await?
            .is("web");
        Ok(())
    });
}

#[test]
fn the_operator_can_allow_other_namespaces_and_ignore_snippets() {
    play_with(
        |launch| {
            launch
                .switch("allow-cross-namespace")
                .switch("ignore-snippets")
        },
        async |stage| {
            stage
                .apply([
                    objects::in_namespace("else", htpasswd("users", &HASHES)),
                    site("foreign", &["auth-type: basic", "auth-secret: else/users"]),
                    site(
                        "snippet",
                        &[
                            "configuration-snippet: return 418;",
                            "enable-modsecurity: true",
                            "upstream-vhost: kept",
                        ],
                    ),
                ])
                .await?;
            stage.get("foreign.test/").await?.is("401");
            stage
                .send(login("foreign.test/", "apr1:secret"))
                .await?
                .is("web");
            stage.get("snippet.test/").await?.sent("host", "kept");
            Ok(())
        },
    );
}

/// Answers with the status that the client's `x-verdict` asks for.
fn judge(request: &http::Request<Incoming>) -> Result<Reply> {
    let verdict = request.headers().get("x-verdict");
    let status = verdict.map_or(Ok("401"), |it| it.to_str())?.parse()?;
    reply(
        status,
        &[
            "x-user: alice",
            "x-private: 1",
            "set-cookie: session=1",
            "www-authenticate: Bearer",
            "location: /else",
        ],
    )
}

#[test]
fn a_server_decides_who_may_pass() {
    play(async |stage| {
        let (sender, mut asked) = mpsc::unbounded_channel();
        let server = mock::start(None, move |request| {
            let answer = judge(&request);
            _ = sender.send(request.into_parts().0);
            async { answer }
        })
        .await?;
        let url = format!("auth-url: http://{server}/check?for=$host");
        stage
            .apply([
                site(
                    "guarded",
                    &[
                        &url,
                        "auth-response-headers: X-User, X-Role,",
                        "auth-always-set-cookie: true",
                    ],
                ),
                site(
                    "tuned",
                    &[
                        &url,
                        "auth-method: POST",
                        "auth-proxy-set-headers: asking",
                        "auth-request-redirect: /back",
                    ],
                ),
                data("ConfigMap", "asking", &[("X-Asker", "$host")]),
                site("signin", &[&url, "auth-signin: https://login.test/start"]),
                site(
                    "param",
                    &[
                        &url,
                        "auth-signin: https://login.test/start?a=1",
                        "auth-signin-redirect-param: next",
                    ],
                ),
                site(
                    "own",
                    &[
                        &url,
                        "auth-signin: https://$host/oauth2/start?rd=$escaped_request_uri",
                    ],
                ),
                site("down", &[&format!("auth-url: http://{}/", mock::vacant())]),
            ])
            .await?;

        let forged = [
            "x-verdict: 204",
            "X-User: root",
            "X-Role: root",
            "Cookie: a=1",
            "X-Original-URL: /forged",
        ];
        let seen = stage
            .send(request("POST", "guarded.test/a?b=1", &forged).body("body"))
            .await?
            .sent("x-user", "alice")
            .sent("x-role", "")
            .sent("x-private", "")
            .has("set-cookie", "session=1");
        stage.check(seen.response.echoed()?.body_length == 4, &seen.response);
        stage
            .get_with("tuned.test/", &["x-verdict: 200"])
            .await?
            .is("web");
        for (method, target, headers) in [
            (
                "GET",
                "/check?for=guarded.test",
                &[
                    ("x-original-url", "http://guarded.test/a?b=1"),
                    ("x-original-method", "POST"),
                    ("x-auth-request-redirect", "/a?b=1"),
                    ("x-forwarded-for", "127.0.0.1"),
                    ("cookie", "a=1"),
                ][..],
            ),
            (
                "POST",
                "/check?for=tuned.test",
                &[
                    ("x-asker", "tuned.test"),
                    ("x-auth-request-redirect", "/back"),
                ],
            ),
        ] {
            let head = asked.try_recv()?;
            stage.check(head.method == method && head.uri == target, &head);
            stage.check(
                head.headers
                    .get("content-length")
                    .is_none_or(|it| it == "0"),
                &head,
            );
            for (name, value) in headers {
                stage.check(
                    head.headers.get_all(*name).iter().eq([value]),
                    (name, &head),
                );
            }
        }

        stage
            .get("guarded.test/")
            .await?
            .is("401")
            .has("www-authenticate", "Bearer")
            .has("set-cookie", "session=1");
        for (verdict, outcome) in [
            ("403", "403"),
            ("302", "500"),
            ("404", "500"),
            ("503", "500"),
        ] {
            stage
                .get_with("signin.test/", &[&format!("x-verdict: {verdict}")])
                .await?
                .is(outcome);
        }
        for (url, location) in [
            (
                "signin.test/a?b=1&c",
                "https://login.test/start?rd=http://signin.test%2Fa%3Fb%3D1%26c",
            ),
            (
                "param.test/a",
                "https://login.test/start?a=1&next=http://param.test%2Fa",
            ),
            ("own.test/a", "https://own.test/oauth2/start?rd=%2Fa"),
        ] {
            stage.get(url).await?.redirects("302", location);
        }
        stage.get("down.test/").await?.is("500");
        stage
            .get_with(
                "guarded.test/.well-known/acme-challenge/token",
                &["X-User: root"],
            )
            .await?
            .sent("x-user", "");
        Ok(())
    });
}

#[test]
fn a_client_may_leave_while_a_server_is_asked_over_tls() {
    play(async |stage| {
        let identity = Certificate::new(&["auth.test"])?;
        let tls = certificate::server_config(&identity.chain_pem, &identity.key_pem)?;
        let (sender, mut asked) = mpsc::unbounded_channel();
        let server = mock::start(Some(tls), move |request| {
            let (release, released) = tokio::sync::oneshot::channel::<()>();
            _ = sender.send(release);
            async move {
                _ = released.await;
                judge(&request)
            }
        })
        .await?;
        let url = format!("auth-url: https://{server}/");
        stage
            .apply([site(
                "slow",
                &[&url, "enable-cors: true", "limit-rps: 1000"],
            )])
            .await?;
        for reset in [false, true] {
            let mut client = tokio::net::TcpStream::connect(stage.replica.addresses().http).await?;
            client
                .write_all(b"GET / HTTP/1.1\r\nHost: slow.test\r\n\r\n")
                .await?;
            let _waiting = asked.recv().await;
            if reset {
                client.set_zero_linger()?;
            }
            drop(client);
            stage.get("neighbour.test/").await?.is("web");
        }
        for (verdict, outcome) in [("x-verdict: 200", "web"), ("x-verdict: 401", "401")] {
            let headers = [verdict];
            let release = async { drop(asked.recv().await) };
            let (seen, ()) = tokio::join!(stage.get_with("slow.test/", &headers), release);
            seen?.is(outcome).has("access-control-allow-origin", "*");
        }
        Ok(())
    });
}
