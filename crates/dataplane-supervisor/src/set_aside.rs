//! Entries that this replica cannot serve, kept out so that all other changes flow.

use std::collections::BTreeMap;

use holdfast_common::{
    Config, Encoded, Entry, Rejection, content_id,
    model::{Listener, Site},
};

#[derive(Default)]
pub(crate) struct SetAside(BTreeMap<String, (Encoded, String)>);

impl SetAside {
    /// Blames an entry as it now stands. False if that would change nothing.
    pub(crate) fn blame(&mut self, config: &Config, key: String, reason: String) -> bool {
        let Some(entry) = config.encoded(&key).filter(|_| !self.0.contains_key(&key)) else {
            return false;
        };
        tracing::error!(entry = key, reason, "setting an entry aside");
        self.0.insert(key, (entry.clone(), reason));
        true
    }

    /// A port that was taken may be free by now.
    pub(crate) fn retry_ports(&mut self) {
        self.0.retain(|key, _| Listener::id_in(key).is_none());
    }

    /// `wanted`, with each blamed entry as it is in `last_good`. A changed entry is forgiven.
    pub(crate) fn filter(&mut self, wanted: &Config, last_good: &Config) -> Config {
        (self.0).retain(|key, (entry, _)| wanted.encoded(key) == Some(entry));
        let mut config = wanted.clone();
        for (key, (entry, _)) in &self.0 {
            // An older version, or none, could lack the check of clients. So the site is closed.
            if let Some(mut site) = Site::id_in(key).and_then(|id| wanted.get::<Site>(id))
                && let Some(client_auth) = &mut site.client_auth
            {
                client_auth.trust = None;
                config.insert(&site);
                continue;
            }
            match last_good.encoded(key).filter(|good| *good != entry) {
                Some(good) => config.insert_encoded(key, good.expose()),
                None => config.remove(key),
            }
        }
        config
    }

    pub(crate) fn rejections(&self) -> Vec<Rejection> {
        let rejection = |(key, (entry, reason)): (&String, &(Encoded, String))| Rejection {
            key: key.clone(),
            content: content_id(&[entry.expose().as_bytes()]),
            reason: reason.clone(),
        };
        self.0.iter().map(rejection).collect()
    }
}
