//! The bounds on what a peer can cost this replica.

use std::time::Duration;

/// Connections that have not yet proved themselves. A further one displaces the oldest.
pub const PENDING_CONNECTIONS: usize = 256;
/// Followers of one replica. A further one is closed after its handshake.
pub(crate) const FOLLOWERS: usize = 1024;
/// Followers whose addresses go on the Lease.
pub(crate) const LISTED_PEERS: usize = 16;

/// The head of the HTTP request that opens a stream.
pub const REQUEST_BYTES: usize = 8 * 1024;
/// One message from a follower. A longer report is sent without its last rejections.
pub const REPORT_BYTES: usize = 256 * 1024;
/// One snapshot or delta. Memory is taken as the bytes arrive, not when they are announced.
pub(crate) const SNAPSHOT_BYTES: usize = 512 * 1024 * 1024;

/// From connecting to the end of the TLS and HTTP handshakes.
pub(crate) const HANDSHAKE_TIME: Duration = Duration::from_secs(3);
/// How often each end speaks when it has nothing to say.
pub(crate) const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);
/// How long a stream may bring no byte before it counts as dead.
pub(crate) const SILENCE_TIME: Duration = Duration::from_secs(3);
/// How long a peer may take to accept 64 KiB.
pub(crate) const STALL_TIME: Duration = Duration::from_secs(10);
