//! One schedule: the queue of events, and the invariants that are checked after each.

use std::{collections::BTreeMap, time::Duration};

use holdfast_common::{Config, Delta, Snapshot};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use tokio::time::Instant;

use super::{
    api::Api,
    process::{Clock, Process},
};
use crate::{
    Candidacy, Term,
    election::{
        machine::{Action, Call, Reply},
        record::Record,
    },
    link::ledger::Position,
};

/// True time, which no process can read.
pub(super) type Millis = u64;

pub(super) const PROCESSES: usize = 3;
const FAULTY_TIME: Millis = 9_000;
/// From the end of the last fault. It covers a late write, a call's timeout and two Leases.
const CONVERGENCE_TIME: Millis = 25_000;

/// A safeguard taken away, to show that the checks would notice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sabotage {
    /// The control plane works on until the elector tells it to stop, as with client-go.
    NoDeadline,
    NoCompareAndSwap,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Violation {
    TermsOverlap,
    TermDidNotRise,
    PublishedInAnothersTerm,
    WentBack,
    DidNotConverge,
}

/// How often the hard cases came up.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) terms: u64,
    pub(super) fenced_publications: u64,
    pub(super) outranked_terms: u64,
    pub(super) full_resends: u64,
}

pub(super) enum Event {
    Fault,
    ClusterChange,
    Request {
        number: u64,
        call: Call,
        give_up_at: Millis,
    },
    Reply(u64, Reply),
    Watched(Option<Record>),
    Wake,
    Resign,
    Render,
    Heartbeat,
    Delta(u64, Delta),
}

struct Scheduled {
    index: usize,
    process_id: Option<u64>,
    event: Event,
}

pub(super) struct World<'a> {
    pub(super) now: Millis,
    pub(super) processes: Vec<Process>,
    pub(super) api: Api,
    pub(super) sabotage: Option<Sabotage>,
    pub(super) tally: &'a mut Tally,
    pub(super) calm_at: Millis,
    pub(super) last_term: u64,
    pub(super) overlap_allowed_until: Millis,
    /// The term on the Lease was lost, so a number may come twice until a snapshot reveals it.
    pub(super) history_was_erased: bool,
    random: SmallRng,
    queue: BTreeMap<(Millis, u64), Box<Scheduled>>,
    counter: u64,
    /// What a fresh render would give.
    desired: Config,
}

impl<'a> World<'a> {
    pub(super) fn new(seed: u64, sabotage: Option<Sabotage>, tally: &'a mut Tally) -> Self {
        let mut world = Self {
            now: 0,
            processes: Vec::new(),
            api: Api::default(),
            sabotage,
            tally,
            calm_at: FAULTY_TIME,
            last_term: 0,
            overlap_allowed_until: 0,
            history_was_erased: false,
            random: SmallRng::seed_from_u64(seed),
            queue: BTreeMap::new(),
            counter: 0,
            desired: Config::default(),
        };
        world.processes = (0..PROCESSES)
            .map(|index| world.start(index, None))
            .collect();
        for _ in 0..2 + world.below(6) {
            let at = world.below(FAULTY_TIME);
            world.enqueue(at, 0, None, Event::Fault);
        }
        for _ in 0..3 {
            let at = world.below(FAULTY_TIME);
            world.enqueue(at, 0, None, Event::ClusterChange);
        }
        world
    }

    pub(super) fn run(mut self) -> Result<(), Violation> {
        while let Some(((at, _), scheduled)) = self.queue.pop_first() {
            self.now = at;
            let Scheduled {
                index,
                process_id,
                event,
            } = *scheduled;
            match event {
                Event::Fault => self.inject_fault(),
                Event::ClusterChange => self.change_cluster(),
                Event::Request {
                    number,
                    call,
                    give_up_at,
                } => {
                    self.serve_call(index, number, call, give_up_at);
                }
                _ if process_id != Some(self.processes[index].id) => {}
                _ if at < self.processes[index].paused_until => {
                    // The tasks of a process that wakes run in no particular order.
                    let delay = match event {
                        Event::Watched(_) | Event::Delta(..) => 1,
                        _ => self.below(3),
                    };
                    self.schedule(self.processes[index].paused_until + delay, index, event);
                }
                _ => self.deliver(index, event)?,
            }
            if at > self.calm_at && self.has_converged() {
                return Ok(());
            }
            if at > self.calm_at + CONVERGENCE_TIME {
                break;
            }
        }
        Err(Violation::DidNotConverge)
    }

    pub(super) fn start(&mut self, index: usize, disk: Option<Snapshot>) -> Process {
        let id = self.unique();
        // One clock may run half as fast again as another, close to all that five seconds against three can bear.
        let clock = Clock {
            origin: Instant::now() + Duration::from_secs(self.below(3_600)),
            micros_per_milli: 800 + self.below(400),
        };
        let candidacy = match self.below(4) {
            0 => Candidacy::StandLast,
            _ => Candidacy::Stand,
        };
        let at = self.now + self.below(30);
        self.enqueue(at, index, Some(id), Event::Wake);
        self.enqueue(at, index, Some(id), Event::Heartbeat);
        Process::start(index, id, clock, disk, candidacy, self.now)
    }

