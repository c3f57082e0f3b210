//! One simulated replica: the real state machines, and a clock of its own.

use std::{net::SocketAddr, time::Duration};

use holdfast_common::{Snapshot, Version};
use tokio::time::Instant;

use super::{streams::Stream, world::Millis};
use crate::{Candidacy, ElectionSettings, Term, election::machine::Machine, link::ledger::Ledger};

pub(super) struct Process {
    /// Unique across restarts, so that what was sent to a dead process is lost.
    pub(super) id: u64,
    pub(super) clock: Clock,
    pub(super) machine: Machine,
    pub(super) ledger: Ledger,
    /// The term under which the control plane works. It hears of a change only when the elector runs.
    pub(super) working_term: Option<Term>,
    pub(super) highest_version: Option<Version>,
    pub(super) call: Option<u64>,
    pub(super) wake_at: Option<Millis>,
    pub(super) stream: Option<Stream>,
    pub(super) wants_whole: bool,
    /// A watch delivers in order.
    pub(super) last_watch_delivery: Millis,
    pub(super) paused_until: Millis,
    pub(super) no_api_until: Millis,
    pub(super) no_watch_until: Millis,
    pub(super) no_peers_until: Millis,
}

impl Process {
    pub(super) fn start(
        index: usize,
        id: u64,
        clock: Clock,
        disk: Option<Snapshot>,
        candidacy: Candidacy,
        now: Millis,
    ) -> Self {
        let mut settings = ElectionSettings::new("", "", index.to_string());
        settings.address = Some(SocketAddr::from(([127, 0, 0, 1], index as u16)));
        let mut machine = Machine::new(&settings, id, clock.read(now));
        let ledger = Ledger::new(disk);
        machine.set_candidacy(candidacy);
        machine.raise_floor(ledger.floor());
        Self {
            id,
            clock,
            machine,
            ledger,
            working_term: None,
            highest_version: None,
            call: None,
            wake_at: None,
            stream: None,
            wants_whole: false,
            last_watch_delivery: 0,
            paused_until: 0,
            no_api_until: 0,
            no_watch_until: 0,
            no_peers_until: 0,
        }
    }

    /// Looks without asking `is_live`, which would itself record a lapse.
    pub(super) fn has_live_term(&self, now: Millis) -> bool {
        let deadline = self.machine.term().and_then(Term::deadline);
        deadline.is_some_and(|deadline| self.clock.read(now) < deadline)
    }
}

/// A monotonic clock with its own origin and rate.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub(super) origin: Instant,
    pub(super) micros_per_milli: u64,
}

impl Clock {
    pub(super) fn read(&self, now: Millis) -> Instant {
        self.origin + Duration::from_micros(now * self.micros_per_milli)
    }

    /// The first moment at which it reads `instant` or later.
    pub(super) fn reaches(&self, instant: Instant) -> Millis {
        ((instant - self.origin).as_micros() as u64).div_ceil(self.micros_per_milli)
    }
}
