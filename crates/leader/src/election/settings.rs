//! Which Lease to contend for, and how eagerly.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

/// The settings of an [`Elector`](crate::Elector).
#[derive(Clone, Debug)]
pub struct ElectionSettings {
    /// The namespace of the Lease.
    pub namespace: String,
    /// The name of the Lease.
    pub lease_name: String,
    /// What goes in `holderIdentity`.
    pub identity: String,
    /// Where peers reach this replica's snapshot stream, if it has one.
    pub address: Option<SocketAddr>,
    /// Labels to keep on the Lease.
    pub labels: BTreeMap<String, String>,
    /// The three periods.
    pub timing: Timing,
}

impl ElectionSettings {
    /// Settings with the default timing, and no address or labels.
    pub fn new(
        namespace: impl Into<String>,
        lease_name: impl Into<String>,
        identity: impl Into<String>,
    ) -> Self {
        Self {
            namespace: namespace.into(),
            lease_name: lease_name.into(),
            identity: identity.into(),
            address: None,
            labels: BTreeMap::new(),
            timing: Timing::default(),
        }
    }
}

/// Whether this replica wants the Lease.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Candidacy {
    /// Only watch, and release the Lease if we hold it. A replica that always abstains writes nothing.
    #[default]
    Abstain,
    /// Take the Lease as soon as it is free.
    Stand,
    /// Take the Lease once it has been free for a retry period, so that warm replicas go first.
    StandLast,
}

/// Periods that have been checked against each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub(crate) lease_duration: Duration,
    pub(crate) renew_deadline: Duration,
    pub(crate) retry_period: Duration,
}

/// Periods with which the election could not work.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimingError {
    /// A rival could begin before the holder had stopped.
    #[error("the lease duration must be longer than the renew deadline")]
    LeaseTooShort,
    /// Every term would lapse before its first renewal.
    #[error("the renew deadline must be longer than the retry period")]
    DeadlineTooShort,
    /// The elector would flood the API.
    #[error("the retry period must be at least 10ms")]
    RetryTooShort,
    /// A crashed holder would not be replaced in any useful time.
    #[error("the lease duration must be at most 24h")]
    LeaseTooLong,
}

impl Timing {
    /// Checks how long rivals wait for a silent holder, how long a holder leads after sending a
    /// renewal, and how often it sends one.
    pub fn new(
        lease_duration: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> Result<Self, TimingError> {
        if retry_period < Duration::from_millis(10) {
            Err(TimingError::RetryTooShort)
        } else if renew_deadline <= retry_period {
            Err(TimingError::DeadlineTooShort)
        } else if lease_duration <= renew_deadline {
            Err(TimingError::LeaseTooShort)
        } else if lease_duration > Duration::from_secs(24 * 60 * 60) {
            Err(TimingError::LeaseTooLong)
        } else {
            Ok(Self {
                lease_duration,
                renew_deadline,
                retry_period,
            })
        }
    }
}

impl Default for Timing {
    /// 5, 3 and 1 seconds.
    fn default() -> Self {
        Self {
            lease_duration: Duration::from_secs(5),
            renew_deadline: Duration::from_secs(3),
            retry_period: Duration::from_secs(1),
        }
    }
}
