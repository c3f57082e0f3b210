//! Who streams from this replica, and what each last said of itself.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::atomic::{AtomicU64, Ordering},
};

use holdfast_common::Report;
use serde::Serialize;
use tokio::sync::watch;

use super::limits::LISTED_PEERS;

/// Replicas by identity.
pub type Replicas = BTreeMap<String, Replica>;

/// One replica, as it describes itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Replica {
    /// Its identity.
    pub identity: String,
    /// Its advertised peer port.
    pub address: SocketAddr,
    /// What its supervisor last reported.
    pub report: Report,
    /// Whether it is this process.
    pub is_local: bool,
    /// A follower may reconnect before its old stream is found dead. Only the newer one counts.
    #[serde(skip)]
    seat: u64,
}

#[derive(Debug, Default)]
pub(super) struct Roster {
    replicas: watch::Sender<Replicas>,
    seats: AtomicU64,
}

/// A place on the roster, given up when it is dropped.
pub(super) struct Seat<'a> {
    roster: &'a Roster,
    identity: String,
    number: u64,
}

impl Roster {
    pub(super) fn subscribe(&self) -> watch::Receiver<Replicas> {
        self.replicas.subscribe()
    }

    pub(super) fn followers(&self) -> usize {
        self.replicas
            .borrow()
            .values()
            .filter(|replica| !replica.is_local)
            .count()
    }

    /// In a steady order, so that the Lease's watchers see no change where there is none.
    pub(super) fn follower_addresses(&self) -> Vec<SocketAddr> {
        let replicas = self.replicas.borrow();
        let followers = replicas.values().filter(|replica| !replica.is_local);
        let step = replicas.len().div_ceil(LISTED_PEERS + 1).max(1);
        // Spread over the whole list: names that sort together tend to be replaced together.
        let addresses = followers.step_by(step).map(|replica| replica.address);
        addresses.take(LISTED_PEERS).collect()
    }

    pub(super) fn join(&self, identity: String, address: SocketAddr, is_local: bool) -> Seat<'_> {
        let number = self.seats.fetch_add(1, Ordering::Relaxed);
        let replica = Replica {
            identity: identity.clone(),
            address,
            report: Report::default(),
            is_local,
            seat: number,
        };
        self.replicas.send_modify(|replicas| {
            if is_local || !replicas.get(&identity).is_some_and(|known| known.is_local) {
                replicas.insert(identity.clone(), replica);
            }
        });
        Seat {
            roster: self,
            identity,
            number,
        }
    }
}

impl Seat<'_> {
    pub(super) fn report(&self, report: Report) {
        self.roster
            .replicas
            .send_if_modified(|replicas| match replicas.get_mut(&self.identity) {
                Some(replica) if replica.seat == self.number && replica.report != report => {
                    replica.report = report;
                    true
                }
                _ => false,
            });
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.roster.replicas.send_if_modified(|replicas| {
            let known = replicas.get(&self.identity);
            known.is_some_and(|replica| replica.seat == self.number)
                && replicas.remove(&self.identity).is_some()
        });
    }
}
