//! Choosing whom to stream from: the holder, and any peer for as long as the holder is out of reach.

use std::{collections::VecDeque, future::pending, net::SocketAddr, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    Peering, Source,
    limits::LISTED_PEERS,
    upstream::stream_from,
    wire::{Heartbeat, StreamError},
};
use crate::Leadership;

const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// An orderly change of holder is over sooner than this, and troubles no peer.
const PEER_DELAY: Duration = Duration::from_millis(250);
/// Between peers, once all have been asked and none has a path to a holder.
const PEER_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Target {
    /// We lead.
    Nobody,
    Holder(SocketAddr),
    /// There is no holder, or it is not a replica.
    AnyPeer,
}

impl Target {
    fn of(leadership: &Leadership, own: SocketAddr) -> Self {
        let holder = leadership.holder.as_ref().and_then(|holder| holder.address);
        match holder {
            _ if leadership.term.is_some() => Self::Nobody,
            // The Lease can name the process that had this address before us.
            Some(address) if address != own => Self::Holder(address),
            _ => Self::AnyPeer,
        }
    }
}

pub(super) async fn follow(peering: &Peering) {
    let mut leadership = peering.leadership.clone();
    let mut past_holders = VecDeque::new();
    loop {
        let target = Target::of(&leadership.borrow_and_update(), peering.address);
        let follower = Follower {
            peering,
            past_holders: past_holders.iter().copied().collect(),
            has_holder: watch::Sender::new(false),
        };
        let retargeted = async {
            let changed = leadership.wait_for(|now| Target::of(now, peering.address) != target);
            if changed.await.is_err() {
                pending::<()>().await;
            }
        };
        tokio::select! {
            () = follower.pursue(target) => {}
            () = retargeted => {}
        }
        // A holder is not on its own list of followers, yet it may have the newest snapshot.
        if let Target::Holder(address) = target {
            past_holders.retain(|past| *past != address);
            past_holders.truncate(LISTED_PEERS / 4);
            past_holders.push_front(address);
        }
    }
}

struct Follower<'a> {
    peering: &'a Peering,
    past_holders: Vec<SocketAddr>,
    has_holder: watch::Sender<bool>,
}

impl Follower<'_> {
    /// Never returns.
    async fn pursue(&self, target: Target) {
        self.set_source(match target {
            Target::Nobody => Source::Local,
            Target::Holder(_) | Target::AnyPeer => Source::Detached,
        });
        match target {
            Target::Nobody => pending().await,
            Target::AnyPeer => self.ask_peers(None).await,
            Target::Holder(address) => {
                tokio::join!(self.follow_holder(address), self.fall_back(address));
            }
        }
    }

    async fn follow_holder(&self, address: SocketAddr) {
        let (mut pause, mut wants_whole, mut complained) = (FIRST_RETRY, false, false);
        loop {
            let mut connected = false;
            let ended = stream_from(self.peering, address, wants_whole, |heartbeat| {
                if !std::mem::replace(&mut connected, true) {
                    tracing::info!("streaming snapshots from the holder at {address}");
                }
                // While the API is away, the Lease goes on naming a holder whose term has lapsed.
                self.set_holder(heartbeat.is_fed.then_some(address));
                true
            });
            let ended = ended.await;
            self.set_holder(None);
            if connected {
                (pause, complained) = (FIRST_RETRY, false);
            }
            wants_whole = matches!(ended, Err(StreamError::Delta(_)));
            // A holder that is leaving, or a CA that is being replaced, is worth no warning.
            if let Err(error) = ended {
                if (pause >= PEER_DELAY || wants_whole) && !complained {
                    tracing::warn!("cannot stream from the holder at {address}, retrying: {error}");
                    complained = true;
                } else {
                    tracing::debug!("the stream from the holder at {address} ended: {error}");
                }
            }
            // Jitter keeps the followers of one holder from all returning at the same moment.
            sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
            pause = (pause * 2).min(LONGEST_RETRY);
        }
    }

    async fn fall_back(&self, holder: SocketAddr) {
        let mut has_holder = self.has_holder.subscribe();
        loop {
            let _ = has_holder.wait_for(|&has| !has).await;
            tokio::select! {
                biased;
                _ = has_holder.wait_for(|&has| has) => {}
                () = self.ask_peers(Some(holder)) => {}
            }
        }
    }

    /// Takes what each peer has in turn, and stays with one that is fed by the holder. Never returns.
    async fn ask_peers(&self, holder: Option<SocketAddr>) {
        sleep(PEER_DELAY).await;
        let mut asked = 0;
        let start = usize::from(rand::random::<u16>());
        let mut mismatched = Vec::new();
        loop {
            let peers = self.peers(holder);
            let Some(&peer) = peers.get((start + asked) % peers.len().max(1)) else {
                sleep(PEER_DELAY).await;
                continue;
            };
            let stay = |heartbeat: Heartbeat| {
                if heartbeat.is_fed {
                    self.set_source(Source::Peer(peer));
                }
                heartbeat.is_fed
            };
            let ended = stream_from(self.peering, peer, mismatched.contains(&peer), stay).await;
            self.set_source(Source::Detached);
            mismatched.retain(|known| *known != peer && peers.contains(known));
            if let Err(error) = ended {
                tracing::debug!("the stream from the peer at {peer} ended: {error}");
                mismatched.extend(matches!(error, StreamError::Delta(_)).then_some(peer));
            }
            asked += 1;
            // The first round is made without pauses, and later ones faster with nothing to serve.
            if asked >= peers.len() {
                let has_snapshot = self.peering.link.newest().is_some();
                sleep(if has_snapshot {
                    PEER_PERIOD
                } else {
                    PEER_DELAY
                })
                .await;
            }
        }
    }

    fn peers(&self, holder: Option<SocketAddr>) -> Vec<SocketAddr> {
        let mut peers = self.peering.leadership.borrow().peers.clone();
        peers.extend(&self.past_holders);
        peers.retain(|&peer| peer != self.peering.address && Some(peer) != holder);
        peers.sort_unstable();
        peers.dedup();
        peers
    }

    fn set_holder(&self, holder: Option<SocketAddr>) {
        let has = holder.is_some();
        if self
            .has_holder
            .send_if_modified(|had| std::mem::replace(had, has) != has)
        {
            self.set_source(holder.map_or(Source::Detached, Source::Holder));
        }
    }

    fn set_source(&self, source: Source) {
        let freshness = &self.peering.link.0.freshness;
        freshness.send_if_modified(|freshness| freshness.set(source, Instant::now()));
    }
}
