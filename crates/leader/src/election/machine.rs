//! The election as a state machine. It is told what happened and when, and says what to call.
//!
//! Terms cannot overlap, because each begins with a compare-and-swap on a record that was released,
//! was our own, or had been watched for a whole lease duration; and each ends a renew deadline after
//! its last such write was *sent*. Creating the Lease grants nothing: it compares with nothing.

use std::net::SocketAddr;

use tokio::time::Instant;

use super::{
    Candidacy, ElectionSettings, Timing,
    observer::Observer,
    record::{HIGHEST_TERM, Record, Stamp},
};
use crate::{Holder, Leadership, Term};

/// A request to the API. At most one is in flight.
#[derive(Clone, Debug)]
pub(crate) enum Call {
    Read,
    Create(Record),
    /// Succeeds only if the Lease is still at the record's UID and resource version.
    Update(Record),
}

/// The outcome of a [`Call`].
#[derive(Clone, Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "made about once a second and never stored"
)]
pub(crate) enum Reply {
    /// The Lease as read or written; `None` if it does not exist.
    Done(Option<Record>),
    /// The Lease was not as we thought.
    Conflict,
    /// An error or a timeout. A write may have happened, or may yet.
    Failed,
}

/// What the machine wants next.
#[derive(Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "made about once a second and never stored"
)]
pub(crate) enum Action {
    Call(Call),
    /// Poll again at this time, or after any input.
    Wait(Option<Instant>),
}

#[derive(Debug)]
enum Role {
    /// From the start, and after a lapse. Ends when a claim succeeds in time.
    Following,
    /// Ends at the term's deadline, on seeing another holder, or on giving up.
    Leading { term: Term, renew_at: Instant },
}

#[derive(Debug)]
struct Flight {
    sent: Instant,
    purpose: Purpose,
    /// The watch delivered a state meanwhile, so the reply may be the older news.
    overtaken: bool,
}

#[derive(Clone, Copy, Debug)]
enum Purpose {
    Begin { term: u64 },
    Renew,
    Other,
}

/// One replica's side of the election.
#[derive(Debug)]
pub(crate) struct Machine {
    identity: String,
    address: Option<SocketAddr>,
    timing: Timing,
    instance: u64,
    writes: u64,
    candidacy: Candidacy,
    /// Our next term must be greater than this.
    floor: u64,
    role: Role,
    transitions: u64,
    observer: Observer,
    flight: Option<Flight>,
    /// What we last saw cannot be acted on until the Lease has been read.
    must_read: bool,
    /// When to read it anyway, in case the watch has stalled.
    read_at: Instant,
    /// No call before this, after a failure.
    retry_at: Instant,
    /// No claim before this, after resigning.
    stand_at: Instant,
}

impl Machine {
    pub(crate) fn new(settings: &ElectionSettings, instance: u64, now: Instant) -> Self {
        Self {
            identity: settings.identity.clone(),
            address: settings.address,
            timing: settings.timing,
            instance,
            writes: 0,
            candidacy: Candidacy::Abstain,
            floor: 0,
            role: Role::Following,
            transitions: 0,
            observer: Observer::new(settings.timing.lease_duration, now),
            flight: None,
            must_read: true,
            read_at: now,
            retry_at: now,
            stand_at: now,
        }
    }

    pub(crate) fn set_candidacy(&mut self, candidacy: Candidacy) {
        self.candidacy = candidacy;
        if candidacy == Candidacy::Abstain {
            self.stop_leading();
        }
    }

    /// A snapshot of this term exists that we did not publish.
    pub(crate) fn raise_floor(&mut self, term: u64) {
        self.floor = self.floor.max(term.min(HIGHEST_TERM));
    }

    /// Gives up the Lease, and stands back for long enough that even a cold replica goes first.
    pub(crate) fn resign(&mut self, now: Instant) {
        self.stop_leading();
        self.stand_at = now + self.timing.retry_period * 2;
    }

