//! `cargo xtask demo`: the objects in `examples/`, served by three replicas or from the folder.

mod bridge;
pub(crate) mod cluster;
mod folder;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use holdfast_testkit::namespace::Namespace;
use holdfast_testkit::{Launch, Replica, free_address, objects, tools};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use crate::cargo;

/// The host of the Ingress in `examples/`.
const HOST: &str = "shop.example.test";
const IDENTITIES: [&str; 3] = ["a", "b", "c"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Serve examples/ from the folder, with one replica and no API server
    #[arg(long)]
    no_cluster: bool,
    /// Stop by itself after this many seconds
    #[arg(long, default_value_t = 3600)]
    seconds: u32,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    tools::HAPROXY.path()?;
    let binary = cargo::build("holdfast", "dev")?;
    let namespace = if options.no_cluster {
        None
    } else {
        prepare_cluster()
            .inspect_err(|error| println!("No API server can be had here: {error:#}\n"))
            .ok()
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let stop = stop_signal()?;
        match &namespace {
            Some(namespace) => run_cluster(namespace, &binary, options.seconds, stop).await,
            None => tokio::select! {
                result = folder::run(&binary, options.seconds) => result,
                () = stop => Ok(()),
            },
        }
    })
}

fn prepare_cluster() -> Result<Namespace> {
    let namespace = Namespace::new()?;
    tools::ETCD.path()?;
    tools::KUBE_APISERVER.path()?;
    Ok(namespace)
}

/// Runs [`cluster::run`] in the namespace, and passes the host's ports in to it.
async fn run_cluster(
    namespace: &Namespace,
    binary: &Path,
    seconds: u32,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut command = namespace.command(&std::env::current_exe()?);
    command
        .arg("demo-cluster")
        .arg(format!("--seconds={seconds}"))
        .arg(binary);
    for index in 0..IDENTITIES.len() {
        for address in choose_addresses(index.try_into()?)? {
            bridge::from_host(address, namespace.folder()).await?;
            command.arg(address.to_string());
        }
    }
    // In a group of its own it does not hear Ctrl-C, so we choose when it ends and can wait for it.
    command.process_group(0);
    let mut child = tokio::process::Command::from(command).spawn()?;
    let lifeline = child.stdin.take();
    tokio::select! {
        status = child.wait() => ensure!(status?.success(), "the demo failed"),
        () = stop => {
            drop(lifeline);
            child.wait().await?;
            println!("\nEverything has been stopped and removed.");
        }
    }
    Ok(())
}

fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// The HTTP, HTTPS and admin addresses of a replica: on ports that are easy to type, if free.
fn choose_addresses(index: u16) -> Result<[SocketAddr; 3]> {
    let choose = |port: u16| {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port + index));
        if TcpListener::bind(address).is_ok() {
            Ok(address)
        } else {
            free_address()
        }
    };
    Ok([choose(8080)?, choose(8443)?, choose(10254)?])
}

fn listen_on(launch: Launch, [http, https, admin]: [SocketAddr; 3]) -> Launch {
    launch
        .flag("http-bind", http.to_string())
        .flag("https-bind", https.to_string())
        .flag("admin-bind", admin.to_string())
        .quiet()
}

fn print_curl_lines(replica: &Replica) {
    let addresses = replica.addresses();
    println!("  curl -H 'Host: {HOST}' http://{}/", addresses.http);
    println!(
        "  curl -H 'Host: {HOST}' -k https://{}/api/orders",
        addresses.https
    );
    println!("  curl http://{}/status\n", addresses.admin);
}

fn examples() -> PathBuf {
    cargo::root().join("examples")
}

fn read_example(file: &str) -> Result<Vec<Value>> {
    let path = examples().join(file);
    let read = || objects::from_yaml(&std::fs::read_to_string(&path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Each sample Service, and the address at which `examples/` expects its backend.
fn sample_backends() -> Result<Vec<(String, SocketAddr)>> {
    let backend = |slice: &Value| {
        let service = slice["metadata"]["labels"]["kubernetes.io/service-name"].as_str()?;
        let address = slice["endpoints"][0]["addresses"][0]
            .as_str()?
            .parse()
            .ok()?;
        let port = slice["ports"][0]["port"].as_u64()?.try_into().ok()?;
        Some((service.to_owned(), SocketAddr::new(address, port)))
    };
    read_example("endpoints.yaml")?
        .iter()
        .map(|slice| {
            backend(slice).context(
                "each slice in examples/endpoints.yaml needs a Service, an address and a port",
            )
        })
        .collect()
}
