//! The echo backend as a program, for examples and for tests on a real node.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use holdfast_testkit::{Echo, certificate};
use tokio::signal::unix::{SignalKind, signal};

/// Answers each request with a description of it in JSON.
#[derive(Parser)]
struct Options {
    /// The name in every answer [default: the host's name]
    #[arg(long, env = "ECHO_NAME")]
    name: Option<String>,
    /// Where to listen
    #[arg(long, env = "ECHO_BIND", default_value = "0.0.0.0:8000")]
    bind: SocketAddr,
    /// Serve TLS with this PEM chain
    #[arg(long, env = "ECHO_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The chain's PEM key
    #[arg(long, env = "ECHO_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Seconds to serve on after SIGTERM, while proxies learn that this endpoint is going
    #[arg(long, env = "ECHO_SHUTDOWN_SECONDS", default_value_t = 5)]
    shutdown_seconds: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let name = match options.name {
        Some(name) => name,
        None => nix::unistd::gethostname()?.to_string_lossy().into_owned(),
    };
    let read = |path: &PathBuf| {
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let tls = match options.tls_cert.zip(options.tls_key) {
        Some((chain, key)) => Some(certificate::server_config(&read(&chain)?, &read(&key)?)?),
        None => None,
    };
    let mut terminate = signal(SignalKind::terminate())?;
    let echo = Echo::bind(&name, options.bind, tls).await?;
    println!("{name} listens on {}", echo.address());
    tokio::select! {
        _ = terminate.recv() => tokio::time::sleep(Duration::from_secs(options.shutdown_seconds)).await,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(())
}
