//! What this replica knows about who leads.

use std::net::SocketAddr;

use crate::Term;

/// The state of the election, as seen from here. It does not change on a mere renewal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leadership {
    /// Our term, while we hold the Lease. One may follow another with no `None` between.
    pub term: Option<Term>,
    /// Whom the Lease last named, which may be this replica. It is kept while the API is away.
    pub holder: Option<Holder>,
    /// The highest term seen on the Lease.
    pub term_number: u64,
    /// Where other replicas were last said to listen.
    pub peers: Vec<SocketAddr>,
    /// How many times this replica has begun or ceased to lead.
    pub transitions: u64,
}

/// The holder of the Lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Its `holderIdentity`.
    pub identity: String,
    /// Its peer port. A holder that is not a Holdfast replica has none.
    pub address: Option<SocketAddr>,
}

impl Leadership {
    /// The state of a replica that leads without an election.
    pub fn standalone(identity: impl Into<String>, term: Term) -> Self {
        Self {
            holder: Some(Holder {
                identity: identity.into(),
                address: None,
            }),
            term_number: term.number(),
            term: Some(term),
            ..Self::default()
        }
    }

    /// Our term, if it is live at this moment.
    pub fn live_term(&self) -> Option<&Term> {
        self.term.as_ref().filter(|term| term.is_live())
    }

    /// Whether this replica leads at this moment.
    pub fn is_leading(&self) -> bool {
        self.live_term().is_some()
    }

    /// The identity of the holder.
    pub fn leader(&self) -> Option<&str> {
        self.holder.as_ref().map(|holder| holder.identity.as_str())
    }
}
