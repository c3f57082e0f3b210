//! `auth-tls-*`: who is let in, and what the backend is told.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use holdfast_testkit::{Certificate, objects, tools};
use serde_json::Value;

use super::authority::Authority;
use super::stage::{Stage, annotated, data, play, request};

/// All hosts share one server certificate, which is when clients reuse connections and sessions.
fn host(name: &str, annotations: &[&str]) -> Value {
    let host = format!("{name}.test");
    annotated(name, annotations)
        .prefix(&host, "/", "web")
        .tls(&[&host], "tls")
        .build()
}

#[test]
fn clients_are_checked_by_their_certificates() {
    play(async |stage| {
        let ours = Authority::new("ours")?;
        let (alice, bob) = (ours.issue("alice", 1)?, ours.issue("bob", 2)?);
        let stranger = Authority::new("ours")?.issue("alice", 1)?;
        let chained = Certificate::new(&["carol"])?;
        let server = Certificate::new(&["*.test"])?;
        let ca = "auth-tls-secret: default/ca";
        let objects = |revoked| -> Result<_> {
            Ok([
                objects::tls_secret("tls", &server),
                data(
                    "Secret",
                    "ca",
                    &[("ca.crt", &(ours.pem() + &chained.root_pem))],
                ),
                data(
                    "Secret",
                    "listed",
                    &[("ca.crt", &ours.pem()), ("ca.crl", &ours.revoke(revoked)?)],
                ),
                data("Secret", "junk", &[("ca.crt", "junk")]),
                host("open", &[]),
                host("on", &[ca, "auth-tls-verify-depth: 2"]),
                annotated("sibling", &[])
                    .prefix("on.test", "/sibling", "other")
                    .build(),
                host("plain", &[ca, "ssl-redirect: false"]),
                host("off", &[ca, "auth-tls-verify-client: off"]),
                host("optional", &[ca, "auth-tls-verify-client: optional"]),
                host("lax", &[ca, "auth-tls-verify-client: optional_no_ca"]),
                host(
                    "named",
                    &[
                        ca,
                        "auth-tls-match-cn: CN=(alice|carol)",
                        "auth-tls-pass-certificate-to-upstream: true",
                    ],
                ),
                host("page", &[ca, "auth-tls-error-page: https://help.test/"]),
                host("listed", &["auth-tls-secret: default/listed"]),
                host("junk", &["auth-tls-secret: default/junk"]),
                host("missing", &["auth-tls-secret: default/missing"]),
            ])
        };
        stage.apply(objects(2)?).await?;
        let visit = async |name: &str, identity: Option<&Certificate>| {
            let target = stage.replica.https(&format!("{name}.test"));
            let target = identity
                .into_iter()
                .fold(target, |it, identity| it.with_identity(identity));
            let forged = [
                "ssl-client-verify: SUCCESS",
                "ssl-client-subject-dn: CN=root",
                "ssl-client-cert: forged",
            ];
            stage
                .send_via(&target, request("GET", &format!("{name}.test/"), &forged))
                .await
        };
        for (name, outcomes) in [
            ("on", ["400", "web", "web", "400"]),
            ("off", ["web", "web", "web", "web"]),
            ("optional", ["web", "web", "web", "400"]),
            ("lax", ["web", "web", "web", "web"]),
            ("named", ["400", "web", "403", "400"]),
            ("page", ["302", "web", "web", "302"]),
            ("listed", ["400", "web", "400", "400"]),
            ("junk", ["503"; 4]),
            ("missing", ["503"; 4]),
        ] {
            for (identity, outcome) in [None, Some(&alice), Some(&bob), Some(&stranger)]
                .into_iter()
                .zip(outcomes)
            {
                visit(name, identity).await?.is(outcome);
            }
        }
        visit("on", Some(&chained)).await?.is("web");
        visit("on", Some(&alice))
            .await?
            .sent("ssl-client-verify", "SUCCESS")
            .sent("ssl-client-subject-dn", "CN=alice")
            .sent("ssl-client-issuer-dn", "CN=ours")
            .sent("ssl-client-cert", "");
        let escape = |c: char| match c {
            ' ' | '\n' | '+' | '/' | '=' => format!("%{:02X}", u32::from(c)),
            _ => c.to_string(),
        };
        let pem: String = alice.chain_pem.chars().map(escape).collect();
        visit("named", Some(&alice))
            .await?
            .sent("ssl-client-cert", &pem);
        visit("optional", None)
            .await?
            .sent("ssl-client-verify", "NONE")
            .sent("ssl-client-subject-dn", "");
        visit("lax", Some(&stranger))
            .await?
            .sent("ssl-client-verify", "FAILED");
        visit("page", None)
            .await?
            .has("location", "https://help.test/");
        stage.get_tls("on.test/sibling").await?.is("400");
        stage.get("on.test/").await?.is("308");
        stage.get("plain.test/").await?.is("308");
        stage
            .get("on.test/.well-known/acme-challenge/token")
            .await?
            .is("web");
        for sni in ["open.test", "lax.test", "127.0.0.1"] {
            let target = stage.replica.https(sni).with_identity(&alice);
            stage.get_via(&target, "on.test/").await?.is("421");
        }

        stage.apply(objects(1)?).await?;
        visit("listed", Some(&alice)).await?.is("400");
        visit("listed", Some(&bob)).await?.is("web");
        Ok(())
    });
}

