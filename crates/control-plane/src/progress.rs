//! What the control plane shows of itself.

use std::{sync::Arc, time::Duration};

use imbl::OrdSet;

use crate::Problem;

/// The control plane's state, for readiness, status and metrics.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// What the caches still wait for, if anything.
    pub waiting_for: Option<String>,
    /// How many times this process has rendered.
    pub renders: u64,
    /// How long the last render took.
    pub last_render: Duration,
    /// The problems of the last render, while this replica leads.
    pub problems: OrdSet<Arc<Problem>>,
}
