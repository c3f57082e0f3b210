//! What a replica tells the holder about itself.

use serde::{Deserialize, Serialize};

use crate::{Digest, Version};

/// The state of one replica's HAProxy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The snapshot that HAProxy serves.
    pub applied: Option<Version>,
    /// Its digest.
    pub digest: Option<Digest>,
    /// HAProxy's version.
    pub haproxy: Option<String>,
    /// The entries of that snapshot that were left out.
    pub rejected: Vec<Rejection>,
}

/// An entry that a replica could not serve.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Rejection {
    /// The entry's key.
    pub key: String,
    /// The [`content_id`](crate::content_id) of its JSON, so that a mended entry is not blamed.
    pub content: String,
    /// What HAProxy said.
    pub reason: String,
}