    /// The watch delivered a state, which may be older than one from a reply.
    pub(crate) fn watched(&mut self, record: Option<Record>, now: Instant) {
        let order = record.as_ref().zip(self.observer.record());
        match order.and_then(|(record, known)| record.is_after(known)) {
            Some(false) => {}
            None if self.term().is_some() => self.must_read = true,
            Some(true) | None => {
                if let Some(flight) = &mut self.flight {
                    flight.overtaken = true;
                }
                self.see(record, now);
            }
        }
    }

    /// The call in flight has ended.
    pub(crate) fn replied(&mut self, reply: Reply, now: Instant) {
        let Some(flight) = self.flight.take() else {
            return;
        };
        self.check_deadline(now);
        match reply {
            Reply::Done(record) => {
                let order = record.as_ref().zip(self.observer.record());
                let order = order.and_then(|(record, known)| record.is_after(known));
                if !(flight.overtaken && order == Some(false)) {
                    self.see(record, now);
                }
                self.conclude(&flight, now);
            }
            Reply::Conflict => self.must_read = true,
            Reply::Failed => {
                // A holder has only until its deadline, so it tries harder.
                let hurry = if self.term().is_some() { 4 } else { 1 };
                self.retry_at = now + self.timing.retry_period / hurry;
                // The read may have been the one that a conflict called for.
                self.must_read |= matches!(flight.purpose, Purpose::Other);
            }
        }
    }

    /// Says what to do now. `followers` is asked only when there is a claim to write.
    pub(crate) fn poll(
        &mut self,
        now: Instant,
        followers: impl FnOnce() -> Vec<SocketAddr>,
    ) -> Action {
        self.check_deadline(now);
        let deadline = self.term().and_then(Term::deadline);
        if self.flight.is_some() {
            return Action::Wait(deadline);
        }
        let write_at = self.write_at(now).filter(|_| !self.must_read);
        let read_at = if self.must_read { now } else { self.read_at };
        let due = write_at
            .map_or(read_at, |at| at.min(read_at))
            .max(self.retry_at);
        if now < due {
            return Action::Wait(Some(deadline.map_or(due, |deadline| deadline.min(due))));
        }
        let (call, purpose) = if write_at.is_some_and(|at| at <= now) {
            self.write(now, followers)
        } else {
            self.must_read = false;
            (Call::Read, Purpose::Other)
        };
        self.flight = Some(Flight {
            sent: now,
            purpose,
            overtaken: false,
        });
        Action::Call(call)
    }

    pub(crate) fn term(&self) -> Option<&Term> {
        match &self.role {
            Role::Leading { term, .. } => Some(term),
            Role::Following => None,
        }
    }

    /// Whether the Lease names this process, or a claim in flight may yet make it so.
    pub(crate) fn may_hold_lease(&self) -> bool {
        let claiming = |flight: &Flight| !matches!(flight.purpose, Purpose::Other);
        self.is_ours() || self.flight.as_ref().is_some_and(claiming)
    }

    pub(crate) fn leadership(&self) -> Leadership {
        let term = self.term().cloned();
        let holder = match (&term, self.observer.record()) {
            (Some(_), _) => Some(Holder {
                identity: self.identity.clone(),
                address: self.address,
            }),
            (None, Some(record)) if !self.is_ours() => {
                record.holder.clone().map(|identity| Holder {
                    identity,
                    address: record.holding_instance().and(record.address),
                })
            }
            (None, _) => None,
        };
        Leadership {
            term,
            holder,
            term_number: self.observer.highest_term,
            peers: self.observer.peers.clone(),
            transitions: self.transitions,
        }
    }

    fn is_ours(&self) -> bool {
        self.observer.record().and_then(Record::holding_instance) == Some(self.instance)
    }

    fn stands(&self, now: Instant) -> bool {
        self.candidacy != Candidacy::Abstain && now >= self.stand_at
    }

    /// Whether snapshots or records exist that ours would not supersede.
    fn is_outranked(&self, term: &Term) -> bool {
        self.floor >= term.number() || self.observer.highest_term > term.number()
    }

