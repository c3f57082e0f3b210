//! Runs both halves of the protocol through seeded schedules, for three Ingresses of one host.
//!
//! Every party reads late and restarts at will, shards fall silent and leave, and only the API's
//! compare-and-swap orders their writes. A silent shard's replicas serve on, so no gap is excused.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{Next, Plan, Step};
use crate::{
    contract::{Placement, Reach},
    members::{Shard, Shards, State},
};

const SHARDS: [&str; 3] = ["a", "b", "c"];
const OBJECTS: usize = 3;
/// In steps. Clients keep an address for as long as the handover lasts.
const HANDOVER: u32 = 60;
const DRAIN_TIMEOUT: u32 = 80;

#[derive(Clone, Default)]
struct Stored {
    version: u32,
    placement: Placement,
    status: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    /// The sharder plans each object without regard to its group.
    NoGroups,
    /// Shards answer before they serve.
    EarlyAnswer,
    /// The old shard is released at once.
    NoLinger,
}

struct World {
    random: StdRng,
    flaw: Flaw,
    now: u32,
    /// Every state that the API has had. A party's cache is a position in it.
    history: Vec<[Stored; OBJECTS]>,
    shards: Shards,
    sharder_cache: usize,
    waits: BTreeMap<usize, (Step, u32)>,
    shard_caches: [usize; 3],
    /// The position that each shard's HAProxy serves.
    applied: [usize; 3],
    /// Until when a client may come to each shard.
    visited_until: [u32; 3],
    /// An eviction does not wait for the group. Until it has settled, only single objects count.
    has_evicted: bool,
}

impl World {
    fn new(seed: u64, flaw: Flaw) -> Self {
        let shard = Shard {
            state: State::Ready,
            hands_over: true,
            is_draining: false,
        };
        let placement = Placement {
            owner: Some("a".into()),
            ..Placement::default()
        };
        let stored = Stored {
            version: 0,
            placement,
            status: Some(0),
        };
        Self {
            random: StdRng::seed_from_u64(seed),
            flaw,
            now: 0,
            history: vec![std::array::from_fn(|_| stored.clone())],
            shards: Shards {
                members: SHARDS.map(|name| (name.to_owned(), shard)).into(),
                strangers: State::Dead,
            },
            sharder_cache: 0,
            waits: BTreeMap::new(),
            shard_caches: [0; 3],
            applied: [0; 3],
            visited_until: [0; 3],
            has_evicted: false,
        }
    }

    fn newest(&self) -> &[Stored; OBJECTS] {
        self.history.last().unwrap()
    }

    fn write(&mut self, object: usize, mut new: Stored) -> bool {
        let mut state = self.newest().clone();
        let is_current = state[object].version == new.version;
        if is_current {
            new.version += 1;
            state[object] = new;
            self.history.push(state);
        }
        is_current
    }

    fn catch_up(&mut self, position: usize) -> usize {
        self.random.random_range(position..self.history.len())
    }

    fn disturb(&mut self, with_deaths: bool) {
        let name = SHARDS[self.random.random_range(0..3)];
        let shard = self.shards.members.get_mut(name).unwrap();
        match self.random.random_range(0..8) {
            0 | 1 => shard.is_draining = !shard.is_draining,
            2 => shard.state = State::Quiet,
            3 if with_deaths => shard.state = State::Dead,
            // The sharder restarts: it lists afresh, and has forgotten its waits.
            4 => (self.sharder_cache, self.waits) = (self.history.len() - 1, BTreeMap::new()),
            _ => shard.state = State::Ready,
        }
    }

