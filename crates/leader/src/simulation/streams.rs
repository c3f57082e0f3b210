//! The model of the snapshot streams, around the real ledger, cursor and deltas.

use holdfast_common::{Delta, Snapshot};

use super::world::{Event, Millis, PROCESSES, World};
use crate::link::ledger::{Cursor, Position};

/// Both ends of one connection, kept with its follower.
pub(super) struct Stream {
    number: u64,
    source: usize,
    source_id: u64,
    cursor: Cursor,
    /// What the follower applies the next delta to.
    pub(super) base: Option<Snapshot>,
    last_delivery: Millis,
}

impl World<'_> {
    /// Keeps a stream to the holder if it can be reached, and otherwise tries some peer.
    pub(super) fn choose_source(&mut self, index: usize) {
        let holder = self.processes[index].machine.leadership().holder;
        let holder = holder.and_then(|holder| holder.address);
        let holder = holder.map(|address| usize::from(address.port()));
        let source = match holder {
            Some(holder) if holder == index || self.can_talk(index, holder) => holder,
            _ => self.below(PROCESSES as u64) as usize,
        };
        if source == index || !self.can_talk(index, source) {
            self.processes[index].stream = None;
            return;
        }
        let (number, source_id) = (self.unique(), self.processes[source].id);
        let follower = &mut self.processes[index];
        let holds = follower.ledger.newest().map(Position::of);
        if follower
            .stream
            .as_ref()
            .is_none_or(|stream| stream.source_id != source_id)
        {
            follower.stream = Some(Stream {
                number,
                source,
                source_id,
                cursor: Cursor::new(holds, std::mem::take(&mut follower.wants_whole)),
                base: follower.ledger.newest().cloned(),
                last_delivery: 0,
            });
        }
        if let Some(holds) = holds {
            let ledger = &mut self.processes[source].ledger;
            let floor = ledger.floor();
            ledger.hear(holds);
            if ledger.floor() != floor {
                self.schedule(self.now, source, Event::Wake);
            }
        }
        self.feed_followers(source);
    }

    pub(super) fn feed_followers(&mut self, source: usize) {
        for index in 0..PROCESSES {
            let Some(mut stream) = self.processes[index].stream.take() else {
                continue;
            };
            if stream.source_id == self.processes[source].id {
                if !self.can_talk(index, stream.source) {
                    continue;
                }
                if let Some(step) = stream.cursor.advance(&self.processes[source].ledger) {
                    let delay = if self.below(8) == 0 { 2_000 } else { 10 };
                    stream.last_delivery = stream.last_delivery.max(self.now + self.below(delay));
                    let delta = step.target.delta_since(step.base.as_ref());
                    self.schedule(
                        stream.last_delivery,
                        index,
                        Event::Delta(stream.number, delta),
                    );
                }
            }
            self.processes[index].stream = Some(stream);
        }
    }

    pub(super) fn take_delta(&mut self, index: usize, number: u64, delta: &Delta) {
        let follower = &mut self.processes[index];
        let Some(stream) = follower
            .stream
            .as_mut()
            .filter(|stream| stream.number == number)
        else {
            return;
        };
        if let Ok(snapshot) = delta.apply(stream.base.as_ref()) {
            stream.base = Some(snapshot.clone());
            follower.ledger.accept(snapshot);
            self.feed_followers(index);
        } else {
            follower.stream = None;
            follower.wants_whole = true;
            self.tally.full_resends += 1;
        }
    }

    fn can_talk(&self, follower: usize, source: usize) -> bool {
        let (follower, source) = (&self.processes[follower], &self.processes[source]);
        self.now
            >= follower
                .no_peers_until
                .max(source.no_peers_until)
                .max(source.paused_until)
    }
}
