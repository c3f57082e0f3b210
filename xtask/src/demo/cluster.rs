//! The demo with an API server: the Lease moves among three replicas while all of them serve.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use holdfast_testkit::{
    Cluster, Echo, Launch, Load, LoadPlan, Relay, Replica, eventually, namespace, objects,
};

use super::{HOST, IDENTITIES, bridge};

/// Long enough to read what has just happened.
const PAUSE: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long)]
    seconds: u32,
    binary: PathBuf,
    /// The HTTP, HTTPS and admin address of each replica in turn
    addresses: Vec<SocketAddr>,
}

/// A replica, and its own way to the API server.
struct Member {
    replica: Replica,
    api: Relay,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let shared = namespace::shared_folder().context("run `cargo xtask demo` instead")?;
    namespace::exit_with_parent();
    tokio::runtime::Runtime::new()?.block_on(async {
        println!("Starting etcd, kube-apiserver, the sample backends and three replicas.\n");
        let cluster = Cluster::start().await?;
        let _backends = apply_examples(&cluster).await?;
        let members = start_replicas(&cluster, options).await?;
        for &address in &options.addresses {
            bridge::to_replica(address, &shared)?;
        }
        for Member { replica, .. } in &members {
            println!("Replica {}:", replica.identity());
            super::print_curl_lines(replica);
        }
        move_the_lease(&members, Duration::from_secs(options.seconds.into())).await
    })
}

/// The API server would refuse the examples' loopback endpoints, so the backends get new addresses.
async fn apply_examples(cluster: &Cluster) -> Result<Vec<Echo>> {
    cluster
        .apply([objects::ingress_class(objects::CLASS, true)])
        .await?;
    cluster.apply(super::read_example("shop.yaml")?).await?;
    let mut backends = Vec::new();
    for (service, _) in super::sample_backends()? {
        let backend = Echo::start(&service).await?;
        cluster
            .apply([objects::endpoint_slice(&service, &[backend.address()])])
            .await?;
        backends.push(backend);
    }
    Ok(backends)
}

async fn start_replicas(cluster: &Cluster, options: &Options) -> Result<Vec<Member>> {
    let credentials = cluster.install_holdfast().await?;
    let mut members = Vec::new();
    for (identity, &addresses) in IDENTITIES.into_iter().zip(options.addresses.as_chunks().0) {
        let api = Relay::start(cluster.address()).await?;
        let kubeconfig = cluster.kubeconfig_via(api.address(), &credentials)?;
        let launch = Launch::cluster(&options.binary, identity, &kubeconfig);
        members.push(Member {
            replica: super::listen_on(launch, addresses).start().await?,
            api,
        });
    }
    Ok(members)
}

async fn move_the_lease(members: &[Member], duration: Duration) -> Result<()> {
    println!("Requests now go to all three, and none is retried. Ctrl-C stops the demo.\n");
    let plan = LoadPlan::new(
        members.iter().map(|member| member.replica.http()),
        HOST,
        "/",
    );
    // The last round may begin just before the time is up.
    let max_duration = duration + Duration::from_secs(300);
    let load = LoadPlan {
        max_duration,
        max_requests: 1000 * max_duration.as_secs(),
        ..plan
    }
    .start();
    let start = Instant::now();
    let mut holder = await_holder(members, None).await?;
    say(
        start,
        &format!("{} holds the Lease", holder.replica.identity()),
        members,
        &load,
    )
    .await?;
    while start.elapsed() < duration {
        tokio::time::sleep(PAUSE).await;
        let old = holder.replica.identity();
        holder.api.cut();
        say(
            start,
            &format!("{old} is cut off from the API server"),
            members,
            &load,
        )
        .await?;
        let next = await_holder(members, Some(old)).await?;
        say(
            start,
            &format!(
                "{} holds the Lease; {old} serves on",
                next.replica.identity()
            ),
            members,
            &load,
        )
        .await?;
        holder.api.restore();
        holder = next;
    }
    let report = load.stop().await;
    ensure!(report.failed() == 0, "{report}");
    println!("\n{report}");
    Ok(())
}

async fn await_holder<'a>(members: &'a [Member], except: Option<&str>) -> Result<&'a Member> {
    eventually("a replica takes the Lease", async || {
        for member in members {
            if Some(member.replica.identity()) != except && member.replica.status().await?.leads() {
                return Ok(member);
            }
        }
        bail!("none leads")
    })
    .await
}

async fn say(start: Instant, event: &str, members: &[Member], load: &Load) -> Result<()> {
    let (mut ready, mut reloads) = (0, 0);
    for Member { replica, .. } in members {
        ready += usize::from(replica.check_ready().await.is_ok());
        reloads += replica.status().await?.haproxy()?.reloads;
    }
    let seconds = start.elapsed().as_secs();
    println!(
        "{seconds:>4}s  {event:<34} {ready}/{} ready, {reloads} reloads, {}",
        members.len(),
        load.report()
    );
    Ok(())
}