    fn run_sharder(&mut self, object: usize) {
        self.sharder_cache = self.catch_up(self.sharder_cache);
        let (seen, shards) = (
            self.history[self.sharder_cache].clone(),
            self.shards.clone(),
        );
        for (n, stored) in seen.iter().enumerate() {
            let mut group: Vec<&Placement> = seen.iter().map(|it| &it.placement).collect();
            if self.flaw == Flaw::NoGroups {
                group = vec![&stored.placement];
            }
            let plan = Plan::new("shop.test", &group, &shards);
            let wait = self.waits.remove(&n);
            let (step, placement) = match plan.map_or(Next::Rest, |it| it.next(&stored.placement)) {
                Next::Rest => continue,
                Next::Write(step, new) => (step, new),
                Next::After(step, new) => {
                    let since = wait.filter(|it| it.0 == step).map_or(self.now, |it| it.1);
                    self.waits.insert(n, (step, since));
                    let delay = match step {
                        Step::Timeout => DRAIN_TIMEOUT,
                        _ if self.flaw == Flaw::NoLinger => 0,
                        _ => HANDOVER,
                    };
                    if self.now < since + delay {
                        continue;
                    }
                    (step, new)
                }
            };
            // The other writes of the plan are lost.
            if n == object
                && self.write(
                    n,
                    Stored {
                        placement,
                        ..stored.clone()
                    },
                )
            {
                self.has_evicted |= step == Step::Evict;
            }
        }
    }

    fn run_shard(&mut self, shard: usize, object: usize) {
        let name = SHARDS[shard];
        if self.shards.state(name) != State::Ready {
            return;
        }
        let cache = self.catch_up(self.shard_caches[shard]);
        self.shard_caches[shard] = cache;
        self.applied[shard] = self.random.random_range(self.applied[shard]..=cache);
        let mut stored = self.history[cache][object].clone();
        let since_applied = &self.history[self.applied[shard]..=cache];
        let is_served = since_applied
            .iter()
            .all(|it| it[object].placement.is_served_by(name));
        let reach = match is_served || self.flaw == Flaw::EarlyAnswer {
            false => Reach::Loading,
            true if stored.status == Some(shard) => Reach::Announced,
            true => Reach::Serving,
        };
        if reach == Reach::Serving && stored.placement.is_written_by(name) {
            stored.status = Some(shard);
        } else if let Some(answer) = stored.placement.answer(name, reach) {
            stored.placement = answer;
        } else {
            return;
        }
        self.write(object, stored);
    }

    fn step(&mut self) -> Result<(), String> {
        self.now += 1;
        let object = self.random.random_range(0..OBJECTS);
        match self.random.random_range(0..5) {
            shard @ 0..3 => self.run_shard(shard, object),
            _ => self.run_sharder(object),
        }
        let newest = self.newest().clone();
        for (n, stored) in newest.iter().enumerate() {
            let shard = stored.status.unwrap();
            self.visited_until[shard] = self.now + HANDOVER;
            if !self.serves(shard, n) {
                return Err(format!("the status of {n} leads to a shard without it"));
            }
        }
        for shard in (0..3).filter(|it| !self.has_evicted && self.now < self.visited_until[*it]) {
            if !(0..OBJECTS).all(|object| self.serves(shard, object)) {
                return Err(format!(
                    "clients find only part of the host on {}",
                    SHARDS[shard]
                ));
            }
        }
        Ok(())
    }

    fn serves(&self, shard: usize, object: usize) -> bool {
        self.history[self.applied[shard]][object]
            .placement
            .is_served_by(SHARDS[shard])
    }
}

fn simulate(seed: u64, flaw: Flaw) -> Result<(), String> {
    let mut world = World::new(seed, flaw);
    let calm = [5, 20, 80][seed as usize % 3];
    for _ in 0..1000 {
        if world.random.random_range(0..calm) == 0 {
            world.disturb(seed.is_multiple_of(2));
        }
        world.step()?;
    }
    for shard in world.shards.members.values_mut() {
        (shard.state, shard.is_draining) = (State::Ready, false);
    }
    let target = super::pick("shop.test", SHARDS.into_iter()).unwrap();
    let is_settled = |it: &Stored| {
        let placement = &it.placement;
        placement.is_owned_by(target)
            && !placement.is_moving()
            && it.status.map(|n| SHARDS[n]) == Some(target)
    };
    for _ in 0..5000 {
        if world.newest().iter().all(is_settled) {
            return Ok(());
        }
        world.step()?;
    }
    Err("the move never ended".to_owned())
}

#[test]
fn no_schedule_opens_a_gap_and_every_move_ends() {
    for seed in 0..300 {
        assert_eq!(simulate(seed, Flaw::None), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_simulation_finds_each_missing_safeguard() {
    for flaw in [Flaw::NoGroups, Flaw::EarlyAnswer, Flaw::NoLinger] {
        assert!((0..200).any(|seed| simulate(seed, flaw).is_err()));
    }
}
