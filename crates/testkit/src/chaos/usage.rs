//! What processes hold, to tell whether they leak.

use std::fs;

use anyhow::{Context, Result};

/// The sum over some processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// Resident memory that no file backs, in KiB.
    pub memory: u64,
    /// Open file descriptors.
    pub descriptors: usize,
    /// Processes, zombies included.
    pub processes: usize,
}

impl Usage {
    pub(super) fn of(processes: impl Iterator<Item = u32>) -> Result<Self> {
        let mut usage = Self::default();
        for id in processes {
            let status = fs::read_to_string(format!("/proc/{id}/status"));
            let status = status.with_context(|| format!("process {id} has gone"))?;
            let memory = status.lines().find_map(|it| it.strip_prefix("RssAnon:"));
            let memory = memory.and_then(|it| it.split_whitespace().next());
            usage.memory += memory.map_or(Ok(0), str::parse)?;
            usage.descriptors += fs::read_dir(format!("/proc/{id}/fd"))?.count();
            usage.processes += 1;
        }
        Ok(usage)
    }

    /// Whether it has no more processes than `earlier`, and at most a seventh more memory and two
    /// more descriptors for each: allocators and connection pools do not return to the same size.
    pub fn is_flat_since(self, earlier: Self) -> bool {
        self.processes <= earlier.processes
            && self.descriptors <= earlier.descriptors + 2 * earlier.processes
            && self.memory <= earlier.memory + earlier.memory / 7
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} KiB, {} descriptors, {} processes",
            self.memory, self.descriptors, self.processes
        )
    }
}
