//! Rewrites, regular expressions, aliases and redirects.

use holdfast_testkit::{Certificate, objects};

use super::stage::{annotated, play, play_with, request, site};

#[test]
fn paths_are_matched_and_rewritten() {
    play(async |stage| {
        let rule = |name, annotations, path| {
            annotated(name, annotations).implementation_specific(
                &format!("{name}.test"),
                path,
                "web",
            )
        };
        stage
            .apply([
                rule(
                    "strip",
                    &["rewrite-target: /$2", "x-forwarded-prefix: /app"],
                    "/app(/|$)(.*)",
                )
                .build(),
                rule("whole", &["rewrite-target: /fixed"], "/old").build(),
                rule("query", &["rewrite-target: /find?id=$1"], "/item/([0-9]+)").build(),
                rule(
                    "away",
                    &["rewrite-target: https://else.test/$1"],
                    "/go/(.*)",
                )
                .build(),
                rule("regex", &["use-regex: true"], "/v[0-9]+")
                    .implementation_specific("regex.test", "/v[0-9]+/admin$", "other")
                    .build(),
                annotated("plain", &[])
                    .prefix("regex.test", "/Case", "other")
                    .build(),
                site("lone-prefix", &["x-forwarded-prefix: /app"]),
                site("root", &["app-root: /home"]),
                site("alias", &["server-alias: one.test, *.two.test,taken.test"]),
                objects::ingress("taken", "taken.test", "other"),
                site(
                    "vhost",
                    &["upstream-vhost: $service_name.$namespace.svc:80"],
                ),
                site(
                    "both",
                    &[
                        "holdfast.dev/upstream-vhost: ours",
                        "upstream-vhost: theirs",
                    ],
                ),
                site(
                    "overruled",
                    &[
                        "holdfast.dev/force-ssl-redirect: false",
                        "force-ssl-redirect: true",
                    ],
                ),
                site(
                    "mended",
                    &[
                        "holdfast.dev/allowlist-source-range: 127.0.0.1",
                        "allowlist-source-range: junk",
                    ],
                ),
            ])
            .await?;
        for (url, target) in [
            ("strip.test/app/x/y?a=1&b=%20", "/x/y?a=1&b=%20"),
            ("strip.test/APP/Mixed", "/Mixed"),
            ("strip.test/app", "/"),
            ("strip.test/app/a%20b%3Fc", "/a%20b%3Fc"),
            ("whole.test/old/lost?kept", "/fixed?kept"),
            ("query.test/item/42", "/find?id=42"),
            ("query.test/item/42?a=1", "/find?id=42&a=1"),
            ("regex.test/V12/x", "/V12/x"),
        ] {
            stage.get(url).await?.at(target);
        }
        stage
            .get("strip.test/app/x")
            .await?
            .sent("x-forwarded-prefix", "/app");
        stage
            .get("lone-prefix.test/")
            .await?
            .sent("x-forwarded-prefix", "");
        stage
            .get("away.test/go/x?a=1")
            .await?
            .redirects("302", "https://else.test/x?a=1");
        stage.get("root.test/").await?.redirects("302", "/home");
        stage.get("one.test/").await?.sent("host", "one.test");
        stage
            .get("vhost.test/")
            .await?
            .sent("host", "web.default.svc:80")
            .sent("x-forwarded-host", "vhost.test");
        stage.get("both.test/").await?.sent("host", "ours");
        stage
            .expect(&[
                ("strip.test/apple", "404"),
                ("regex.test/v1/admin", "other"),
                ("regex.test/v1/admin/x", "web"),
                ("regex.test/x/v1", "404"),
                ("regex.test/Case", "other"),
                ("regex.test/case", "404"),
                ("root.test/home", "web"),
                ("a.two.test/", "web"),
                ("taken.test/", "other"),
                ("overruled.test/", "web"),
                ("mended.test/", "web"),
            ])
            .await
    });
}

