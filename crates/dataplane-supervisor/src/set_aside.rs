//! Entries that this replica cannot serve, kept out so that all other changes flow.

use std::collections::BTreeMap;

use holdfast_common::{Config, Encoded, Rejection, content_id};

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

    /// `wanted`, with each blamed entry as it is in `last_good`. A changed entry is forgiven.
    pub(crate) fn filter(&mut self, wanted: &Config, last_good: &Config) -> Config {
        (self.0).retain(|key, (entry, _)| wanted.encoded(key) == Some(entry));
        let mut config = wanted.clone();
        for (key, (entry, _)) in &self.0 {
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
