//! Snapshots survive the trip through deltas, and damaged deltas never pass for snapshots.

use holdfast_common::{Config, Delta, DeltaError, Snapshot, Version};
use proptest::{prelude::*, test_runner::RngSeed};

type Edits = Vec<(u16, Option<u8>)>;

fn edits(most: usize) -> impl Strategy<Value = Edits> {
    prop::collection::vec((0..3000_u16, prop::option::weighted(0.7, 0..3_u8)), 0..most)
}

fn edited(base: &Snapshot, edits: &Edits) -> Snapshot {
    let mut next = base.clone();
    next.version.sequence += 1;
    for (key, value) in edits {
        let key = format!("k/\"\n{key}");
        match value {
            Some(value) => next.config.insert_encoded(&key, &format!("[{value}]")),
            None => next.config.remove(&key),
        }
    }
    next
}

fn receive(bytes: &[u8], base: Option<&Snapshot>) -> Result<Snapshot, DeltaError> {
    Delta::decode(bytes)?.apply(base)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_follower_reaches_each_snapshot(first in edits(1500), steps in prop::collection::vec(edits(5), 30)) {
        let mut holder = edited(&Snapshot::default(), &first);
        let mut follower = receive(&holder.delta_since(None).encode(), None)?;
        for step in &steps {
            let next = edited(&holder, step);
            follower = receive(&next.delta_since(Some(&holder)).encode(), Some(&follower))?;
            holder = next;
        }
        prop_assert_eq!(follower.delta_since(None).encode(), holder.delta_since(None).encode());
    }

    #[test]
    fn damage_is_refused_or_harmless(first in edits(20), at: prop::sample::Index, byte: u8, cut: bool) {
        let snapshot = edited(&Snapshot::default(), &first);
        let mut bytes = snapshot.delta_since(None).encode().to_vec();
        let at = at.index(bytes.len());
        if cut { bytes.truncate(at) } else { bytes[at] = byte }
        if let Ok(received) = receive(&bytes, None) {
            prop_assert_eq!(received.config.changes_since(&snapshot.config).count(), 0);
        }
    }

    #[test]
    fn noise_is_refused(bytes: Vec<u8>) {
        prop_assert!(receive(&bytes, None).is_err());
    }
}

#[test]
fn a_delta_needs_its_own_base() {
    let first = edited(&Snapshot::default(), &vec![(1, Some(1))]);
    let second = edited(&first, &vec![(2, Some(1))]);
    let delta = second.delta_since(Some(&first));
    assert_eq!(delta.apply(None), Err(DeltaError::WrongBase));
    assert_eq!(delta.apply(Some(&second)), Err(DeltaError::WrongBase));
}

#[test]
fn a_later_format_is_named() {
    assert_eq!(
        receive(b"{\"format\":2}\n", None),
        Err(DeltaError::Format(2))
    );
}

#[test]
fn format_one_is_pinned() {
    let mut config = Config::default();
    config.insert_encoded("site/a", r#"{"later":true}"#);
    let version = Version {
        term: 3,
        sequence: 7,
    };
    let bytes = Snapshot { version, config }.delta_since(None).encode();
    insta::assert_snapshot!(String::from_utf8_lossy(&bytes));
}
