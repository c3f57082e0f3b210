//! One holder feeding 200 followers. They are the product's own link, without HAProxy.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_certs::{Credentials, Identity};
use holdfast_common::{Report, Snapshot};
use holdfast_leader::{Holder, Leadership, Link, Peering};
use holdfast_testkit::{cluster::NAMESPACE, objects};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::bench::Bench;
use crate::change::Kind;
use crate::fleet::Fleet;
use crate::probe::PATIENCE;
use crate::samples::{Samples, millis};
use crate::usage::Usage;

const FOLLOWERS: u32 = 200;
const CHANGES: u32 = 150;

type Snapshots = watch::Receiver<Option<Snapshot>>;

/// What [`CHANGES`] changes took.
struct Round {
    lag: Samples,
    cpu_micros_each: f64,
    renders: u64,
    encodings: u64,
}

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let fleet = Fleet::start_with(bench, 1, |launch| launch.flag("audit-period", "1h")).await?;
    let credentials = watch::Sender::new(Some(Arc::new(credentials(bench, &fleet).await?)));
    let (mut tasks, mut followers, mut rounds) = (JoinSet::new(), Vec::new(), Vec::new());
    for count in [1, FOLLOWERS] {
        while followers.len() < count.try_into()? {
            let identity = Identity::new(credentials.subscribe());
            followers.push(follow(fleet.replicas[0].addresses().peer, identity, &mut tasks).await?);
        }
        rounds.push(round(bench, &fleet, &mut followers).await?);
    }

    let (report, one, all) = (&bench.report, &rounds[0], &rounds[1]);
    report.record(
        "Followers, write to a lone one, median ms",
        one.lag.median(),
    );
    report.record(
        "Followers, write to the last of 200, median ms",
        all.lag.median(),
    );
    report.record(
        "Followers, write to the last of 200, p99 ms",
        all.lag.percentile(99),
    );
    let each = (all.cpu_micros_each - one.cpu_micros_each) / f64::from(FOLLOWERS - 1);
    report.record("Followers, holder's CPU µs a change for each", each);
    for (what, count) in [("renders", all.renders), ("encodings", all.encodings)] {
        report.at_most(
            &format!("200 followers: {what} for a change"),
            count as f64 / f64::from(CHANGES),
            1.0,
        );
    }
    Ok(())
}

async fn round(bench: &Bench, fleet: &Fleet, followers: &mut [Snapshots]) -> Result<Round> {
    let usage = Usage::own(fleet.replicas[0].id());
    let (renders, encodings) = (
        fleet.total("/renders").await?,
        fleet.total("/stream/encodings").await?,
    );
    let (cpu, mut lag) = (usage.cpu()?, Samples::default());
    for _ in 0..CHANGES {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let change = Kind::Endpoints.change(bench)?;
        followers.iter_mut().for_each(Snapshots::mark_unchanged);
        let began = Instant::now();
        change.write(bench).await?;
        for snapshots in followers.iter_mut() {
            timeout(PATIENCE, snapshots.changed())
                .await
                .context("a follower missed a change")??;
        }
        lag.push(millis(began.elapsed()));
    }
    Ok(Round {
        lag,
        cpu_micros_each: (usage.cpu()? - cpu) * 1e3 / f64::from(CHANGES),
        renders: fleet.total("/renders").await? - renders,
        encodings: fleet.total("/stream/encodings").await? - encodings,
    })
}

async fn credentials(bench: &Bench, fleet: &Fleet) -> Result<Credentials> {
    let secret = objects::object("v1", "Secret", &format!("{}-tls", fleet.lease));
    let secret = objects::in_namespace(NAMESPACE, secret);
    let secret = holdfast_testkit::eventually("the Secret exists", async || {
        bench.cluster.get(&secret).await
    })
    .await?;
    let field =
        |key: &str| BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default());
    Ok(Credentials::from_pem(
        &field("ca.crt")?,
        &field("tls.crt")?,
        &field("tls.key")?,
    )?)
}

/// Starts a follower and waits for its first snapshot.
async fn follow(
    holder: SocketAddr,
    certificates: Identity,
    tasks: &mut JoinSet<()>,
) -> Result<Snapshots> {
    let (link, listener) = (Link::new(None), TcpListener::bind("127.0.0.1:0").await?);
    let holder = Some(Holder {
        identity: "holder".to_owned(),
        address: Some(holder),
    });
    let leadership = watch::Sender::new(Leadership {
        holder,
        ..Leadership::default()
    });
    let report = watch::Sender::new(Report::default());
    let peering = Peering {
        link: link.clone(),
        identity: format!("follower-{}", tasks.len()),
        address: listener.local_addr()?,
        certificates,
        leadership: leadership.subscribe(),
        report: report.subscribe(),
    };
    let mut snapshots = link.subscribe();
    tasks.spawn(async move {
        let _leadership = leadership;
        // A real follower tells the holder of each snapshot that it has applied.
        let reporting = async {
            while snapshots.changed().await.is_ok() {
                let applied = snapshots.borrow().as_ref().map(|it| it.version);
                report.send_modify(|report| report.applied = applied);
            }
        };
        tokio::join!(peering.run(listener), reporting);
    });
    let mut snapshots = link.subscribe();
    timeout(PATIENCE, snapshots.wait_for(Option::is_some))
        .await
        .context("a follower got no snapshot")??;
    Ok(snapshots)
}
