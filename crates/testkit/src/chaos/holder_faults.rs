//! Faults of the holder, and of the way to it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::coordination::v1::Lease;

use super::rig::{BEYOND_THE_LEASE, Rig, lease};
use crate::{Launch, Signal, eventually, throughout, tools};

pub(super) async fn terminated(rig: &mut Rig) -> Result<Duration> {
    let holder = rig.holder().await?;
    let member = &mut rig.members[holder];
    let began = Instant::now();
    member.replica.signal(Signal::SIGTERM)?;
    eventually("it turns unready", async || {
        ensure!(member.replica.check_ready().await.is_err(), "it is ready");
        Ok(())
    })
    .await?;
    member.unload().await;
    let took = began.elapsed() + rig.time_a_change(Some(holder)).await?;
    let status = rig.members[holder].replica.wait().await?;
    ensure!(status.success(), "it ended with {status}");
    rig.members[holder].restart().await?;
    Ok(took)
}

pub(super) async fn killed(rig: &mut Rig) -> Result<Duration> {
    let holder = rig.holder().await?;
    rig.members[holder].expect_failures().await;
    rig.members[holder].replica.signal(Signal::SIGKILL)?;
    let took = rig.time_a_change(Some(holder)).await?;
    rig.members[holder].restart().await?;
    Ok(took)
}

/// Its HAProxy is not paused, and must serve on.
pub(super) async fn paused(rig: &mut Rig) -> Result<Duration> {
    let holder = rig.holder().await?;
    rig.members[holder].replica.signal(Signal::SIGSTOP)?;
    let took = rig.time_a_change(Some(holder)).await?;
    rig.members[holder].replica.signal(Signal::SIGCONT)?;
    rig.converge(None).await?;
    Ok(took)
}

/// It cannot see who follows it in the Lease, and must get the change from its peers.
pub(super) async fn cut_off_from_api(rig: &mut Rig) -> Result<Duration> {
    let holder = rig.holder().await?;
    rig.members[holder].uplink.stall();
    let took = rig.time_a_change(None).await?;
    let status = rig.members[holder].replica.status().await?;
    ensure!(!status.leads(), "it still leads");
    rig.members[holder].uplink.restore();
    Ok(took)
}

pub(super) async fn cut_off_from_follower(rig: &mut Rig) -> Result<Duration> {
    let (holder, follower) = (rig.holder().await?, rig.follower().await?);
    let process = rig.members[follower].replica.id();
    rig.members[holder].peer_port.stall_for(process);
    let took = rig.time_a_change(None).await?;
    let status = rig.members[follower].replica.status().await?;
    let is_direct = status.leader() == Some(rig.members[holder].replica.identity())
        && status.text("/config/source/kind")? == "holder";
    ensure!(!is_direct, "it was not cut off");
    rig.members[holder].peer_port.restore();
    Ok(took)
}

/// No replica may take a live Lease for a stale one, nor a stale one for live.
pub(super) async fn clocks_differ(rig: &mut Rig) -> Result<Duration> {
    let holder = rig.holder().await?;
    let followers = [1, 2].map(|offset| (holder + offset) % rig.members.len());
    for (follower, offset) in followers.into_iter().zip(["+1h", "-1h"]) {
        let member = &mut rig.members[follower];
        let launch = with_clock(member.launch.clone(), offset, rig.cluster.folder())?;
        member.restart_as(launch).await?;
    }
    check_the_holder_stays(rig).await?;

    let took = killed(rig).await?;
    check_the_holder_stays(rig).await?;
    let stored: Lease = serde_json::from_value(rig.cluster.get(&lease()).await?)?;
    let renewed = stored.spec.and_then(|spec| spec.renew_time);
    let renewed = SystemTime::from(renewed.context("the Lease has no renewTime")?.0);
    let skew = renewed.elapsed().unwrap_or_else(|ahead| ahead.duration());
    ensure!(skew.as_secs() > 3000, "the clock is only {skew:?} off");

    for follower in followers {
        rig.members[follower].restart().await?;
    }
    Ok(took)
}

/// The `faketime` command would stand between us and the replica's process, so only its library is used.
fn with_clock(launch: Launch, offset: &str, folder: &Path) -> Result<Launch> {
    let arguments = ["-m", "-f", offset, "printenv", "LD_PRELOAD"];
    let library = tools::output(Command::new(tools::FAKETIME.path()?).args(arguments))?;
    // HAProxy may come with a C library of its own, which that one does not fit.
    let (wrapper, haproxy) = (
        folder.join(format!("haproxy{offset}")),
        tools::HAPROXY.path()?,
    );
    let script = format!(
        "#!/bin/sh\nunset LD_PRELOAD\nexec '{}' \"$@\"\n",
        haproxy.display()
    );
    fs::write(&wrapper, script)?;
    fs::set_permissions(&wrapper, Permissions::from_mode(0o755))?;
    Ok(launch
        .flag("haproxy", wrapper)
        .env("LD_PRELOAD", library.trim())
        .env("FAKETIME", offset)
        .env("DONT_FAKE_MONOTONIC", "1"))
}

async fn check_the_holder_stays(rig: &Rig) -> Result<()> {
    let holder = rig.holder().await?;
    throughout(BEYOND_THE_LEASE, "the holder stays", async || {
        ensure!(rig.holder().await? == holder, "another leads");
        Ok(())
    })
    .await
}

/// The newcomer has only the Lease's list of peers to go by, and one other data-plane replica.
pub(super) async fn none_runs(rig: &mut Rig) -> Result<Duration> {
    let control_planes = rig.members.len();
    let veteran = rig.add("veteran", "data-plane").await?;
    veteran.replica.await_ready().await?;
    veteran.load().await;
    let address = veteran.peer_port.address().to_string();
    eventually("the Lease lists it as a peer", async || {
        let annotations = &rig.cluster.get(&lease()).await?["metadata"]["annotations"];
        let peers = annotations["holdfast.dev/peers"]
            .as_str()
            .unwrap_or_default();
        ensure!(peers.contains(&address), "it lists {peers}");
        Ok(())
    })
    .await?;
    let digest = rig.members[0].replica.status().await?.digest()?;
    for member in &mut rig.members[..control_planes] {
        member.stop().await;
    }

    let began = Instant::now();
    let newcomer = rig.add("newcomer", "data-plane").await?;
    newcomer.replica.await_ready().await?;
    let took = began.elapsed();
    let served = newcomer.replica.status().await?.digest()?;
    ensure!(served == digest, "it serves {served}, not {digest}");
    newcomer.load().await;

    rig.change().await?;
    for member in &mut rig.members[..control_planes] {
        member.restart().await?;
    }
    rig.converge(None).await?;
    while rig.members.len() > control_planes {
        rig.remove_last().await;
    }
    Ok(took)
}
