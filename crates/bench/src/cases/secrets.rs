//! Peak memory beside large Secrets that nothing refers to, such as Helm's releases.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_testkit::{eventually, objects};
use serde_json::json;

use crate::bench::{Bench, in_parallel};
use crate::fleet::Fleet;
use crate::routes::Route;
use crate::usage::Usage;

const COUNT: u32 = 2_000;
const BYTES: usize = 128 * 1024;

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let (report, cluster) = (&bench.report, &bench.cluster);
    // An audit would fall within one reading and not within another.
    let start = || Fleet::start_with(bench, 1, |launch| launch.flag("audit-period", "1h"));
    let peak = async |fleet: &Fleet, when: &str| {
        serve_opaque_secret(bench, fleet).await?;
        let peak = Usage::own(fleet.replicas[0].id()).peak_memory()?;
        anyhow::Ok(report.record(&format!("Secrets, own peak {when}, MiB"), peak))
    };
    let fleet = start().await?;
    let without = peak(&fleet, "without them").await?;

    let named = |index: u32| objects::object("v1", "Secret", &format!("unrelated-{index}"));
    let data = json!({"release": BASE64_STANDARD.encode(vec![b'x'; BYTES])});
    in_parallel(0..COUNT, async |index| {
        let mut secret = named(index);
        secret["data"] = data.clone();
        cluster.create(&secret).await
    })
    .await?;
    let arriving = peak(&fleet, "as they arrive").await?;
    drop(fleet);
    let present = peak(&start().await?, "starting beside them").await?;
    report.at_most(
        "Peak memory with 2,000 unrelated Secrets / without",
        arriving.max(present) / without,
        1.1,
    );
    in_parallel(0..COUNT, async |index| cluster.delete([named(index)]).await).await
}

/// Shows that the type of a Secret is not how the unrelated ones are kept out. The renewal also
/// queues behind every earlier Secret in the replica's watch, so all of those have been seen.
async fn serve_opaque_secret(bench: &Bench, fleet: &Fleet) -> Result<()> {
    let mut route = Route::spare(0);
    route.has_tls = true;
    let mut made = vec![route.ingress().build()];
    bench.cluster.apply(made.clone()).await?;
    for _ in 0..2 {
        let (mut secret, certificate) = route.secret()?;
        secret["type"] = json!("Opaque");
        bench.cluster.apply([secret.clone()]).await?;
        made.truncate(1);
        made.push(secret);
        let target = fleet.replicas[0].https(&route.host);
        eventually("an Opaque Secret is served", async || {
            ensure!(
                target.served_chain().await? == certificate.chain,
                "another is"
            );
            Ok(())
        })
        .await?;
    }
    bench.cluster.delete(made).await
}
