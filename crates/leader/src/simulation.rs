//! Seeded schedules of the election and the link, in virtual time.
//!
//! The real `Machine`, `Term`, `Ledger`, `Cursor` and deltas run against a model of the API, the
//! network and three processes with drifting clocks. A failure names its seed, which replays it.

mod api;
mod faults;
mod process;
mod streams;
mod world;

use std::{ops::Range, thread};

use self::world::{Sabotage, Tally, Violation, World};

const SCHEDULES: u64 = 50_000;

fn run(seeds: Range<u64>, sabotage: Option<Sabotage>) -> Result<Tally, (u64, Violation)> {
    let mut tally = Tally::default();
    for seed in seeds {
        World::new(seed, sabotage, &mut tally)
            .run()
            .map_err(|violation| (seed, violation))?;
    }
    Ok(tally)
}

#[test]
fn terms_never_overlap_and_all_replicas_converge() {
    let halves = [0..SCHEDULES / 2, SCHEDULES / 2..SCHEDULES];
    for half in halves.map(|seeds| thread::spawn(move || run(seeds, None))) {
        let tally = half.join().unwrap().unwrap();
        // Schedules that never reached the hard cases would prove nothing.
        assert!(tally.terms > SCHEDULES, "{tally:?}");
        assert!(tally.fenced_publications > 50, "{tally:?}");
        assert!(tally.outranked_terms > 5, "{tally:?}");
        assert!(tally.full_resends > 50, "{tally:?}");
    }
}

#[test]
fn catches_a_term_without_a_deadline() {
    let (_, violation) = run(0..SCHEDULES, Some(Sabotage::NoDeadline)).unwrap_err();
    assert_eq!(violation, Violation::PublishedInAnothersTerm);
}

#[test]
fn catches_writes_without_a_resource_version() {
    let (_, violation) = run(0..SCHEDULES, Some(Sabotage::NoCompareAndSwap)).unwrap_err();
    assert!(matches!(
        violation,
        Violation::TermsOverlap | Violation::TermDidNotRise
    ));
}
