//! The sharder's half of the protocol: where a group of objects belongs, and the next step there.
//!
//! A group is one object, or the Ingresses that share hosts. Clients reach all of a host's paths
//! through one address, so no status moves before the whole group is served at the target, and no
//! shard lets go before the whole group's status has moved.

#[cfg(test)]
mod simulation;

use ring::digest::{Context, SHA256};

use crate::{
    contract::{Placement, Stage},
    members::{Shards, State},
};

/// The plan for one group.
pub(crate) struct Plan<'a> {
    shards: &'a Shards,
    target: &'a str,
    is_prepared: bool,
    has_arrived: bool,
}

/// What an object needs next.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// Nothing, or a shard's answer.
    Rest,
    Write(Step, Placement),
    /// A write, once the same step has been next for as long as the ring allows it.
    After(Step, Placement),
}

/// Why the sharder writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// The object has no owner.
    Assign,
    /// Its owner is dead.
    Evict,
    /// The target is asked to serve it.
    Prepare,
    /// The owner is asked to give it up.
    Drain,
    /// The owner did not answer.
    Timeout,
    /// The old shards have served on for long enough.
    Release,
    /// A move has been called off.
    Cancel,
    /// It goes where its owner reference has gone.
    Follow,
}

impl<'a> Plan<'a> {
    /// None if no shard can take the group, which then stays as it is.
    pub(crate) fn new(key: &str, group: &[&Placement], shards: &'a Shards) -> Option<Self> {
        // A shard that has not been seen alive keeps what it has, and gets nothing more.
        let has_part =
            |shard: &str| (group.iter()).any(|it| it.is_owned_by(shard) || is_arriving(it, shard));
        let candidates = shards
            .members
            .iter()
            .filter(|(name, shard)| match shard.state {
                _ if shard.is_draining => false,
                State::Ready | State::Quiet => true,
                State::Unproven => has_part(name),
                State::Dead => false,
            });
        let target = pick(key, candidates.map(|(name, _)| name.as_str()))?;
        let is_prepared =
            |it: &&Placement| it.is_owned_by(target) || it.stage(target) == Some(Stage::Ready);
        Some(Self {
            shards,
            target,
            is_prepared: !shards.hands_over(target) || group.iter().all(is_prepared),
            has_arrived: (group.iter())
                .all(|it| it.is_written_by(target) && it.stage(target).is_none()),
        })
    }

    pub(crate) fn target(&self) -> &'a str {
        self.target
    }

    pub(crate) fn next(&self, old: &Placement) -> Next {
        let mut new = old.clone();
        // Clients may have been sent to any shard that had a part, so none is dropped at once.
        for (shard, stage) in &mut new.handover {
            if shard != self.target && !old.is_owned_by(shard) {
                *stage = Stage::Linger;
            }
        }
        let step = match old.owner.as_deref() {
            None => self.give(&mut new, Step::Assign),
            Some(owner) if owner == self.target => self.give(&mut new, Step::Cancel),
            Some(owner) if self.shards.state(owner) == State::Dead => {
                // Its replicas may outlive its Lease, or come back.
                if self.shards.hands_over(self.target) && crate::contract::is_name(owner) {
                    new.handover.insert(owner.to_owned(), Stage::Linger);
                }
                self.give(&mut new, Step::Evict)
            }
            Some(owner) => self.ask(&mut new, owner),
        };
        if new != *old {
            Next::Write(step, new)
        } else if self.has_arrived && !old.handover.is_empty() {
            new.handover.clear();
            Next::After(Step::Release, new)
        } else if old.drain.is_some() && self.is_prepared && self.is_target_ready() {
            new.owner = new.drain.take();
            Next::After(Step::Timeout, new)
        } else {
            Next::Rest
        }
    }

    /// Makes the target the owner. If others serve on, it is asked to say when the status has moved.
    fn give(&self, new: &mut Placement, step: Step) -> Step {
        let target = self.target;
        let is_news = !new.is_owned_by(target) || new.stage(target) == Some(Stage::Linger);
        if !self.shards.hands_over(target) {
            new.handover.remove(target);
        } else if is_news && !new.handover.is_empty() && !is_arriving(new, target) {
            new.handover.insert(target.to_owned(), Stage::Prepare);
        }
        (new.owner, new.drain) = (Some(target.to_owned()), None);
        step
    }

    /// Takes a move from a live owner as far as the answers so far allow.
    fn ask(&self, new: &mut Placement, owner: &str) -> Step {
        let target = self.target;
        new.drain.take_if(|next| next != target);
        if !self.is_target_ready() {
            return Step::Cancel;
        }
        if self.is_prepared {
            new.drain = Some(target.to_owned());
            if self.shards.hands_over(owner) {
                new.handover.insert(owner.to_owned(), Stage::Linger);
            }
            return Step::Drain;
        }
        if !is_arriving(new, target) {
            new.drain = None;
            new.handover.insert(target.to_owned(), Stage::Prepare);
        }
        Step::Prepare
    }

    fn is_target_ready(&self) -> bool {
        self.shards.state(self.target) == State::Ready
    }
}

fn is_arriving(placement: &Placement, shard: &str) -> bool {
    matches!(placement.stage(shard), Some(Stage::Prepare | Stage::Ready))
}

/// Rendezvous hashing: the shard with the highest hash of its name and the key wins. A new shard
/// takes an even share from each of the others, and nothing moves between those.
fn pick<'a>(key: &str, shards: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    shards.max_by_key(|shard| {
        let mut hash = Context::new(&SHA256);
        for part in [shard, "/", key] {
            hash.update(part.as_bytes());
        }
        hash.finish().as_ref().first_chunk::<16>().copied()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(shards: &[&'static str]) -> Vec<&'static str> {
        let place = |n: u32| pick(&format!("host-{n}.test"), shards.iter().copied()).unwrap();
        (0..9000).map(place).collect()
    }

    #[test]
    fn a_third_shard_takes_a_third_and_nothing_else_moves() {
        let (two, three) = (spread(&["x-1", "x-11"]), spread(&["x-1", "x-11", "x-2"]));
        assert!(
            two.iter()
                .zip(&three)
                .all(|(old, new)| old == new || *new == "x-2")
        );
        for shard in ["x-1", "x-11", "x-2"] {
            let share = three.iter().filter(|it| **it == shard).count();
            assert!((2850..=3150).contains(&share), "{shard} holds {share}");
        }
    }

    /// Another hash would move most objects on an upgrade. `sha256sum` gives these winners.
    #[test]
    fn the_hash_is_pinned() {
        assert_eq!(spread(&["a", "b", "c"])[..12].concat(), "ababacacabac");
    }
}
