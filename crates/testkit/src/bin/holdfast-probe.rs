//! The kit's client and load as a program, so that traffic can start inside any cluster.

use std::io::Read;
use std::net::SocketAddr;

use anyhow::Result;
use clap::Parser;
use holdfast_testkit::wait::PATIENCE;
use holdfast_testkit::{LoadPlan, Target};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Sends requests, and never retries one.
#[derive(Parser)]
enum Task {
    /// Prints the answer to one GET as JSON
    Get {
        address: SocketAddr,
        host: String,
        path: String,
        /// Uses TLS, and accepts any certificate
        #[arg(long)]
        tls: bool,
    },
    /// Sends text as it is, and prints what comes back until the server closes
    Raw { address: SocketAddr, text: String },
    /// Keeps connections busy until standard input closes or ten minutes pass; fails if a request did
    Load {
        http: SocketAddr,
        https: SocketAddr,
        host: String,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Task::parse() {
        Task::Get {
            address,
            host,
            path,
            tls,
        } => {
            let (target, leaf) = if tls {
                let target = Target::tls(address, &host);
                let leaf = target.served_chain().await?.first().map(|it| it.to_vec());
                (target, leaf)
            } else {
                (Target::plain(address), None)
            };
            let response = target.get(&host, &path).await?;
            let (outcome, body) = (response.outcome(), response.text());
            println!(
                "{}",
                json!({"outcome": outcome, "body": body, "leaf": leaf})
            );
        }
        Task::Raw { address, text } => {
            let mut socket = tokio::net::TcpStream::connect(address).await?;
            socket.write_all(text.as_bytes()).await?;
            let mut answer = String::new();
            let mut socket = socket.take(1 << 20);
            tokio::time::timeout(PATIENCE, socket.read_to_string(&mut answer)).await??;
            print!("{answer}");
        }
        Task::Load { http, https, host } => {
            let targets = [Target::plain(http), Target::tls(https, &host)];
            let mut plan = LoadPlan::new(targets, &host, "/");
            // Enough connections that every replica behind a Service is likely to have one.
            (plan.connections, plan.pause) = (6, plan.pause * 6);
            let load = plan.start();
            load.advance(50).await?;
            println!("started");
            tokio::task::spawn_blocking(|| std::io::stdin().read_to_end(&mut Vec::new())).await??;
            println!("{}", load.finish().await?);
        }
    }
    Ok(())
}