#[test]
fn requests_are_redirected() {
    play_with(
        |launch| launch.flag("trusted-proxies", "127.0.0.9"),
        async |stage| {
            let secure = |name, annotations| {
                let host = format!("{name}.test");
                annotated(name, annotations)
                    .prefix(&host, "/", "web")
                    .tls(&[&host], "tls")
                    .build()
            };
            let www = |name, host| {
                annotated(name, &["from-to-www-redirect: true"])
                    .prefix(host, "/", "web")
                    .build()
            };
            stage
                .apply([
                    objects::tls_secret(
                        "tls",
                        &Certificate::new(&["tls.test", "off.test", "slash.test"])?,
                    ),
                    secure("tls", &[]),
                    secure("off", &["ssl-redirect: False"]),
                    secure("slash", &["preserve-trailing-slash: true"]),
                    site("force", &["force-ssl-redirect: True"]),
                    site("moved", &["permanent-redirect: https://new.test/here"]),
                    site(
                        "kept",
                        &[
                            "permanent-redirect: https://new.test$request_uri",
                            "permanent-redirect-code: 308",
                        ],
                    ),
                    site(
                        "odd",
                        &[
                            "permanent-redirect: https://new.test",
                            "permanent-redirect-code: 200",
                        ],
                    ),
                    site(
                        "found",
                        &[
                            "temporal-redirect: https://now.test/",
                            "permanent-redirect: https://new.test/",
                        ],
                    ),
                    site(
                        "see",
                        &[
                            "temporal-redirect: https://now.test/",
                            "temporal-redirect-code: 307",
                        ],
                    ),
                    www("bare", "bare.test"),
                    www("long", "www.long.test"),
                    www("pair", "pair.test"),
                    objects::ingress("own", "www.pair.test", "other"),
                ])
                .await?;
            for (url, status, location) in [
                ("tls.test:8080/a?b=1", "308", "https://tls.test/a?b=1"),
                ("slash.test/a/", "308", "https://slash.test/a/"),
                ("force.test/a", "308", "https://force.test/a"),
                ("moved.test/a?b", "301", "https://new.test/here"),
                ("kept.test/a?b", "308", "https://new.test/a?b"),
                ("odd.test/", "301", "https://new.test"),
                ("found.test/a", "302", "https://now.test/"),
                ("see.test/a", "307", "https://now.test/"),
                ("www.bare.test/a?b", "308", "http://bare.test/a?b"),
                ("long.test/a", "308", "http://www.long.test/a"),
            ] {
                stage.get(url).await?.redirects(status, location);
            }
            stage
                .get_tls("www.bare.test/a")
                .await?
                .redirects("308", "https://bare.test/a");
            stage.get_tls("force.test/").await?.is("web");
            let forwarded = request("GET", "force.test/", &["X-Forwarded-Proto: https"]);
            stage.send(forwarded.clone()).await?.is("308");
            let proxy = stage.replica.http().from_source([127, 0, 0, 9]);
            stage.send_via(&proxy, forwarded).await?.is("web");
            stage
                .expect(&[
                    ("off.test/", "web"),
                    ("www.pair.test/", "other"),
                    ("tls.test/.well-known/acme-challenge/token", "web"),
                    ("force.test/.well-known/acme-challenge/token", "web"),
                ])
                .await
        },
    );
}

#[test]
fn a_regex_that_backtracks_does_not_stall_another_host() {
    play(async |stage| {
        stage
            .apply([
                annotated("slow", &["use-regex: true"])
                    .implementation_specific("slow.test", "/(a+)+$", "web")
                    .build(),
                site("picky", &[]),
                annotated(
                    "picky-canary",
                    &[
                        "canary: true",
                        "canary-by-header: x-pick",
                        "canary-by-header-pattern: ^(a|aa)+$",
                    ],
                )
                .prefix("picky.test", "/", "other")
                .build(),
            ])
            .await?;
        stage.get("slow.test/aaa").await?.is("web");
        // Unbounded, either match would outlast the universe, and so the client's patience.
        let text = "a".repeat(200) + "!";
        let (url, header) = (format!("slow.test/{text}"), format!("x-pick: {text}"));
        for _ in 0..10 {
            let headers = [header.as_str()];
            let (path, picky, neighbour) = tokio::try_join!(
                stage.get(&url),
                stage.get_with("picky.test/", &headers),
                stage.get("neighbour.test/"),
            )?;
            stage.check(path.response.status != 200, &path.response);
            stage.check(picky.response.outcome() != "other", &picky.response);
            neighbour.is("web");
        }
        Ok(())
    });
}
