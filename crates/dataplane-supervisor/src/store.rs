//! The last good snapshot on disk.
//!
//! The file is a whole snapshot followed by deltas, each behind its length as eight big-endian
//! bytes. Every record carries a digest, so a crash in mid-write loses that record alone. Once the
//! deltas outweigh the snapshot, a new file is written and renamed into place.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use holdfast_common::{Delta, Snapshot};
use tokio::{sync::watch, task::spawn_blocking, time::timeout};

use crate::{State, folder::create_private_file};

/// Small snapshots are not rewritten before their deltas come to this many bytes.
const LEAST_ROOM: usize = 256 * 1024;
const RECHECK: Duration = Duration::from_secs(5);

pub(crate) struct Store {
    path: PathBuf,
    open: Option<Log>,
}

struct Log {
    file: File,
    last: Snapshot,
    /// The bytes that may still be appended.
    room: usize,
}

impl Store {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, open: None }
    }

    /// Stores a snapshot at the cost of what changed. After an error, the next one is written whole.
    fn save(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        if let Some(mut log) = self.open.take() {
            let record = record(&snapshot.delta_since(Some(&log.last)));
            if let Some(room) = log.room.checked_sub(record.len()) {
                log.file.write_all(&record)?;
                (log.last, log.room) = (snapshot.clone(), room);
                self.open = Some(log);
                return Ok(());
            }
        }
        let record = record(&snapshot.delta_since(None));
        let fresh = self.path.with_extension("new");
        let file = create_private_file(&fresh).and_then(|mut file| {
            file.write_all(&record)?;
            file.sync_all()?;
            fs::rename(&fresh, &self.path)?;
            Ok(file)
        });
        self.open = Some(Log {
            file: file.inspect_err(|_| _ = fs::remove_file(&fresh))?,
            last: snapshot.clone(),
            room: record.len().max(LEAST_ROOM),
        });
        Ok(())
    }

    /// Whether the file holds this snapshot, and has not been cut short or removed since.
    fn holds(&mut self, snapshot: &Snapshot) -> bool {
        let intact = |log: &Log| {
            let end = io::Seek::stream_position(&mut &log.file).ok();
            end.is_some() && fs::metadata(&self.path).ok().map(|it| it.len()) == end
        };
        self.open = self.open.take().filter(intact);
        self.open.as_ref().is_some_and(|log| log.last == *snapshot)
    }
}

/// Stores each applied snapshot, off the path of changes, until the state's channel closes.
pub(crate) async fn keep(mut store: Store, mut state: watch::Receiver<State>) {
    let (mut open, mut failing) = (true, false);
    while open {
        // The timeout is the chance to mend a file that was damaged, or that found no room.
        open = !matches!(timeout(RECHECK, state.changed()).await, Ok(Err(_)));
        let applied = state.borrow().applied.clone();
        let Some(snapshot) = applied.filter(|it| !store.holds(it)) else {
            continue;
        };
        let saved = spawn_blocking(move || (store.save(&snapshot), store)).await;
        let Ok((outcome, returned)) = saved else {
            return;
        };
        if let (Err(error), false) = (&outcome, failing) {
            tracing::warn!(%error, "cannot store the snapshot; traffic is not affected");
        }
        (store, failing) = (returned, outcome.is_err());
        if failing && open {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

fn record(delta: &Delta) -> Vec<u8> {
    let body = delta.encode();
    [&(body.len() as u64).to_be_bytes(), &body[..]].concat()
}

/// The newest snapshot that the file holds whole.
pub(crate) fn load(path: &Path) -> Option<Snapshot> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(error) => {
            tracing::warn!(path = %path.display(), %error, "cannot read the stored snapshot");
            return None;
        }
    };
    let (mut rest, mut snapshot) = (&bytes[..], None);
    while !rest.is_empty() {
        match next_record(&mut rest, snapshot.as_ref()) {
            Ok(next) => snapshot = Some(next),
            Err(error) => {
                tracing::warn!(path = %path.display(), error, "ignoring the end of the stored snapshot");
                break;
            }
        }
    }
    snapshot
}

fn next_record(rest: &mut &[u8], base: Option<&Snapshot>) -> Result<Snapshot, String> {
    let split = rest.split_first_chunk().and_then(|(length, rest)| {
        rest.split_at_checked(usize::try_from(u64::from_be_bytes(*length)).ok()?)
    });
    let (body, tail) = split.ok_or("the file is cut short")?;
    *rest = tail;
    let snapshot = Delta::decode(body).and_then(|delta| delta.apply(base));
    snapshot.map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn history(steps: u64, size: usize) -> Vec<Snapshot> {
        let mut snapshot = Snapshot::default();
        let step = |step| {
            snapshot.version.sequence = step;
            let json = format!("\"{step:0size$}\"");
            snapshot
                .config
                .insert_encoded(&format!("k/{}", step % 3), &json);
            snapshot.clone()
        };
        (0..steps).map(step).collect()
    }

    #[test]
    fn a_write_cut_anywhere_leaves_an_earlier_snapshot() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("snapshot");
        let mut store = Store::new(path.clone());
        let mut ends = Vec::new();
        for snapshot in history(4, 5) {
            store.save(&snapshot).unwrap();
            ends.push((fs::metadata(&path).unwrap().len() as usize, snapshot));
        }
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o600
        );
        let bytes = fs::read(&path).unwrap();
        for cut in 0..=bytes.len() {
            fs::write(&path, &bytes[..cut]).unwrap();
            let whole = ends.iter().rev().find(|(end, _)| *end <= cut);
            assert_eq!(load(&path).as_ref(), whole.map(|(_, snapshot)| snapshot));
        }
    }

    #[test]
    fn the_file_does_not_grow_with_history() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("snapshot");
        let mut store = Store::new(path.clone());
        for snapshot in history(100, 20_000) {
            store.save(&snapshot).unwrap();
            assert_eq!(load(&path), Some(snapshot));
            assert!(fs::metadata(&path).unwrap().len() < 2 * LEAST_ROOM as u64);
        }
    }

    #[test]
    fn a_truncated_file_is_written_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("snapshot");
        let mut store = Store::new(path.clone());
        let snapshot = history(1, 5).remove(0);
        store.save(&snapshot).unwrap();
        assert!(store.holds(&snapshot));
        fs::write(&path, "").unwrap();
        assert!(!store.holds(&snapshot));
        store.save(&snapshot).unwrap();
        assert_eq!(load(&path), Some(snapshot));
    }
}
