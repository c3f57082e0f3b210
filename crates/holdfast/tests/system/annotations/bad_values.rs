//! Empty, wordy, quoted, huge and arbitrary values hurt only their own Ingress.

use anyhow::{Context, Result};
use holdfast_testkit::{Certificate, objects};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::Value;

use super::lifecycle::{SETS, references};
use super::stage::{PREFIX, Stage, annotated, play, site};

/// A row of the reference page.
pub(super) struct Key {
    pub(super) name: String,
    pub(super) has_effect: bool,
    guards_access: bool,
}

pub(super) fn keys() -> Vec<Key> {
    let page = holdfast_control_plane::annotation_reference();
    let rows = page.lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("| `")?.split_once('`')?;
        Some(Key {
            name: name.to_owned(),
            has_effect: rest.matches(" |").count() > 2,
            guards_access: rest.starts_with(" 🔒"),
        })
    });
    rows.collect()
}

/// An Ingress with `value` under `key`, among the valid annotations that make the key count.
fn among_valid(stage: &Stage, name: &str, key: &str, value: &str) -> objects::Ingress {
    let is_key = |line: &&str| line.split(':').next() == Some(key);
    let set = SETS.iter().find(|(_, lines)| lines.iter().any(is_key));
    let lines = set.map_or(&[][..], |(_, lines)| lines).iter();
    let fill = |line: &&str| {
        line.replace("{n}", "2")
            .replace("{auth}", &stage.other.address().to_string())
    };
    let lines: Vec<_> = lines.map(fill).collect();
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    annotated(name, &lines).annotation(&format!("{PREFIX}{key}"), value)
}

/// What the neighbour's client and backend see, apart from what each request has of its own.
async fn neighbour(stage: &Stage) -> Result<String> {
    let mut response = stage.get("neighbour.test/a?b").await?.response;
    let mut echoed = response.echoed()?;
    echoed.headers.remove("x-request-id");
    response.headers.retain(|(name, _)| name != "date");
    Ok(format!("{:?} {echoed:?}", response.headers))
}

#[test]
fn a_bad_value_closes_its_route_if_it_guards_access_and_is_dropped_if_not() {
    play(async |stage| {
        let before = neighbour(stage).await?;
        let code = |key: &Key| {
            key.name.ends_with("snippet")
                || ["enable-modsecurity", "enable-owasp-core-rules"].contains(&&*key.name)
        };
        let keys = keys();
        let huge = "x".repeat(5000);
        for value in ["", "yes (please), if you would", "\"true\"", &huge] {
            let ingress = |key: &Key| site(&key.name, &[&format!("{}: {value}", key.name)]);
            stage.apply(keys.iter().map(ingress)).await?;
            for key in &keys {
                // Words and quotes make a sound pattern, which then has no certificate to match.
                let is_sound = key.name == "auth-tls-match-cn" && (1..100).contains(&value.len());
                let url = format!("{}.test/", key.name);
                let outcome = match key.name.starts_with("auth-tls") {
                    true => stage.get_tls(&url).await?.response.outcome(),
                    false => stage.get(&url).await?.response.outcome(),
                };
                let expected: &[&str] = match (key.guards_access, code(key)) {
                    _ if is_sound || (code(key) && value.is_empty()) => &["web", "503"],
                    _ if key.name == "canary" => &["404", "503"],
                    (true, _) | (_, true) => &["503"],
                    _ => &["web"],
                };
                stage.check(
                    expected.contains(&&*outcome),
                    format!("{}: {value:.30} gives {outcome}", key.name),
                );
            }
            stage.check(
                neighbour(stage).await? == before,
                "the neighbour has changed",
            );
        }
        stage
            .replica
            .await_log(&["allowlist-source-range", "not an address"])
            .await?;

        let literal = r#"a "b" #c \d; %[src] 'e'"#;
        stage
            .apply([
                site(
                    "unused",
                    &[
                        "enable-modsecurity: false",
                        "proxy-buffer-size: 8k",
                        "limit-rate: 5",
                        "no-such-key: 1",
                    ],
                ),
                site(
                    "literal",
                    &[
                        "rewrite-target: /x",
                        &format!("x-forwarded-prefix: {literal}"),
                    ],
                ),
                site("split", &["upstream-vhost: a\r\nX-Injected: 1"]),
                site("variable", &["upstream-vhost: ${HOME}"]),
            ])
            .await?;
        stage.get("unused.test/").await?.is("web");
        stage
            .get("literal.test/")
            .await?
            .sent("x-forwarded-prefix", literal);
        stage
            .get("split.test/")
            .await?
            .sent("host", "split.test")
            .sent("x-injected", "");
        stage
            .get("variable.test/")
            .await?
            .sent("host", "variable.test");
        Ok(())
    });
}