/// One request by `openssl s_client`, which unlike rustls offers a session to any name.
fn s_client(stage: &Stage, folder: &Path, host: &str, flags: &str) -> Result<String> {
    let input = folder.join("request");
    std::fs::write(
        &input,
        format!("GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"),
    )?;
    let output = Command::new(tools::OPENSSL.path()?)
        .args(["s_client", "-ign_eof", "-servername", host, "-connect"])
        .arg(stage.replica.addresses().https.to_string())
        .args(flags.split_whitespace())
        .current_dir(folder)
        .stdin(std::fs::File::open(input)?)
        .output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let lines = text
        .lines()
        .filter_map(|line| match line.split_once("HTTP/1.1 ") {
            Some((_, status)) => status.get(..3),
            None => ["New", "Reused"]
                .into_iter()
                .find(|it| line.starts_with(&format!("{it}, "))),
        });
    Ok(lines.collect::<Vec<_>>().join(" "))
}

#[test]
fn a_session_is_worth_nothing_to_another_host_or_after_revocation() {
    play(async |stage| {
        let (ours, theirs) = (Authority::new("ours")?, Authority::new("theirs")?);
        let server = Certificate::new(&["*.test"])?;
        let objects = |revoked| -> Result<_> {
            Ok([
                objects::tls_secret("tls", &server),
                data(
                    "Secret",
                    "ours",
                    &[("ca.crt", &ours.pem()), ("ca.crl", &ours.revoke(revoked)?)],
                ),
                data("Secret", "theirs", &[("ca.crt", &theirs.pem())]),
                host("ours", &["auth-tls-secret: default/ours"]),
                host("theirs", &["auth-tls-secret: default/theirs"]),
            ])
        };
        stage.apply(objects(9)?).await?;
        let folder = tempfile::tempdir()?;
        let alice = ours.issue("alice", 1)?;
        std::fs::write(
            folder.path().join("alice"),
            alice.chain_pem + &alice.key_pem,
        )?;
        let visit = |host, version: &str, flags| {
            let flags = format!("-{version} {flags} {version}");
            // HAProxy 3.0 gives no session to offer.
            let offer = format!("-sess_in {version}");
            let has_session = folder.path().join(version).exists();
            let flags = flags.replace(&offer, if has_session { &offer } else { "" });
            s_client(stage, folder.path(), host, &flags)
        };
        for version in ["tls1_2", "tls1_3"] {
            let first = visit("ours.test", version, "-cert alice -sess_out")?;
            stage.check(first == "New 200", (version, first));
            let again = visit("ours.test", version, "-cert alice -sess_in")?;
            stage.check(again.ends_with("200"), (version, again));
            let elsewhere = visit("theirs.test", version, "-sess_in")?;
            stage.check(
                elsewhere.ends_with("400") || elsewhere.ends_with("421"),
                (version, elsewhere),
            );
        }
        stage.apply(objects(1)?).await?;
        for version in ["tls1_2", "tls1_3"] {
            let revoked = visit("ours.test", version, "-cert alice -sess_in")?;
            stage.check(revoked == "New 400", (version, revoked));
        }
        Ok(())
    });
}
