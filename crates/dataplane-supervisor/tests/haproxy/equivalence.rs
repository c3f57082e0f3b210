//! However HAProxy came to a snapshot, it is as if it had started on it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use holdfast_common::{
    Config,
    model::{Listener, Protocol},
};
use holdfast_dataplane_supervisor::ReloadReason;
use holdfast_testkit::Target;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    entries::{INGRESS, leaf},
    fixture::{NEVER, Plane},
    reference::{Probe, Reference, outcome},
    world::{Stock, World},
};

const HOSTS: [&str; 5] = ["a.test", "b.test", "x.a.test", "y.a.test", "z.y.a.test"];
const PATHS: [&str; 8] = ["/", "/a", "/a/", "/ab", "/a/b", "/A/b", "/a/b/c", "/z"];
const STEPS: usize = 24;

crate::on_each_release!(any_sequence_of_changes_ends_as_a_fresh_start_would);

/// `HOLDFAST_TEST_SEEDS=10..50` tries other seeds.
async fn any_sequence_of_changes_ends_as_a_fresh_start_would(haproxy: PathBuf) -> Result<()> {
    let seeds = std::env::var("HOLDFAST_TEST_SEEDS").unwrap_or("0..3".to_owned());
    let (first, end) = seeds.split_once("..").context("write seeds as 10..50")?;
    let stock = Stock::new().await?;
    for seed in first.parse()?..end.parse()? {
        let played = play(&haproxy, &stock, seed).await;
        played.with_context(|| format!("seed {seed}"))?;
    }
    Ok(())
}

async fn play(haproxy: &Path, stock: &Stock, seed: u64) -> Result<()> {
    let random = &mut StdRng::seed_from_u64(seed);
    let mut history = vec![World::default()];
    let plane = Plane::start(haproxy, &Config::default(), NEVER).await?;
    for step in 1..=STEPS {
        let mut world = history[step - 1].clone();
        // After a comparison, all that left before it has been swept. Otherwise, little has.
        if step == STEPS / 2 + 1 || (step > 4 && random.random_bool(0.2)) {
            world = history[step - random.random_range(2..5)].clone();
        } else {
            let count = if step == 1 {
                30
            } else {
                random.random_range(1..8)
            };
            (0..count).for_each(|_| world.change(random, stock));
        }
        let config = world.config(stock)?;
        let before = plane.state();
        let mut after = plane.apply(&config).await?;
        ensure!(
            after.rejected.is_empty() && after.error.is_none() && after.repairs == 0,
            "step {step}: {after:?}"
        );
        if world.listener == history[step - 1].listener {
            if plane.deletes_backends() {
                ensure!(
                    after.worker_pid == before.worker_pid,
                    "step {step} reloaded"
                );
            }
            after
                .reloads
                .retain(|why, count| before.reloads.get(why) != Some(count));
            after.reloads.remove(&ReloadReason::NewBackend);
            ensure!(after.reloads.is_empty(), "step {step}: {:?}", after.reloads);
        }
        let checked = check(&plane, &config, stock, random).await;
        checked.with_context(|| format!("step {step}"))?;
        if step % (STEPS / 2) == 0 {
            let fresh = plane.await_equal_to_fresh().await?;
            for (plane, name) in [(&plane, "swept"), (&fresh, "fresh")] {
                let checked = check(plane, &config, stock, random).await;
                checked.with_context(|| format!("step {step}, {name}"))?;
            }
        }
        history.push(world);
    }
    Ok(())
}

/// Compares routes and certificates on every port with the reference.
async fn check(plane: &Plane, config: &Config, stock: &Stock, random: &mut StdRng) -> Result<()> {
    let reference = Reference::new(config, &stock.echoes);
    let mut ports = vec![
        (plane.http().address().port(), INGRESS.to_owned(), false),
        (plane.https_port(), INGRESS.to_owned(), true),
    ];
    for Listener { port, protocol, .. } in config.entries("") {
        if let Protocol::Http { table } = &protocol {
            ports.push((port, table.to_string(), false));
        }
        if let Protocol::Https { table, .. } = &protocol {
            ports.push((port, table.to_string(), true));
        }
    }
    for (port, table, tls) in ports {
        for host in HOSTS {
            let mut target = Target::plain(plane.address(port));
            if tls {
                target = Target::tls(plane.address(port), host);
                let served = target.served_chain().await?[0].to_vec();
                let mut pairs = stock.pairs.iter();
                let served = pairs.position(|it| leaf(&it.chain).is_ok_and(|it| it == served));
                let wanted = reference.certificate(&table, host).and_then(|wanted| {
                    (stock.pairs.iter()).position(|it| it.chain == wanted.chain.as_str())
                });
                ensure!(
                    served == wanted,
                    "{table}/{host} has key pair {served:?}, not {wanted:?}: {:#?}",
                    plane.contents().await?
                );
            }
            let mut connection = target.connect().await?;
            for path in PATHS {
                let probe = Probe {
                    host,
                    path,
                    posts: random.random(),
                    flagged: random.random(),
                };
                let response = connection.send(&probe.request()).await?;
                let (found, allowed) =
                    (outcome(&response), reference.outcomes(&table, tls, &probe));
                ensure!(
                    allowed.contains(&found),
                    "{probe:?} on {table} gave {found:?}, not one of {allowed:?}: {:#?}",
                    plane.contents().await?
                );
                if response.closes_connection() || response.status == 503 {
                    connection = target.connect().await?;
                }
            }
        }
    }
    Ok(())
}
