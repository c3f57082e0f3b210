//! The Lease election and the link that carries snapshots to every replica.
