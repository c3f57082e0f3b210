//! The demo without an API server: one replica that follows `examples/`.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use holdfast_testkit::{Echo, Launch};

pub(super) async fn run(binary: &Path, seconds: u32) -> Result<()> {
    let mut backends = Vec::new();
    for (service, address) in super::sample_backends()? {
        backends.push(Echo::bind(&service, address, None).await?);
    }
    let launch = Launch::manifests(binary, &super::examples());
    let replica = super::listen_on(launch, super::choose_addresses(0)?)
        .start()
        .await?;
    println!(
        "One replica serves {}, with no cluster and no Lease. Try:\n",
        super::examples().display()
    );
    super::print_curl_lines(&replica);
    println!("Edits to the folder take effect when they are saved. Ctrl-C stops the demo.");
    tokio::time::sleep(Duration::from_secs(seconds.into())).await;
    Ok(())
}