/// What means something to HAProxy, its socket, Lua, JSON, a regex or a template. None names a server.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\r\n", "\n\n", "\t", " ", "\0", "\u{7f}", "\"", "'", "`", "#", "\\", ";", ",", ":", "=", "<<",
    "${X}", "$", "$1", "$9", "$host", "$http_x", "$cookie_a", "$arg_a", "$request_uri", "%[src]", "%", "%s",
    "%00", "%2f", "(", ")", "(.*)", "[", "]", "]]", "[a-z]", "{", "}", "{2}", "{99999}", "*", "+", "?", "|", "^", ".",
    "..", "(?i)", "(?=a)", "(?<=a+)", "(?<n>a)", "\\1", "\\d", "\\p{L}", "\\u{100}", "\\x{100}", "\\h", "\\K", "(*ACCEPT)",
    "(?x)", "(?u)", "[z-a]", "[\\w-.]", "[:a:]", "\\b", "\\Q", "{2,1}",
    "/", "/", "/a", "a", "a", "B", "-", "_", "@", "!", "&", "é", "\u{2028}", "😀", "0", "1", "-1", "4294967296", "true", "null",
];

fn text(random: &mut StdRng) -> Result<String> {
    let length = *[1, 1, 2, 2, 3, 4, 8].choose(random).context("no length")?;
    let start = *["", "/"].choose(random).context("no start")?;
    let pieces = (0..length).filter_map(|_| PIECES.choose(random).copied());
    Ok([start].into_iter().chain(pieces).collect())
}

#[test]
fn haproxy_accepts_arbitrary_text_and_the_neighbour_is_unchanged() {
    play(async |stage| {
        let seed = std::env::var("HOLDFAST_TEST_SEED").map_or(Ok(7), |it| it.parse())?;
        let random = &mut StdRng::seed_from_u64(seed + u64::from(stage.is_current));
        let before = neighbour(stage).await?;
        let certificate = Certificate::new(&["*.test"])?;
        let keys = keys();
        for _ in 0..3 {
            let mut all: Vec<Value> = references(2, &certificate.root_pem)?.to_vec();
            all.push(objects::tls_secret("tls", &certificate));
            let mut hosts = Vec::new();
            for key in &keys {
                let host = format!("{}.test", key.name);
                let ingress = among_valid(stage, &key.name, &key.name, &text(random)?);
                all.push(ingress.prefix(&host, "/", "web").build());
                if key.name.contains("canary") {
                    all.push(objects::ingress(
                        &format!("main-{}", key.name),
                        &host,
                        "web",
                    ));
                }
                hosts.push(host);
            }
            for index in 0..60 {
                let (name, odd) = (
                    format!("text-{index}"),
                    text(random)?.replace('/', "") + "a.test",
                );
                let kind = ["Exact", "Prefix", "ImplementationSpecific"][index % 3];
                let regex = format!("use-regex: {}", index % 2 == 0);
                let (host, path) = (format!("{name}.test"), format!("/{}", text(random)?));
                all.push(
                    annotated(&name, &[&regex])
                        .rule(&host, kind, &path, "other")
                        .build(),
                );
                all.push(
                    annotated(&format!("host-{index}"), &[])
                        .prefix(&odd, "/", "other")
                        .tls(&[&odd], "tls")
                        .build(),
                );
                hosts.push(host);
            }
            for index in 0..200 {
                let host = format!("regex-{}.test", index / 20);
                let ingress = annotated(&format!("regex-{index}"), &["use-regex: true"]);
                all.push(
                    ingress
                        .implementation_specific(&host, &format!("/x{}", text(random)?), "other")
                        .build(),
                );
                hosts.extend((index % 20 == 0).then_some(host));
            }
            stage.apply(all).await?;
            for host in &hosts {
                // A script that fails answers 500.
                let response = stage
                    .get_with(&format!("{host}/a?a=1"), &["X-2: a", "Cookie: a=1"])
                    .await?
                    .response;
                stage.check(response.status != 500, (seed, host, response.text()));
            }
            stage.check(
                neighbour(stage).await? == before,
                (seed, "the neighbour has changed"),
            );
            let haproxy = stage.replica.status().await?.0["haproxy"].take();
            stage.check(
                haproxy["rejected"] == serde_json::json!([]),
                (seed, haproxy),
            );
        }
        let log = stage.replica.log();
        let errors: Vec<_> = log
            .lines()
            .filter(|it| it.contains(".lua:"))
            .take(5)
            .collect();
        stage.check(errors.is_empty(), (seed, errors));
        Ok(())
    });
}
