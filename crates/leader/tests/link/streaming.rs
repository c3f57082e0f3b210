//! Snapshots reach every replica, by whatever path is left.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use holdfast_certs::Credentials;
use holdfast_common::{Delta, Rejection, Report, Snapshot};
use holdfast_leader::{Lapsed, Link, Source, Term};
use holdfast_testkit::{Relay, eventually};
use tokio::net::TcpListener;

use crate::fixture::{DELTA, Fleet, HELLO, MANY_SOCKETS, POSITION, hello, snapshot};

#[test]
fn link_works_alone_and_never_goes_back() -> Result<()> {
    let link = Link::new(Some(snapshot(7, 3, "disk")));
    let mut snapshots = link.subscribe();
    let (term, config) = (Term::standalone(&link), snapshot(0, 0, "new").config);
    assert_eq!(link.publish(&term, config.clone())?, snapshot(8, 1, "new"));
    assert!(snapshots.has_changed()?);

    snapshots.mark_unchanged();
    link.publish(&term, config.clone())?;
    assert!(
        !snapshots.has_changed()?,
        "an equal configuration is not news"
    );
    assert_eq!(
        link.publish(&Term::standalone(&Link::new(None)), config),
        Err(Lapsed)
    );
    assert_eq!(link.status().lag, Duration::ZERO);
    Ok(())
}

#[tokio::test]
async fn each_change_is_encoded_once_for_two_hundred_followers() -> Result<()> {
    let _turn = MANY_SOCKETS.lock().await;
    let fleet = Fleet::new()?;
    let holder = fleet.holder().await?;
    let mut followers = Vec::new();
    for index in 0..200 {
        let follower = fleet.follower(&format!("f{index}"), holder.address).await?;
        follower
            .streams_from(Source::Holder(holder.address))
            .await?;
        followers.push(follower);
    }
    for change in 0..20 {
        let published = holder.set("route/a", &change.to_string())?;
        for follower in &followers {
            follower.reaches(&published).await?;
        }
    }
    let status = holder.link.status();
    assert_eq!((status.followers, status.encodings), (200, 20));
    Ok(())
}

#[tokio::test]
async fn only_a_follower_with_unknown_entries_gets_a_whole_snapshot() -> Result<()> {
    let fleet = Fleet::new()?;
    let holder = fleet.holder().await?;
    let earlier = holder.set("route/a", "one")?;
    let newest = holder.set("route/a", "two")?;
    for (holds, is_whole) in [
        (None, true),
        (Some(snapshot(0, 9, "unknown")), true),
        (Some(snapshot(0, 9, "two")), false),
        (Some(earlier), false),
    ] {
        let mut bare = fleet.upgrade(holder.address).await?;
        bare.send(HELLO, &hello(holds.as_ref())).await?;
        let delta = Delta::decode(&bare.receive(DELTA).await?)?;
        assert_eq!(delta.is_whole(), is_whole, "{holds:?}");
        assert_eq!(delta.apply(holds.as_ref())?, newest);
    }
    Ok(())
}

#[tokio::test]
async fn slow_follower_skips_ahead_and_delays_nobody() -> Result<()> {
    const CHANGES: usize = 100;
    let fleet = Fleet::new()?;
    let holder = fleet.holder().await?;
    let quick = fleet.follower("quick", holder.address).await?;
    let mut slow = fleet.upgrade(holder.address).await?;
    slow.send(HELLO, &hello(None)).await?;

    let mut newest = Snapshot::default();
    for change in 0..CHANGES {
        newest = holder.set("route/a", &format!("{change:03}").repeat(100_000))?;
        quick.reaches(&newest).await?;
        slow.send(POSITION, b"null").await?;
    }
    let (mut held, mut deltas) = (None, 0);
    while held.as_ref() != Some(&newest) {
        held = Some(Delta::decode(&slow.receive(DELTA).await?)?.apply(held.as_ref())?);
        slow.send(POSITION, b"null").await?;
        deltas += 1;
    }
    assert!(
        deltas < CHANGES / 2,
        "only socket buffers may queue, yet {deltas} came"
    );
    Ok(())
}