    fn see(&mut self, record: Option<Record>, now: Instant) {
        let has_holder = record
            .as_ref()
            .is_some_and(|record| record.holder.is_some());
        self.observer.see(record, self.floor, now);
        self.read_at = now + self.timing.lease_duration;
        if has_holder && !self.is_ours() {
            self.stop_leading();
        }
    }

    fn check_deadline(&mut self, now: Instant) {
        if self.term().is_some_and(|term| !term.is_live_at(now)) {
            self.stop_leading();
        }
    }

    fn stop_leading(&mut self) {
        if let Role::Leading { term, .. } = std::mem::replace(&mut self.role, Role::Following) {
            term.revoke();
            self.transitions += 1;
        }
    }

    /// Begins or extends a term after a successful write.
    fn conclude(&mut self, flight: &Flight, now: Instant) {
        let deadline = flight.sent + self.timing.renew_deadline;
        let next_renewal = flight.sent + self.timing.retry_period;
        if !self.is_ours() || !self.stands(now) || now >= deadline {
            return;
        }
        match (flight.purpose, &mut self.role) {
            (Purpose::Begin { term }, role) => {
                match role {
                    Role::Leading { term, .. } => term.revoke(),
                    Role::Following => self.transitions += 1,
                }
                *role = Role::Leading {
                    term: Term::until(term, deadline),
                    renew_at: next_renewal,
                };
            }
            (Purpose::Renew, Role::Leading { term, renew_at }) => {
                term.extend(deadline);
                *renew_at = next_renewal;
            }
            (Purpose::Renew, Role::Following) | (Purpose::Other, _) => {}
        }
    }

    /// When the next write is due, if nothing changes.
    fn write_at(&self, now: Instant) -> Option<Instant> {
        if let Role::Leading { term, renew_at } = &self.role {
            let intact = self.is_ours() && !self.is_outranked(term);
            return Some(if intact { *renew_at } else { now });
        }
        if self.is_ours() {
            return Some(now);
        }
        let free_at = match self.candidacy {
            Candidacy::Abstain => return None,
            _ if self.observer.record().is_none() => now,
            Candidacy::Stand => self.observer.free_at(),
            Candidacy::StandLast => self.observer.free_at() + self.timing.retry_period,
        };
        Some(free_at.max(self.stand_at))
    }

    fn write(
        &mut self,
        now: Instant,
        followers: impl FnOnce() -> Vec<SocketAddr>,
    ) -> (Call, Purpose) {
        let highest = self.observer.highest_term.max(self.floor);
        let Some(mut record) = self.observer.record().cloned() else {
            // With no sign that anyone ever led, this is a new installation and need not wait.
            let is_first = highest == 0 && !self.observer.has_ever_existed();
            let vacant = Record {
                term: highest,
                stamp: is_first.then_some(Stamp::Released),
                peers: self.observer.peers.clone(),
                ..Record::default()
            };
            return (Call::Create(vacant), Purpose::Other);
        };
        if !self.stands(now) {
            record.holder = None;
            record.address = None;
            record.stamp = Some(Stamp::Released);
            return (Call::Update(record), Purpose::Other);
        }

        let purpose;
        (record.term, purpose) = match self.term() {
            Some(term) if !self.is_outranked(term) => (term.number(), Purpose::Renew),
            _ => (highest + 1, Purpose::Begin { term: highest + 1 }),
        };
        self.writes += 1;
        record.holder = Some(self.identity.clone());
        record.duration = self.timing.lease_duration;
        record.address = self.address;
        record.stamp = Some(Stamp::Held {
            identity: self.identity.clone(),
            instance: self.instance,
            write: self.writes,
            lease_duration: self.timing.lease_duration,
        });
        // A new holder has no followers yet, and the old list is better than none.
        record.peers = Some(followers())
            .filter(|followers| !followers.is_empty())
            .unwrap_or_else(|| self.observer.peers.clone());
        (Call::Update(record), purpose)
    }
}

impl Drop for Machine {
    /// Nothing will renew the term now, so its work may as well stop at once.
    fn drop(&mut self) {
        self.stop_leading();
    }
}
