//! The handle through which servers and clients get the current certificates.

use std::{future::pending, sync::Arc};

use tokio::sync::watch;

use crate::{Credentials, Expiry};

/// This replica's newest good [`Credentials`]. Cheap to clone.
///
/// Ask for them on each new connection. A damaged or deleted Secret leaves the last good ones in place.
#[derive(Clone, Debug)]
pub struct Identity(watch::Receiver<Option<Arc<Credentials>>>);

impl Identity {
    /// An identity that follows a channel rather than a Secret.
    pub fn new(credentials: watch::Receiver<Option<Arc<Credentials>>>) -> Self {
        Self(credentials)
    }

    /// An identity that never changes.
    pub fn fixed(credentials: Credentials) -> Self {
        Self(watch::channel(Some(Arc::new(credentials))).1)
    }

    /// The credentials, or `None` until a good Secret has been seen.
    pub fn current(&self) -> Option<Arc<Credentials>> {
        self.0.borrow().clone()
    }

    /// When the current certificates run out.
    pub fn expiry(&self) -> Option<Expiry> {
        self.current().map(|credentials| credentials.expiry())
    }

    /// Waits for the first credentials, which takes as long as the API is away.
    pub async fn ready(&self) -> Arc<Credentials> {
        self.wait_for(|_| true).await
    }

    /// Waits until a CA that `earlier` trusted has left the bundle. A connection made with
    /// `earlier` should then end, or replacing a leaked CA would not shut its holder out.
    pub async fn trust_withdrawn(&self, earlier: &Credentials) {
        self.wait_for(|now| !now.trusts_all_of(earlier)).await;
    }

    async fn wait_for(&self, wanted: impl Fn(&Credentials) -> bool) -> Arc<Credentials> {
        let mut receiver = self.0.clone();
        let found = receiver.wait_for(|now| now.as_deref().is_some_and(&wanted));
        let found = found.await.ok().and_then(|found| found.clone());
        match found {
            Some(credentials) => credentials,
            None => pending().await,
        }
    }
}
