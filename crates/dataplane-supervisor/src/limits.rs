//! The container's limits, which HAProxy does not read by itself.

use std::{fs, path::Path, thread};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{Settings, bulkhead::Capacity};

/// A connection that is idle, or waits for a backend, holds a buffer and TLS state.
const BYTES_PER_CONNECTION: u64 = 96 * 1024;
/// A slow reader's request holds three buffers, and the kernel more for its two sockets.
const BYTES_PER_REQUEST: u64 = 312 * 1024;
/// HAProxy sizes its descriptor table up front, so an unlimited container still needs a ceiling.
const MOST_CONNECTIONS: u64 = 65_536;
/// The descriptors that are kept for HAProxy's threads, its sockets and its logs.
const SPARE_FILES: u64 = 512;
/// Each costs a place in HAProxy's table, whether it is used or not.
const MOST_FURTHER_FILES: u64 = 24_576;

/// The defaults for HAProxy's threads and connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limits {
    pub(crate) threads: u32,
    pub(crate) connections: u32,
    /// The most requests that the memory holds while their clients read slowly.
    requests: u32,
    pub(crate) has_memory_limit: bool,
    /// The descriptors that one process may have.
    pub(crate) files: u64,
}

impl Limits {
    pub(crate) fn of_this_process() -> Self {
        // The standard library takes the cgroup's CPU quota into account.
        let cpus = thread::available_parallelism().map_or(1, usize::from);
        let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(_, hard)| hard);
        Self::within(cpus, memory_limit(), files)
    }

    pub(crate) fn within(cpus: usize, memory: Option<u64>, files: u64) -> Self {
        // A request holds a connection too, so at least a quarter is left for routes.
        let by_memory = memory.map_or(u64::MAX, |bytes| bytes / 2 / BYTES_PER_CONNECTION);
        let for_requests = memory.map_or(u64::MAX, |bytes| bytes / 4 * 3 / BYTES_PER_REQUEST);
        let limits = Self {
            threads: cpus.clamp(1, 64) as u32,
            connections: by_memory.min(MOST_CONNECTIONS) as u32,
            requests: for_requests.min(MOST_CONNECTIONS) as u32,
            has_memory_limit: memory.is_some(),
            files,
        };
        limits.beside(0)
    }

    /// An operator who gives a number of connections answers for their memory.
    pub(crate) fn capacity(self, settings: &Settings) -> Capacity {
        let given = settings.max_connections.map(u32::from);
        Capacity {
            connections: given.unwrap_or(self.connections),
            requests: given.unwrap_or(self.requests.clamp(64, self.connections)),
            doubles_http2: self.has_memory_limit && given.is_none(),
        }
    }

    /// What fits if each buffer has the second size in place of the first.
    pub(crate) fn with_buffers(self, [usual, size]: [u32; 2]) -> Self {
        let fewer = |count: u32| (u64::from(count) * u64::from(usual) / u64::from(size)) as u32;
        Self {
            connections: fewer(self.connections),
            requests: fewer(self.requests),
            ..self
        }
    }

    /// What is left once further listeners have taken some descriptors.
    pub(crate) fn beside(self, listening: u64) -> Self {
        // Each connection has a descriptor on both sides.
        let by_files = self.files.saturating_sub(SPARE_FILES + listening) / 2;
        Self {
            connections: by_files.min(self.connections.into()).max(64) as u32,
            ..self
        }
    }

    /// The descriptors to have beyond the two that HAProxy counts for each connection. Idle
    /// connections to backends, calls to the agent and HTTP/2's further streams need them.
    pub(crate) fn further_files(self, connections: u32, listening: u64) -> u64 {
        let counted = 2 * u64::from(connections) + listening + SPARE_FILES;
        let wanted = MOST_FURTHER_FILES.min(3 * u64::from(connections));
        wanted.min(self.files.saturating_sub(counted))
    }

    /// The descriptors that further listeners may take: what a given number of connections leaves,
    /// and otherwise half, so that no number of ports can starve the others of connections.
    pub(crate) fn room_for_listeners(self, threads: u32, connections: Option<u32>) -> u64 {
        let needed = |connections: u32| 2 * u64::from(connections) + 3 * u64::from(threads) + 128;
        // A number that does not fit at all is HAProxy's to refuse, and costs no listener its port.
        let left = connections.and_then(|it| self.files.checked_sub(needed(it)));
        left.unwrap_or(self.files.saturating_sub(SPARE_FILES) / 2)
    }
}

/// Lets this process, and the HAProxy that it starts, have as many descriptors as they may.
pub(crate) fn raise_file_limit() {
    let raised = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    if let Err(error) = raised {
        tracing::warn!(%error, "cannot raise the soft limit of open files");
    }
}

/// The lowest limit on this process's cgroup or its parents, under either cgroup version.
fn memory_limit() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let files = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        match controllers {
            "" => Some(("/sys/fs/cgroup", group, "memory.max")),
            "memory" => Some(("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
            _ => None,
        }
    });
    files
        .flat_map(|(root, group, file)| {
            let groups = Path::new(group).ancestors();
            groups.map(move |group| Path::new(root).join(group).join(file))
        })
        .filter_map(|path| limit_in(&fs::read_to_string(path).ok()?))
        .min()
}

/// For no limit, version 2 of cgroups has `max`, and version 1 nearly the largest signed number.
fn limit_in(text: &str) -> Option<u64> {
    text.trim().parse().ok().filter(|bytes| *bytes < 1 << 62)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_version_of_cgroups_has_a_limit_by_default() {
        let texts = ["max\n", "9223372036854771712\n", "268435456\n"];
        assert_eq!(texts.map(limit_in), [None, None, Some(256 << 20)]);
    }

    #[test]
    fn the_tightest_limit_decides() {
        let connections = |memory, files| Limits::within(2, memory, files).connections;
        assert_eq!(connections(Some(768 << 20), 1 << 20), 4096);
        assert_eq!(connections(Some(768 << 20), 4096), 1792);
        assert_eq!(connections(None, 1 << 30), 65_536);
        let requests = |memory, files| {
            let capacity = Limits::within(2, memory, files).capacity(&Settings::default());
            capacity.requests
        };
        assert_eq!(requests(Some(768 << 20), 1 << 20), 1890);
        assert_eq!(requests(Some(768 << 20), 4096), 1792);
        let further = |files| Limits::within(2, None, files).further_files(1000, 8);
        assert_eq!([1 << 20, 4096, 2048].map(further), [3000, 1576, 0]);
        assert_eq!(Limits::within(200, None, 1024).threads, 64);
    }
}
