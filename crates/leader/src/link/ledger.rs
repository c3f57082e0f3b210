//! The rules for which snapshot a replica holds, free of sockets and clocks.

use std::collections::VecDeque;

use holdfast_common::{Config, Digest, Snapshot, Version};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::Term;

/// Snapshots share most of their memory, so a few old ones cost little, and they spare a follower
/// that reconnects a whole snapshot.
const HISTORY: usize = 16;

/// The term is over, or a later one has published. Stop the leader's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the term has lapsed")]
pub struct Lapsed;

/// Which snapshot a replica holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) version: Version,
    pub(crate) digest: Digest,
}

impl Position {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        Self {
            version: snapshot.version,
            digest: snapshot.config.digest(),
        }
    }
}

/// The newest snapshot, with its recent past.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// Newest first.
    history: VecDeque<Snapshot>,
    floor: u64,
}

impl Ledger {
    pub(crate) fn new(seed: Option<Snapshot>) -> Self {
        let mut ledger = Self::default();
        if let Some(seed) = seed {
            ledger.accept(seed);
        }
        ledger
    }

    pub(crate) fn newest(&self) -> Option<&Snapshot> {
        self.history.front()
    }

    /// The highest term in which someone else is known to have published. Ours must exceed it.
    pub(crate) fn floor(&self) -> u64 {
        self.floor
    }

    pub(crate) fn publish(
        &mut self,
        term: &Term,
        config: Config,
        now: Instant,
    ) -> Result<Snapshot, Lapsed> {
        if !term.is_live_at(now) {
            return Err(Lapsed);
        }
        let term = term.number();
        let sequence = match self.newest() {
            Some(held) if held.version.term > term => return Err(Lapsed),
            Some(held) if held.version.term < term => 1,
            Some(held) if held.config == config => return Ok(held.clone()),
            Some(held) => held.version.sequence.saturating_add(1),
            None => 1,
        };
        let version = Version { term, sequence };
        let snapshot = Snapshot { version, config };
        self.push(snapshot.clone());
        Ok(snapshot)
    }

    /// Takes a snapshot from elsewhere, unless we hold that version or a later one.
    pub(crate) fn accept(&mut self, snapshot: Snapshot) {
        if self.is_behind(snapshot.version) {
            self.floor = self.floor.max(snapshot.version.term);
            self.push(snapshot);
        }
    }

    /// Notes what a follower holds. If it would refuse ours, only a later term can move it.
    pub(crate) fn hear(&mut self, theirs: Position) {
        let ours = self.newest().map(Position::of);
        let forked = ours.is_some_and(|ours| ours.version == theirs.version && ours != theirs);
        if forked || self.is_behind(theirs.version) {
            self.floor = self.floor.max(theirs.version.term);
        }
    }

    /// A follower's snapshot, if we have its entries and so can send it only the changes.
    pub(crate) fn recall(&self, theirs: Position) -> Option<Snapshot> {
        let mut configs = self.history.iter().map(|snapshot| &snapshot.config);
        Some(Snapshot {
            version: theirs.version,
            config: configs
                .find(|config| config.digest() == theirs.digest)?
                .clone(),
        })
    }

    fn is_behind(&self, version: Version) -> bool {
        self.newest().is_none_or(|held| held.version < version)
    }

    fn push(&mut self, snapshot: Snapshot) {
        self.history.truncate(HISTORY - 1);
        self.history.push_front(snapshot);
    }
}

/// How far one stream has brought its follower.
#[derive(Clone, Debug)]
pub(crate) struct Cursor {
    /// What the follower said it held, and later what it was sent.
    position: Option<Position>,
    /// The same snapshot, when the next may be sent as changes to it.
    base: Option<Snapshot>,
    wants_whole: bool,
}

/// One message for a follower: `target`, as changes to `base` or else whole.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) base: Option<Snapshot>,
    pub(crate) target: Snapshot,
}

impl Cursor {
    pub(crate) fn new(position: Option<Position>, wants_whole: bool) -> Self {
        Self {
            position,
            base: None,
            wants_whole,
        }
    }

    /// Goes straight to the newest snapshot, however many have passed. So nothing is ever queued.
    pub(crate) fn advance(&mut self, ledger: &Ledger) -> Option<Step> {
        let target = ledger.newest()?;
        if self
            .position
            .is_some_and(|held| held.version >= target.version)
        {
            return None;
        }
        let declared = self.position.replace(Position::of(target));
        let base = self.base.replace(target.clone());
        Some(Step {
            base: base.or_else(|| ledger.recall(declared.filter(|_| !self.wants_whole)?)),
            target: target.clone(),
        })
    }
}
