//! One CA from a race, and rotations that nobody notices.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use holdfast_testkit::{Load, Replica, certificate, isolated, objects};

use super::{invalid, register, review, secret, target};
use crate::annotations::site;
use crate::support::{Installation, await_holder, await_routes, each, haproxies, lease};

/// When the `leaf` or the `ca` runs out, by the replica's metric.
async fn expiry(replica: &Replica, which: &str) -> Result<u64> {
    let metrics = replica.admin().get("localhost", "/metrics").await?.text();
    let series =
        format!("holdfast_certificate_expiry_timestamp_seconds{{certificate=\"{which}\"}} ");
    let value = metrics.lines().find_map(|line| line.strip_prefix(&series));
    Ok(value
        .with_context(|| format!("no {series} in {metrics}"))?
        .parse::<f64>()? as u64)
}

#[test]
fn replicas_that_race_agree_on_one_ca_and_answer_with_no_leader() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        cluster.apply([lease()]).await?;
        installation.take_lease().await?;
        let spawn = |(identity, standby)| {
            let launch = installation.launch(identity)?.flag("standby", standby);
            launch.flag("webhook-configuration", "holdfast").spawn()
        };
        let replicas = [("a", "warm"), ("b", "warm"), ("c", "cold")].map(spawn);
        let replicas = replicas.into_iter().collect::<Result<Vec<_>>>()?;
        let configuration = register(&installation, &replicas).await?;

        let bundle = cluster.get(&secret()).await?["data"]["ca.crt"].take();
        let pem = base64::engine::general_purpose::STANDARD
            .decode(bundle.as_str().context("no ca.crt")?)?;
        assert_eq!(certificate::parse_chain(&String::from_utf8(pem)?)?.len(), 1);
        let stored = cluster.get(&configuration).await?;
        let chain = target(&replicas[0]).served_chain().await?;
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        for (index, replica) in replicas.iter().enumerate() {
            assert_eq!(
                stored["webhooks"][index]["clientConfig"]["caBundle"],
                bundle
            );
            assert_eq!(target(replica).served_chain().await?, chain);
            assert_eq!(review(replica, &invalid()).await?["allowed"], false);
            assert_eq!(review(replica, &site("fine", &[])).await?["allowed"], true);
            let mut foreign = invalid();
            foreign["spec"]["ingressClassName"] = "nginx".into();
            assert_eq!(review(replica, &foreign).await?["allowed"], true);
            assert!(!replica.status().await?.leads());
            for (which, days) in [("leaf", 365), ("ca", 3650)] {
                assert_eq!(
                    (expiry(replica, which).await? - now + 43_200) / 86_400,
                    days
                );
            }
        }
        Ok(())
    });
}

#[test]
fn rotations_break_no_admission_no_stream_and_no_request() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        let _web = installation.add_site("web").await?;
        let replicas = installation
            .replicas(&["a", "b"], |launch| {
                launch
                    .flag("webhook-configuration", "holdfast")
                    .flag("ca-validity", "28s")
                    .flag("cert-validity", "16s")
                    .flag("cert-lookahead", "12s")
            })
            .await?;
        await_holder(&replicas).await?;
        register(&installation, &replicas).await?;
        let before = haproxies(&replicas).await?;
        let load = Load::start(replicas.iter().map(Replica::http), "web.test", "/");

        let (mut leaves, mut authorities) = (BTreeSet::new(), BTreeSet::new());
        let mut round = 0;
        // The third CA is in use once a leaf outlives the second.
        while leaves.len() < 6
            || authorities.len() < 3
            || leaves.last() <= authorities.iter().nth(1)
        {
            round += 1;
            let host = format!("round-{round}.test");
            cluster
                .apply([objects::ingress("moving", &host, "web")])
                .await?;
            await_routes(&replicas, &[(&host, "/", "web")]).await?;
            let refusal = cluster
                .apply([invalid()])
                .await
                .err()
                .context("it is admitted")?;
            ensure!(
                format!("{refusal:#}").contains("denied the request"),
                "{refusal:#}"
            );
            leaves.extend(each(&replicas, async |it| expiry(it, "leaf").await).await?);
            authorities.extend(each(&replicas, async |it| expiry(it, "ca").await).await?);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        load.finish().await?;
        assert_eq!(haproxies(&replicas).await?, before);

        // An open stream needs no certificate, so a new one has to show that the peers still agree.
        let late = installation
            .launch("late")?
            .flag("mode", "data-plane")
            .start()
            .await?;
        late.check_route(&format!("round-{round}.test"), "/", "web")
            .await
    });
}
