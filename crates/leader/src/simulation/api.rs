//! The model of the API server and of the path to it.

use super::world::{Event, Millis, PROCESSES, Sabotage, World};
use crate::election::{
    machine::{Call, Reply},
    record::{Record, Stamp},
};

const CALL_TIMEOUT: Millis = 3_000;

#[derive(Default)]
pub(super) struct Api {
    pub(super) lease: Option<Record>,
    revision: u64,
    /// Until then, messages are delayed by seconds or lost.
    pub(super) unwell_until: Millis,
}

impl World<'_> {
    pub(super) fn send_call(&mut self, index: usize, call: Call) {
        let number = self.unique();
        self.processes[index].call = Some(number);
        let give_up_at = self.now + CALL_TIMEOUT;
        let delay = self.api_delay(index);
        if delay.is_none_or(|delay| delay >= CALL_TIMEOUT) {
            self.schedule(give_up_at, index, Event::Reply(number, Reply::Failed));
        }
        // The request takes effect even if its sender has given up or died.
        if let Some(delay) = delay {
            self.schedule(
                self.now + delay,
                index,
                Event::Request {
                    number,
                    call,
                    give_up_at,
                },
            );
        }
    }

    pub(super) fn serve_call(&mut self, index: usize, number: u64, call: Call, give_up_at: Millis) {
        let reply = match (call, &self.api.lease) {
            (Call::Read, lease) => Reply::Done(lease.clone()),
            (Call::Create(mut record), None) => {
                // A replica with no history takes a missing Lease for a new installation, and is
                // wrong if it was deleted just now. That one overlap is a stated limit.
                if record.stamp == Some(Stamp::Released) && self.last_term > 0 {
                    self.overlap_allowed_until = self.now + 4_000;
                }
                record.uid = self.unique().to_string();
                self.store(Some(record))
            }
            (Call::Update(record), Some(lease))
                if lease.resource_version == record.resource_version
                    || self.sabotage == Some(Sabotage::NoCompareAndSwap) =>
            {
                let renewed = Some(self.now as i64);
                self.store(Some(Record { renewed, ..record }))
            }
            (Call::Create(_) | Call::Update(_), _) => Reply::Conflict,
        };
        match self.api_delay(index).map(|delay| self.now + delay) {
            Some(at) if at < give_up_at => self.schedule(at, index, Event::Reply(number, reply)),
            _ => self.schedule(give_up_at, index, Event::Reply(number, Reply::Failed)),
        }
    }

    pub(super) fn store(&mut self, mut lease: Option<Record>) -> Reply {
        self.api.revision += 1;
        if let Some(lease) = &mut lease {
            lease.resource_version = self.api.revision.to_string();
        }
        for index in 0..PROCESSES {
            if let Some(delay) = self.api_delay(index)
                && self.now >= self.processes[index].no_watch_until
            {
                let last = &mut self.processes[index].last_watch_delivery;
                *last = (self.now + delay).max(*last);
                let at = *last;
                self.schedule(at, index, Event::Watched(lease.clone()));
            }
        }
        self.api.lease.clone_from(&lease);
        Reply::Done(lease)
    }

    /// How long a message takes, or `None` if it is lost.
    fn api_delay(&mut self, index: usize) -> Option<Millis> {
        if self.now < self.processes[index].no_api_until {
            return None;
        }
        if self.now >= self.api.unwell_until {
            return Some(1 + self.below(20));
        }
        match self.below(10) {
            0 | 1 => None,
            2 => Some(self.below(7_000)),
            _ => Some(self.below(1_200)),
        }
    }
}
