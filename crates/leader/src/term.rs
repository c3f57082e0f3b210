//! The proof that this replica leads, which runs out by itself.

use std::sync::Arc;

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::Link;

/// One unbroken spell as the Lease holder. Clones share one fate, and a lapse is final.
///
/// The deadline is on the monotonic clock and is read on every check. So a process that was paused
/// finds its term lapsed as it wakes, before the elector has had a turn.
#[derive(Clone, Debug)]
pub struct Term {
    number: u64,
    life: Arc<watch::Sender<Life>>,
}

#[derive(Clone, Copy, Debug)]
enum Life {
    Until(Instant),
    Endless,
    Over,
}

impl Term {
    /// A term that never lapses, for a replica that has no cluster and so no rivals. It is later
    /// than the snapshot that `link` was seeded with.
    pub fn standalone(link: &Link) -> Self {
        let held = link.newest().map_or(0, |snapshot| snapshot.version.term);
        Self::with_life(held.saturating_add(1), Life::Endless)
    }

    pub(crate) fn until(number: u64, deadline: Instant) -> Self {
        Self::with_life(number, Life::Until(deadline))
    }

    fn with_life(number: u64, life: Life) -> Self {
        let life = Arc::new(watch::Sender::new(life));
        Self { number, life }
    }

    /// Greater than the number of every earlier term.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether this replica may still act as the holder. Ask just before each write.
    pub fn is_live(&self) -> bool {
        self.is_live_at(Instant::now())
    }

    /// Waits until the term is over.
    pub async fn lapsed(&self) {
        let mut life = self.life.subscribe();
        while self.is_live() {
            let current = *life.borrow_and_update();
            match current {
                Life::Until(deadline) => tokio::select! {
                    () = sleep_until(deadline) => {}
                    _ = life.changed() => {}
                },
                Life::Endless => std::future::pending().await,
                Life::Over => {}
            }
        }
    }

    pub(crate) fn is_live_at(&self, now: Instant) -> bool {
        let mut live = true;
        // Recording the lapse stops a late renewal from reviving a term whose work has stopped.
        self.life.send_if_modified(|life| {
            let due = matches!(*life, Life::Until(deadline) if now >= deadline);
            if due {
                *life = Life::Over;
            }
            live = !matches!(life, Life::Over);
            due
        });
        live
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        match *self.life.borrow() {
            Life::Until(deadline) => Some(deadline),
            Life::Endless | Life::Over => None,
        }
    }

    pub(crate) fn extend(&self, deadline: Instant) {
        self.life.send_modify(|life| {
            if let Life::Until(current) = life {
                *current = deadline;
            }
        });
    }

    pub(crate) fn revoke(&self) {
        self.life.send_replace(Life::Over);
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.life, &other.life)
    }
}

impl Eq for Term {}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn lapses_at_its_extended_deadline_and_stays_lapsed() {
        let start = Instant::now();
        let term = Term::until(1, start + Duration::from_secs(3));
        let waiter = tokio::spawn({
            let term = term.clone();
            async move { term.lapsed().await }
        });
        tokio::task::yield_now().await;
        term.extend(start + Duration::from_secs(4));
        waiter.await.unwrap();
        assert_eq!(start.elapsed(), Duration::from_secs(4));

        term.extend(start + Duration::from_secs(9));
        assert!(!term.is_live());
    }
}