#[tokio::test]
async fn follower_that_loses_the_holder_streams_from_a_peer_and_comes_back() -> Result<()> {
    let fleet = Fleet::new()?;
    let holder = fleet.holder().await?;
    let peer = fleet.follower("peer", holder.address).await?;
    let relay = Relay::start(holder.address).await?;
    let follower = fleet.replica("follower", None).await?;
    follower.follow(relay.address(), &[peer.address, follower.address]);
    follower
        .streams_from(Source::Holder(relay.address()))
        .await?;

    // Nothing closes, so only the missing heartbeats can tell.
    relay.stall();
    follower.reaches(&holder.set("route/a", "relayed")?).await?;
    follower.streams_from(Source::Peer(peer.address)).await?;
    assert_eq!(follower.link.status().lag, Duration::ZERO);

    drop(peer);
    follower.streams_from(Source::Detached).await?;
    let missed = holder.set("route/a", "missed")?;
    assert!(follower.link.status().lag > Duration::ZERO);
    relay.restore();
    follower.reaches(&missed).await?;
    follower.streams_from(Source::Holder(relay.address())).await
}

#[tokio::test]
async fn roles_swap_and_the_old_holder_follows() -> Result<()> {
    let fleet = Fleet::new()?;
    let old = fleet.holder().await?;
    let new = fleet.follower("new", old.address).await?;
    new.reaches(&old.set("route/a", "first")?).await?;
    new.lead();
    let newest = new.set("route/b", "second")?;
    old.set("route/c", "too late")?;
    old.follow(new.address, &[]);
    old.reaches(&newest).await?;
    assert_eq!(new.link.newest(), Some(newest));
    Ok(())
}

#[tokio::test]
async fn older_term_is_refused_and_a_mismatch_asks_for_everything() -> Result<()> {
    let fleet = Fleet::new()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let held = snapshot(5, 1, "held");
    let follower = fleet.replica("follower", Some(held.clone())).await?;
    follower.follow(listener.local_addr()?, &[]);

    let (mut bare, hello) = fleet.accept(&listener).await?;
    assert_eq!(hello["wants_whole"], false);
    let (stale, next) = (snapshot(4, 9, "stale"), snapshot(5, 2, "next"));
    bare.send(DELTA, &stale.delta_since(None).encode()).await?;
    let altered = String::from_utf8(next.delta_since(Some(&stale)).encode().into())?;
    bare.send(DELTA, altered.replace("next", "else").as_bytes())
        .await?;

    let (mut bare, hello) = fleet.accept(&listener).await?;
    assert_eq!(hello["wants_whole"], true);
    assert_eq!(follower.link.newest(), Some(held));
    bare.send(DELTA, &next.delta_since(None).encode()).await?;
    follower.reaches(&next).await
}

#[tokio::test]
async fn holder_hears_reports_of_any_size_until_their_sender_leaves() -> Result<()> {
    let fleet = Fleet::new()?;
    let holder = fleet.holder().await?;
    let follower = fleet.follower("follower", holder.address).await?;
    let applied = Some(holder.set("route/a", "one")?.version);
    let rejection = Rejection {
        reason: "x".repeat(1000),
        ..Rejection::default()
    };
    follower.report.send_replace(Report {
        applied,
        rejected: vec![rejection; 1000],
        ..Report::default()
    });

    let replicas = holder.link.replicas();
    eventually("the report arrives", async || {
        let heard = replicas.borrow().get("follower").cloned();
        ensure!(heard.is_some_and(|heard| heard.address == follower.address
            && heard.report.applied == applied
            && !heard.report.rejected.is_empty()));
        Ok(())
    })
    .await?;
    drop(follower);
    eventually("only the holder is left", async || {
        ensure!(replicas.borrow().keys().eq(["holder"]));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn new_authority_keeps_replicas_and_shuts_out_the_old_certificate() -> Result<()> {
    let fleet = Fleet::new()?;
    let left_behind = Fleet::new()?;
    left_behind
        .credentials
        .send_replace(fleet.identity().current());
    let holder = fleet.holder().await?;
    let follower = fleet.follower("follower", holder.address).await?;
    let outsider = left_behind.follower("outsider", holder.address).await?;
    let before = holder.set("route/a", "before")?;
    outsider.reaches(&before).await?;

    fleet
        .credentials
        .send_replace(Some(Arc::new(Credentials::generate(&[])?)));
    outsider.streams_from(Source::Detached).await?;
    let after = holder.set("route/a", "after")?;
    follower.reaches(&after).await?;
    assert_eq!(outsider.link.newest(), Some(before));

    left_behind
        .credentials
        .send_replace(fleet.identity().current());
    outsider.reaches(&after).await
}