    pub(super) fn below(&mut self, bound: u64) -> u64 {
        self.random.random::<u64>() % bound
    }

    pub(super) fn unique(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(super) fn schedule(&mut self, at: Millis, index: usize, event: Event) {
        self.enqueue(at, index, Some(self.processes[index].id), event);
    }

    fn enqueue(&mut self, at: Millis, index: usize, process_id: Option<u64>, event: Event) {
        let key = (at.max(self.now), self.unique());
        self.queue.insert(
            key,
            Box::new(Scheduled {
                index,
                process_id,
                event,
            }),
        );
    }

    fn change_cluster(&mut self) {
        let (key, value) = (self.below(2).to_string(), self.unique().to_string());
        self.desired.insert_encoded(&key, &value);
        for index in 0..PROCESSES {
            self.schedule(self.now, index, Event::Render);
        }
    }

    fn deliver(&mut self, index: usize, event: Event) -> Result<(), Violation> {
        let process = &mut self.processes[index];
        let local = process.clock.read(self.now);
        match event {
            Event::Render => return self.render(index),
            Event::Heartbeat => {
                self.choose_source(index);
                self.schedule(self.now + 1_000, index, Event::Heartbeat);
                return Ok(());
            }
            Event::Delta(number, delta) => self.take_delta(index, number, &delta),
            Event::Reply(number, reply) if process.call == Some(number) => {
                process.call = None;
                process.machine.replied(reply, local);
            }
            Event::Watched(record) => process.machine.watched(record, local),
            Event::Resign => process.machine.resign(local),
            _ => {}
        }
        self.check_version(index)?;
        self.run_elector(index)
    }

    /// One turn of the elector's loop.
    fn run_elector(&mut self, index: usize) -> Result<(), Violation> {
        let now = self.now;
        let process = &mut self.processes[index];
        process.machine.raise_floor(process.ledger.floor());
        process.wake_at = process.wake_at.filter(|&at| at > now);
        match process.machine.poll(process.clock.read(now), Vec::new) {
            Action::Call(call) => {
                self.send_call(index, call);
                return self.run_elector(index);
            }
            Action::Wait(Some(instant)) => {
                let at = process.clock.reaches(instant);
                if process.wake_at.is_none_or(|planned| at < planned) {
                    process.wake_at = Some(at);
                    self.schedule(at, index, Event::Wake);
                }
            }
            Action::Wait(None) => {}
        }

        let process = &mut self.processes[index];
        let term = process.machine.term().cloned();
        let earlier = std::mem::replace(&mut process.working_term, term.clone());
        let Some(term) = term.filter(|term| earlier.as_ref() != Some(term)) else {
            return Ok(());
        };
        self.tally.terms += 1;
        self.tally.outranked_terms += u64::from(earlier.is_some());
        if term.number() <= self.last_term && !self.history_was_erased {
            return Err(Violation::TermDidNotRise);
        }
        // A Lease stripped of its annotations also looks new to a replica with no history.
        if term.number() == 1 && self.last_term > 0 {
            self.overlap_allowed_until = now + 4_000;
        }
        self.last_term = term.number();
        self.schedule(now, index, Event::Render);
        if self.has_rival(index) {
            return Err(Violation::TermsOverlap);
        }
        Ok(())
    }

    fn render(&mut self, index: usize) -> Result<(), Violation> {
        let process = &mut self.processes[index];
        let local = process.clock.read(self.now);
        let Some(mut term) = process.working_term.clone() else {
            return Ok(());
        };
        if self.sabotage == Some(Sabotage::NoDeadline) {
            term = Term::until(term.number(), local + Duration::from_secs(1));
        }
        if process
            .ledger
            .publish(&term, self.desired.clone(), local)
            .is_err()
        {
            self.tally.fenced_publications += 1;
            return Ok(());
        }
        if self.has_rival(index) {
            return Err(Violation::PublishedInAnothersTerm);
        }
        self.feed_followers(index);
        self.check_version(index)
    }

    fn has_rival(&self, index: usize) -> bool {
        self.now >= self.overlap_allowed_until
            && (0..PROCESSES)
                .any(|other| other != index && self.processes[other].has_live_term(self.now))
    }

    fn check_version(&mut self, index: usize) -> Result<(), Violation> {
        let process = &mut self.processes[index];
        let version = process.ledger.newest().map(|snapshot| snapshot.version);
        if version < std::mem::replace(&mut process.highest_version, version) {
            return Err(Violation::WentBack);
        }
        Ok(())
    }

    /// There is a holder, and every replica has its snapshot, which is that of a fresh render.
    fn has_converged(&self) -> bool {
        let position = |process: &Process| process.ledger.newest().map(Position::of);
        let holder = self
            .processes
            .iter()
            .find(|process| process.has_live_term(self.now));
        holder.is_some_and(|holder| {
            position(holder).is_some_and(|held| {
                held.digest == self.desired.digest()
                    && holder.machine.term().map(Term::number) == Some(held.version.term)
                    && self
                        .processes
                        .iter()
                        .all(|process| position(process) == Some(held))
            })
        })
    }
}
