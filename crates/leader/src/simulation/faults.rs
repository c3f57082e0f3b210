//! What goes wrong in a schedule.

use std::time::Duration;

use holdfast_common::Snapshot;

use super::world::{Event, PROCESSES, World};
use crate::election::record::Record;

impl World<'_> {
    pub(super) fn inject_fault(&mut self) {
        // Most faults are only interesting when they strike the holder.
        let holder = (0..PROCESSES).find(|&index| self.processes[index].has_live_term(self.now));
        let anyone = self.below(PROCESSES as u64) as usize;
        let index = holder.filter(|_| self.below(3) > 0).unwrap_or(anyone);
        let until = self.now + self.below(8_000);
        self.calm_at = self.calm_at.max(until);
        match self.below(16) {
            0 | 1 => self.processes[index].paused_until = until,
            2 => self.processes[index].no_api_until = until,
            3 => self.processes[anyone].no_watch_until = until,
            4 => self.processes[anyone].no_peers_until = until,
            5 | 6 => self.api.unwell_until = until,
            7 => self.restart(index),
            8 => self.schedule(self.now, index, Event::Resign),
            9 => self.delete_lease(),
            10 => {
                self.delete_lease();
                (0..PROCESSES).for_each(|index| self.restart(index));
            }
            11 => self.edit_lease(|lease| lease.holder = None),
            12 => self.edit_lease(|lease| {
                lease.holder = Some("stranger".to_owned());
                lease.duration = Duration::from_secs(1);
            }),
            13 => {
                self.history_was_erased = true;
                self.edit_lease(|lease| (lease.stamp, lease.term, lease.address) = (None, 0, None));
            }
            _ => {
                if let Some(stream) = &mut self.processes[anyone].stream {
                    stream.base = Some(Snapshot::default());
                }
            }
        }
    }

    fn restart(&mut self, index: usize) {
        let keeps_disk = self.below(3) > 0;
        let disk = self.processes[index]
            .ledger
            .newest()
            .filter(|_| keeps_disk)
            .cloned();
        self.processes[index] = self.start(index, disk);
    }

    fn delete_lease(&mut self) {
        self.history_was_erased = true;
        self.store(None);
    }

    fn edit_lease(&mut self, edit: impl FnOnce(&mut Record)) {
        if let Some(mut lease) = self.api.lease.clone() {
            edit(&mut lease);
            self.store(Some(lease));
        }
    }
}
