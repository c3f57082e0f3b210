//! The encoded step from one snapshot to the next, as streamed and as stored.
//!
//! It is UTF-8 text. The first line is a JSON header. Each later line is a JSON array:
//! `[key, entry]` sets an entry and `[key]` removes one.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Config, Digest, Snapshot, Version};

/// The version of the encoding, carried by the stream and the state folder.
pub const FORMAT_VERSION: u32 = 1;

/// The changes that lead to a snapshot, or a whole snapshot. Cloning is constant time.
#[derive(Clone)]
pub struct Delta {
    header: Header,
    encoded: Bytes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Header {
    format: u32,
    version: Version,
    /// The digest that the changes apply to; none for a whole snapshot.
    base: Option<Digest>,
    digest: Digest,
}

/// Why a delta cannot be used. No message quotes the input, which may hold private keys.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeltaError {
    /// The bytes are not a delta.
    #[error("line {0} of the snapshot is malformed")]
    Malformed(usize),
    /// Another release wrote it.
    #[error("the snapshot has format {0}, and this release reads format {FORMAT_VERSION}")]
    Format(u32),
    /// It follows a snapshot other than the one given.
    #[error("the changes follow a snapshot that this replica does not hold")]
    WrongBase,
    /// The result is not what the writer had.
    #[error("the snapshot's digest is {found}, and should be {expected}")]
    DigestMismatch {
        /// What the writer had.
        expected: Digest,
        /// What the changes led to.
        found: Digest,
    },
}

impl Delta {
    pub(crate) fn between(base: Option<&Snapshot>, next: &Snapshot) -> Self {
        let header = Header {
            format: FORMAT_VERSION,
            version: next.version,
            base: base.map(|base| base.config.digest()),
            digest: next.config.digest(),
        };
        let mut out = Vec::new();
        write_json(&mut out, &header);
        out.push(b'\n');
        let empty = Config::default();
        let old = base.map_or(&empty, |base| &base.config);
        for change in next.config.changes_since(old) {
            out.push(b'[');
            write_json(&mut out, change.key);
            if let Some(entry) = change.new {
                out.push(b',');
                out.extend_from_slice(entry.expose().as_bytes());
            }
            out.extend_from_slice(b"]\n");
        }
        let encoded = out.into();
        Self { header, encoded }
    }

    /// The bytes to send or store.
    pub fn encode(&self) -> Bytes {
        self.encoded.clone()
    }

    /// Reads the header. The changes are checked by [`Delta::apply`].
    pub fn decode(bytes: &[u8]) -> Result<Self, DeltaError> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        let line = lines(bytes).next().unwrap_or_default();
        let malformed = |_| DeltaError::Malformed(1);
        let Format { format } = serde_json::from_slice(line).map_err(malformed)?;
        if format != FORMAT_VERSION {
            return Err(DeltaError::Format(format));
        }
        Ok(Self {
            header: serde_json::from_slice(line).map_err(malformed)?,
            encoded: Bytes::copy_from_slice(bytes),
        })
    }

    /// The version of the snapshot that it leads to.
    pub fn version(&self) -> Version {
        self.header.version
    }

    /// Whether it needs no base.
    pub fn is_whole(&self) -> bool {
        self.header.base.is_none()
    }

    /// The snapshot that it leads to. A whole snapshot ignores `base`.
    pub fn apply(&self, base: Option<&Snapshot>) -> Result<Snapshot, DeltaError> {
        let mut config = match (self.header.base, base) {
            (None, _) => Config::default(),
            (Some(digest), Some(base)) if base.config.digest() == digest => base.config.clone(),
            (Some(_), _) => return Err(DeltaError::WrongBase),
        };
        for (index, line) in lines(&self.encoded).enumerate().skip(1) {
            if let Ok((key, entry)) = serde_json::from_slice::<(String, &RawValue)>(line) {
                config.insert_encoded(&key, entry.get());
            } else if let Ok([key]) = serde_json::from_slice::<[String; 1]>(line) {
                config.remove(&key);
            } else {
                return Err(DeltaError::Malformed(index + 1));
            }
        }
        if config.digest() != self.header.digest {
            return Err(DeltaError::DigestMismatch {
                expected: self.header.digest,
                found: config.digest(),
            });
        }
        let version = self.header.version;
        Ok(Snapshot { version, config })
    }
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

fn write_json<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) {
    #[expect(clippy::expect_used, reason = "writing to memory cannot fail")]
    serde_json::to_writer(out, value).expect("headers and keys serialise");
}

impl fmt::Debug for Delta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Delta({:?}, {} bytes)", self.header, self.encoded.len())
    }
}
