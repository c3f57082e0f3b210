//! Rotators against a real API server, with only the rights that the documentation lists.

mod fixture;

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use holdfast_certs::{Validity, WritePolicy};
use holdfast_testkit::{Certificate, Relay, eventually, objects, throughout, wait::PATIENCE};
use serde_json::json;
use tokio::time::timeout;

use self::fixture::{Fixture, SECRET, handshake, secret, webhook_configurations};

#[tokio::test]
async fn replicas_agree_on_one_authority_and_repair_all_damage() -> Result<()> {
    let fixture = Fixture::start().await?;
    let settings = fixture.settings();
    let replicas = [(); 3].map(|()| fixture.replica(settings.clone()));
    let reader = fixture.reader(fixture.cluster.address()).await?;
    let everyone = [&replicas[0], &replicas[1], &replicas[2], &reader];
    fixture.serve_webhook(&replicas).await?;
    let first = fixture.agreed(&everyone).await?;
    assert_eq!(fixture.successful_writes("secrets")?, 1);
    for _ in &replicas {
        fixture.admit().await?;
    }

    for configuration in webhook_configurations() {
        let mut webhooks = fixture.cluster.get(&configuration).await?["webhooks"].take();
        webhooks[0]["clientConfig"]["caBundle"] = json!("");
        fixture
            .cluster
            .patch(&configuration, json!({"webhooks": webhooks}))
            .await?;
    }
    assert_eq!(fixture.agreed(&everyone).await?, first);

    // "anVuaw==" is "junk".
    let junk = |key: &str| json!({"data": {key: "anVuaw=="}});
    fixture.cluster.patch(&secret(), junk("tls.key")).await?;
    assert_eq!(
        fixture.agreed(&everyone).await?,
        first,
        "a bad leaf needs no new CA"
    );

    let earlier = reader.identity.ready().await;
    fixture.cluster.patch(&secret(), junk("ca.crt")).await?;
    let second = fixture.agreed(&everyone).await?;
    assert_ne!(second, first);
    timeout(PATIENCE, reader.identity.trust_withdrawn(&earlier)).await?;

    fixture.cluster.delete([secret()]).await?;
    assert_ne!(fixture.agreed(&everyone).await?, second);
    eventually("admission works again", async || fixture.admit().await).await?;

    let mut renamed = settings;
    renamed.names = vec!["new.example".into()];
    let _upgraded = fixture.replica(renamed);
    eventually("the leaf has the new name", async || {
        let leaf = fixture.stored("tls.crt").await?;
        let leaf = holdfast_testkit::certificate::parse_chain(&leaf)?;
        ensure!(leaf[0].windows(11).any(|bytes| bytes == b"new.example"));
        Ok(())
    })
    .await?;
    fixture.agreed(&everyone).await?;
    let secret_writes = fixture.successful_writes("secrets")?;
    throughout(
        Duration::from_secs(1),
        "nobody writes the Secret",
        async || {
            ensure!(fixture.successful_writes("secrets")? == secret_writes);
            Ok(())
        },
    )
    .await?;
    fixture.admit().await
}

#[tokio::test]
async fn rotations_fail_no_admission_and_a_replica_that_missed_them_rejoins() -> Result<()> {
    let fixture = Fixture::start().await?;
    let mut settings = fixture.settings();
    let seconds = Duration::from_secs;
    settings.validity = Validity::new(seconds(18), seconds(11), seconds(8))?;
    let replicas = [(); 3].map(|()| fixture.replica(settings.clone()));
    let relay = Relay::start(fixture.cluster.address()).await?;
    let absentee = fixture.reader(relay.address()).await?;
    fixture.serve_webhook(&replicas).await?;
    let everyone = [&replicas[0], &replicas[1], &replicas[2], &absentee];
    fixture.agreed(&everyone).await?;
    eventually("admission works", async || fixture.admit().await).await?;
    relay.cut();

    let (mut leaves, mut lone_authorities) = (BTreeSet::new(), BTreeSet::new());
    let rotations = async {
        while leaves.len() <= 5 || lone_authorities.len() <= 2 {
            fixture.admit().await.context("an admission failed")?;
            handshake(&replicas[0], &replicas[1]).await?;
            let credentials = replicas[2].identity.ready().await;
            let bundle = String::from_utf8(credentials.bundle().to_vec())?;
            if bundle.matches("BEGIN").count() == 1 {
                lone_authorities.insert(bundle);
            }
            leaves.insert(credentials.expiry().leaf);
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        anyhow::Ok(())
    };
    timeout(PATIENCE * 2, rotations).await??;

    assert!(handshake(&absentee, &replicas[0]).await.is_err());
    relay.restore();
    eventually("the absentee is a peer again", async || {
        handshake(&absentee, &replicas[0]).await
    })
    .await
}

#[tokio::test]
async fn only_a_replica_that_may_write_does() -> Result<()> {
    let fixture = Fixture::start().await?;
    let external = Certificate::new(&["edge.example"])?;
    let mut stored = objects::tls_secret(SECRET, &external);
    stored["stringData"] = json!({"ca.crt": external.root_pem});
    fixture.cluster.apply([stored]).await?;

    let leads = Arc::new(AtomicBool::new(false));
    let (mut never, mut when_leading) = (fixture.settings(), fixture.settings());
    never.write = WritePolicy::Never;
    when_leading.write = WritePolicy::While(Arc::new({
        let leads = leads.clone();
        move || leads.load(Ordering::Relaxed)
    }));
    let replicas = [fixture.replica(never), fixture.replica(when_leading)];
    let everyone = [&replicas[0], &replicas[1]];
    fixture.serve_webhook(&replicas).await?;
    assert_eq!(fixture.agreed(&everyone).await?, external.root_pem);

    fixture.cluster.delete([secret()]).await?;
    throughout(
        Duration::from_secs(1),
        "the last good certificates serve",
        async || {
            ensure!(fixture.successful_writes("secrets")? == 0);
            handshake(&replicas[0], &replicas[1]).await
        },
    )
    .await?;

    leads.store(true, Ordering::Relaxed);
    assert_ne!(fixture.agreed(&everyone).await?, external.root_pem);
    Ok(())
}
