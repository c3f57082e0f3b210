use std::process::Command;

use anyhow::{Result, ensure};
use holdfast_testkit::{
    Certificate, Launch, Manifests, Replica, eventually, isolated, objects, tools,
};

use super::{output, secure};
use crate::annotations::{
    annotated,
    authority::Authority,
    data,
    stage::{play, play_with},
};
use crate::openssl;
use crate::support::{Installation, await_holder, await_one_digest, backends};

/// What `openssl s_client` prints of one request. Its files are in `folder`.
async fn connect(replica: &Replica, folder: &Manifests, host: &str, flags: &str) -> Result<String> {
    let request = format!(r"GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    let address = replica.addresses().https;
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!(r#"printf '{request}' | "$0" s_client -ign_eof -connect {address} -servername {host} {flags} 2>&1; true"#));
    shell.arg(tools::OPENSSL.path()?).current_dir(folder.path());
    output(shell).await
}

async fn resumes(replica: &Replica, folder: &Manifests, host: &str, flags: &str) -> Result<bool> {
    let text = connect(replica, folder, host, &format!("-sess_in session {flags}")).await?;
    ensure!(text.contains("HTTP/1.1 200"), "{text}");
    Ok(text.contains("Reused, "))
}

#[test]
fn a_session_resumes_on_another_replica_but_not_for_another_host() {
    isolated(async {
        let installation = Installation::start().await?;
        let (_web, mut all) = backends(&["web"]).await?;
        for name in ["a", "b"] {
            all.extend([
                objects::tls_secret(name, &Certificate::new(&[&format!("{name}.test")])?),
                secure(name, name, &[]),
            ]);
        }
        all.extend([
            data(
                "Secret",
                "ca",
                &[("ca.crt", &Authority::new("ours")?.pem())],
            ),
            objects::tls_secret("both", &Certificate::new(&["*.test"])?),
            secure("beside", "both", &[]),
            secure("open", "both", &[]),
            secure("mutual", "both", &["auth-tls-secret: default/ca"]),
        ]);
        // One gets the certificates at run time, and the other from its files.
        let mut replicas = installation.replicas(&["one"], |it| it).await?;
        installation.cluster.apply(all).await?;
        replicas[0].await_route("mutual.test", "/", "308").await?;
        replicas.extend(installation.replicas(&["two"], |it| it).await?);
        await_one_digest(&replicas).await?;
        let folder = Manifests::new()?;
        for version in ["-tls1_2", "-tls1_3"] {
            let save = format!("-sess_out session {version}");
            eventually("the replicas have the same keys", async || {
                connect(&replicas[0], &folder, "a.test", &save).await?;
                ensure!(resumes(&replicas[1], &folder, "a.test", version).await?);
                Ok(())
            })
            .await?;
            ensure!(
                !resumes(&replicas[1], &folder, "b.test", version).await?,
                "{version} crosses hosts"
            );
            connect(&replicas[0], &folder, "open.test", &save).await?;
            for replica in &replicas {
                ensure!(
                    !resumes(replica, &folder, "beside.test", version).await?,
                    "{version} crosses the hosts of one certificate"
                );
            }
            let text = connect(
                &replicas[1],
                &folder,
                "mutual.test",
                &format!("-sess_in session {version}"),
            )
            .await?;
            ensure!(
                !text.contains("HTTP/1.1 200"),
                "{version} skips the check: {text}"
            );
        }
        Ok(())
    });
}

/// Whether a session that `from` began resumes for `to`, in each version of TLS.
async fn crosses(replica: &Replica, from: &str, to: &str) -> Result<[bool; 2]> {
    let (folder, mut outcomes) = (Manifests::new()?, [false; 2]);
    for (outcome, version) in outcomes.iter_mut().zip(["-tls1_2", "-tls1_3"]) {
        connect(
            replica,
            &folder,
            from,
            &format!("-sess_out session {version}"),
        )
        .await?;
        let has_session = folder.path().join("session").exists();
        *outcome = has_session && resumes(replica, &folder, to, version).await?;
        _ = std::fs::remove_file(folder.path().join("session"));
    }
    Ok(outcomes)
}

#[test]
fn no_session_crosses_the_hosts_of_a_shared_a_wildcard_or_the_default_certificate() {
    let flags = |it: Launch| {
        it.flag("default-certificate", "default/usual")
            .flag("max-isolated-tls-hosts", "20")
    };
    play_with(flags, async |stage| {
        let plain = |host: &str| objects::ingress(host, host, "web");
        let mut all = vec![
            objects::tls_secret("usual", &Certificate::new(&["*.usual.test"])?),
            objects::tls_secret("many", &Certificate::new(&["*.test"])?),
            objects::tls_secret("wild", &Certificate::new(&["*.wild.test"])?),
            annotated("wild", &[])
                .prefix("*.wild.test", "/", "web")
                .tls(&["*.wild.test"], "wild")
                .build(),
        ];
        all.extend(["a.wild.test", "b.wild.test", "a.usual.test", "b.usual.test"].map(plain));
        all.extend((0..20).map(|it| secure(&format!("host-{it}"), "many", &[])));
        stage.apply(all.clone()).await?;
        for (from, to) in [
            ("host-0.test", "host-1.test"),
            ("a.wild.test", "b.wild.test"),
            ("a.wild.test", "c.wild.test"),
            ("a.usual.test", "b.usual.test"),
        ] {
            // HAProxy 3.0 cannot tell a session's host, so it resumes none.
            let own = crosses(&stage.replica, from, from).await?;
            stage.check(own == [stage.is_current; 2], (from, own));
            let other = crosses(&stage.replica, from, to).await?;
            stage.check(other == [false; 2], (from, to, other));
        }
        all.push(secure("one-too-many", "many", &[]));
        stage.apply(all).await?;
        stage
            .replica
            .await_log(&["more than 20 hosts", "many"])
            .await?;
        let shared = crosses(&stage.replica, "host-0.test", "host-1.test").await?;
        stage.check(shared == [stage.is_current; 2], shared);
        Ok(())
    });
}

#[test]
fn keys_rotate_alike_with_no_holder_and_the_old_ones_are_gone() {
    isolated(async {
        let installation = Installation::start().await?;
        let (_web, mut all) = backends(&["web"]).await?;
        all.extend([
            objects::tls_secret("a", &Certificate::new(&["a.test"])?),
            secure("a", "a", &[]),
        ]);
        installation.cluster.apply(all).await?;
        let replicas = installation
            .replicas(&["one", "two"], |it| it.flag("tls-ticket-rotation", "2s"))
            .await?;
        await_holder(&replicas).await?;
        let folder = Manifests::new()?;
        let share = async || {
            connect(&replicas[0], &folder, "a.test", "-sess_out session").await?;
            ensure!(resumes(&replicas[1], &folder, "a.test", "").await?);
            Ok(())
        };
        eventually("the replicas have the same keys", &share).await?;
        installation.take_lease().await?;
        for _ in 0..2 {
            eventually("the ticket's key is gone from both", async || {
                for replica in &replicas {
                    ensure!(!resumes(replica, &folder, "a.test", "").await?);
                }
                Ok(())
            })
            .await?;
            eventually("they have the same keys still", &share).await?;
        }
        assert_eq!(replicas[0].status().await?.haproxy()?.reloads, 0);
        Ok(())
    });
}

#[test]
fn a_name_has_an_rsa_and_an_ecdsa_certificate_side_by_side() {
    play(async |stage| {
        let folder = Manifests::new()?;
        let secrets = [
            objects::tls_secret("rsa", &openssl::rsa(2048, "a.test")?),
            objects::tls_secret("ecdsa", &Certificate::new(&["a.test"])?),
        ];
        for offered in [&["rsa"][..], &["rsa", "ecdsa"], &["ecdsa"]] {
            let ingress = annotated("a", &[]).prefix("a.test", "/", "web");
            let ingress = offered
                .iter()
                .fold(ingress, |it, secret| it.tls(&["a.test"], secret));
            stage
                .apply(secrets.iter().cloned().chain([ingress.build()]))
                .await?;
            for (secret, algorithms) in [
                ("rsa", "rsa_pss_rsae_sha256"),
                ("ecdsa", "ecdsa_secp256r1_sha256"),
            ] {
                let text = connect(
                    &stage.replica,
                    &folder,
                    "a.test",
                    &format!("-sigalgs {algorithms} -tls1_3"),
                )
                .await?;
                let is_served = text.contains("HTTP/1.1 200") && text.contains("a.test\n");
                ensure!(
                    is_served || !offered.contains(&secret),
                    "{secret} of {offered:?}: {text}"
                );
            }
        }
        Ok(())
    });
}
