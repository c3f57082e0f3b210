//! Electors against a real API server, with only the rights that the documentation lists.

mod fixture;

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use holdfast_certs::{Credentials, Identity};
use holdfast_common::{Config, Report, Snapshot, Version};
use holdfast_leader::{Candidacy, Lapsed, Link, Peering};
use holdfast_testkit::{Relay, eventually, process::Process, throughout, tools, wait::PATIENCE};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use self::fixture::{Candidate, Fixture, lease};

#[tokio::test]
async fn lease_is_handed_over_without_waiting_for_it_to_expire() -> Result<()> {
    let fixture = Fixture::with_endless_lease().await?;
    let api = fixture.cluster.address();
    let mut settings = fixture.settings("a");
    settings.address = Some("[::1]:10255".parse()?);
    settings.labels.insert("ring".into(), "edge".into());
    let a = fixture
        .elector("writer", api, settings.clone(), Link::new(None))
        .await?
        .standing();
    let first = a.leads().await?;
    let b = fixture.candidate("b").await?;
    let watcher = fixture
        .elector("reader", api, fixture.settings("w"), Link::new(None))
        .await?;
    b.follows("a").await?;
    watcher.follows("a").await?;
    let holder = watcher.election.leadership().holder.context("no holder")?;
    assert_eq!(holder.address, settings.address);

    a.election.resign();
    assert!(!first.is_live());
    assert_eq!(b.leads().await?.number(), first.number() + 1);
    a.follows("b").await?;

    b.election.set_candidacy(Candidacy::Abstain);
    assert_eq!(a.leads().await?.number(), first.number() + 2);
    assert_eq!(a.election.leadership().transitions, 3);

    a.stop().await?;
    let stored = fixture.stored().await?;
    assert_eq!(stored["spec"]["holderIdentity"], "");
    assert_eq!(stored["spec"]["leaseDurationSeconds"], 1);
    assert_eq!(stored["spec"]["leaseTransitions"], 2);
    assert_eq!(stored["metadata"]["labels"]["ring"], "edge");
    assert!(
        fixture
            .cluster
            .writes()?
            .iter()
            .all(|write| !write.user.ends_with(":reader"))
    );

    b.election.set_candidacy(Candidacy::StandLast);
    b.leads().await?;
    watcher.follows("b").await
}

#[tokio::test]
async fn holder_that_is_cut_off_is_fenced_and_releases_nothing() -> Result<()> {
    let mut fixture = Fixture::with_short_lease().await?;
    let relay = Relay::start(fixture.cluster.address()).await?;
    let link = Link::new(None);
    let a = fixture.elector(
        "writer",
        relay.address(),
        fixture.settings("a"),
        link.clone(),
    );
    let a = a.await?.standing();

    let mut term = a.leads().await?;
    for outage in [Relay::cut, Relay::stall] {
        outage(&relay);
        timeout(PATIENCE, term.lapsed()).await?;
        assert_eq!(link.publish(&term, Config::default()), Err(Lapsed));
        relay.restore();
        let next = a.leads().await?;
        assert!(next.number() > term.number());
        term = next;
    }

    let b = fixture.candidate("b").await?;
    b.follows("a").await?;
    relay.stall();
    let successor = b.leads().await?;
    assert!(!term.is_live());
    assert!(successor.number() > term.number());
    a.election.set_candidacy(Candidacy::Abstain);
    relay.restore();
    a.stop().await?;
    assert_eq!(fixture.stored().await?["spec"]["holderIdentity"], "b");

    fixture.cluster.stop_api_server();
    timeout(PATIENCE, successor.lapsed()).await?;
    fixture.cluster.restart_api_server().await?;
    assert!(b.leads().await?.number() > successor.number());
    Ok(())
}

#[tokio::test]
async fn terms_rise_whatever_is_done_to_the_lease() -> Result<()> {
    let fixture = Fixture::with_short_lease().await?;
    let a = fixture.candidate("a").await?;
    let first = a.leads().await?;

    // By the time of day this holder expired long ago, which must count for nothing.
    let stranger =
        json!({"holderIdentity": "stranger", "renewTime": "2001-01-01T00:00:00.000000Z"});
    fixture
        .cluster
        .patch(&lease(), json!({"spec": stranger}))
        .await?;
    a.follows("stranger").await?;
    assert!(!first.is_live());
    let second = a.leads().await?;
    assert!(second.number() > first.number());

    fixture.cluster.delete([lease()]).await?;
    eventually("the holder has made the Lease again", async || {
        ensure!(fixture.stored().await?["spec"]["holderIdentity"] == "a");
        Ok(())
    })
    .await?;
    let link = Link::new(None);
    let disk = link.publish(&a.leads().await?, Config::default())?;
    assert!(disk.version.term >= second.number());

    drop(a);
    fixture.cluster.delete([lease()]).await?;
    let (api, link) = (fixture.cluster.address(), Link::new(Some(disk.clone())));
    let restarted = fixture
        .elector("writer", api, fixture.settings("a"), link)
        .await?
        .standing();
    assert!(restarted.leads().await?.number() > disk.version.term);
    Ok(())
}

