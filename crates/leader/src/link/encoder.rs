//! Encodes each step once, however many followers take it.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;
use holdfast_common::Digest;
use tokio::{sync::OnceCell, task::spawn_blocking};

use super::{
    ledger::{Position, Step},
    lock,
    wire::{self, Kind, StreamError},
};

const REMEMBERED_STEPS: usize = 32;
/// A larger frame is kept only while some stream is still sending it.
const RETAINED_BYTES: usize = 64 * 1024;
/// A step that adds more entries than this is encoded off the runtime's threads.
const INLINE_ENTRIES: usize = 256;

type Slot = OnceCell<Bytes>;

/// A finished frame. Holding it lets other streams share it.
pub(super) struct Frame {
    pub(super) bytes: Bytes,
    _slot: Arc<Slot>,
}

#[derive(Default)]
pub(super) struct Encoder {
    /// Oldest first.
    recent: Mutex<Vec<Entry>>,
    encodings: AtomicU64,
}

struct Entry {
    key: (Option<Digest>, Position),
    slot: Weak<Slot>,
    retained: Option<Arc<Slot>>,
}

impl Encoder {
    pub(super) fn encodings(&self) -> u64 {
        self.encodings.load(Ordering::Relaxed)
    }

    pub(super) async fn encode(&self, step: Step) -> Result<Frame, StreamError> {
        let base = step.base.as_ref().map(|base| &base.config);
        let key = (base.map(|base| base.digest()), Position::of(&step.target));
        let growth = step
            .target
            .config
            .len()
            .saturating_sub(base.map_or(0, |base| base.len()));
        let slot = self.slot(key);
        let bytes = slot.get_or_try_init(|| async {
            self.encodings.fetch_add(1, Ordering::Relaxed);
            let encode = move || {
                let delta = step.target.delta_since(step.base.as_ref());
                wire::frame(Kind::Delta, &delta.encode())
            };
            // A hop to another thread would cost a small change more than its encoding does.
            let bytes = if growth > INLINE_ENTRIES {
                spawn_blocking(encode).await?
            } else {
                encode()
            }?;
            if bytes.len() <= RETAINED_BYTES
                && let Some(entry) = lock(&self.recent).iter_mut().find(|entry| entry.key == key)
            {
                entry.retained = Some(slot.clone());
            }
            Ok::<_, StreamError>(bytes)
        });
        let bytes = bytes.await?.clone();
        Ok(Frame { bytes, _slot: slot })
    }

    fn slot(&self, key: (Option<Digest>, Position)) -> Arc<Slot> {
        let mut recent = lock(&self.recent);
        let known = recent.iter().rfind(|entry| entry.key == key);
        if let Some(slot) = known.and_then(|entry| entry.slot.upgrade()) {
            return slot;
        }
        recent.retain(|entry| entry.slot.strong_count() > 0);
        if recent.len() >= REMEMBERED_STEPS {
            recent.remove(0);
        }
        let slot = Arc::default();
        recent.push(Entry {
            key,
            slot: Arc::downgrade(&slot),
            retained: None,
        });
        slot
    }
}

impl std::fmt::Debug for Encoder {
    /// The frames hold private keys.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Encoder").finish_non_exhaustive()
    }
}