#[tokio::test]
async fn shares_a_lease_with_client_go() -> Result<()> {
    let fixture = Fixture::with_short_lease().await?;
    let a = fixture.candidate("a").await?;
    a.leads().await?;
    let mut command = Command::new(tools::KUBE_SCHEDULER.path()?);
    command
        .arg("--kubeconfig")
        .arg(fixture.cluster.kubeconfig(fixture.cluster.admin())?)
        .args(["--secure-port=0", "--leader-elect-resource-name=edge"])
        .args([
            "--leader-elect-resource-namespace=default",
            "--leader-elect-retry-period=300ms",
        ]);
    let mut scheduler = Process::spawn(
        &mut command,
        &fixture.cluster.folder().join("scheduler.log"),
    )?;
    eventually("client-go contends", async || {
        ensure!(
            scheduler
                .log()
                .to_lowercase()
                .contains("attempting to acquire leader lease")
        );
        Ok(())
    })
    .await?;
    let holder = async || anyhow::Ok(fixture.stored().await?["spec"]["holderIdentity"].take());
    let longer_than_the_lease = Duration::from_secs(4);
    throughout(
        longer_than_the_lease,
        "client-go respects our Lease",
        async || {
            ensure!(holder().await? == "a");
            Ok(())
        },
    )
    .await?;

    a.election.set_candidacy(Candidacy::Abstain);
    let theirs = eventually("client-go takes the released Lease", async || {
        let seen = a.election.leadership().holder.context("no holder")?;
        ensure!(seen.identity != "a" && seen.address.is_none());
        Ok(seen.identity)
    })
    .await?;
    a.election.set_candidacy(Candidacy::Stand);
    throughout(
        longer_than_the_lease,
        "we respect client-go's Lease",
        async || {
            ensure!(holder().await? == theirs);
            Ok(())
        },
    )
    .await?;

    scheduler.kill();
    a.leads().await?;
    Ok(())
}

#[tokio::test]
async fn missing_rights_are_logged_once_and_waited_for() -> Result<()> {
    let fixture = Fixture::with_short_lease().await?;
    let path = fixture.cluster.folder().join("elector.log");
    let log = tracing_subscriber::fmt().with_writer(std::fs::File::create(&path)?);
    let _log = tracing::subscriber::set_default(log.finish());
    let (api, settings) = (fixture.cluster.address(), fixture.settings("a"));
    let a = fixture
        .elector("nobody", api, settings, Link::new(None))
        .await?
        .standing();

    let logged_once = async || {
        let text = std::fs::read_to_string(&path)?;
        ensure!(text.lines().count() == 1, "{text}");
        ensure!(
            text.contains("Lease default/edge: grant this account"),
            "{text}"
        );
        Ok(())
    };
    eventually("it complains", logged_once).await?;
    throughout(Duration::from_secs(2), "it complained once", logged_once).await?;

    let rights =
        include_str!("rbac.yaml").replace("Account, name: writer", "Account, name: nobody");
    fixture.cluster.apply_yaml(&rights).await?;
    a.leads().await?;
    Ok(())
}

struct Member {
    candidate: Candidate,
    link: Link,
    _peering: AbortOnDropHandle<()>,
}

async fn join(
    fixture: &Fixture,
    (account, identity): (&str, &str),
    certificates: &Identity,
    disk: Option<Snapshot>,
) -> Result<Member> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (link, address) = (Link::new(disk), listener.local_addr()?);
    let mut settings = fixture.settings(identity);
    settings.address = Some(address);
    let candidate = fixture
        .elector(account, fixture.cluster.address(), settings, link.clone())
        .await?;
    let peering = Peering {
        link: link.clone(),
        identity: identity.to_owned(),
        address,
        certificates: certificates.clone(),
        leadership: candidate.election.subscribe(),
        report: watch::channel(Report::default()).1,
    };
    let _peering = AbortOnDropHandle::new(tokio::spawn(peering.run(listener)));
    Ok(Member {
        candidate,
        link,
        _peering,
    })
}

#[tokio::test]
async fn followers_raise_the_term_and_outlive_the_control_plane() -> Result<()> {
    let fixture = Fixture::with_endless_lease().await?;
    let certificates = Identity::fixed(Credentials::generate(&[])?);
    let holder = join(&fixture, ("writer", "control"), &certificates, None).await?;
    holder.candidate.election.set_candidacy(Candidacy::Stand);
    let first = holder.candidate.leads().await?;

    let from_an_earlier_lease = Snapshot {
        version: Version {
            term: 41,
            sequence: 7,
        },
        config: Config::default(),
    };
    let old = join(
        &fixture,
        ("reader", "old"),
        &certificates,
        Some(from_an_earlier_lease),
    )
    .await?;
    timeout(PATIENCE, first.lapsed()).await?;
    let mut config = Config::default();
    config.insert_encoded("route/a", "1");
    let published = holder
        .link
        .publish(&holder.candidate.leads().await?, config)?;
    assert_eq!(published.version.term, 42);
    eventually("the follower is fed, and listed on the Lease", async || {
        ensure!(old.link.newest().as_ref() == Some(&published));
        ensure!(old.candidate.election.leadership().peers.len() == 1);
        Ok(())
    })
    .await?;

    drop(holder);
    let new = join(&fixture, ("reader", "new"), &certificates, None).await?;
    eventually(
        "a new replica gets the snapshot from its peer",
        async || {
            ensure!(new.link.newest().as_ref() == Some(&published));
            Ok(())
        },
    )
    .await
}
