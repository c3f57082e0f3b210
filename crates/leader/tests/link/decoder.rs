//! Whatever arrives as a delta, a follower ends with the sender's entries or with an error.

use std::collections::BTreeMap;

use holdfast_common::{Delta, Snapshot};
use proptest::{collection, prelude::*, sample::Index};

fn snapshots() -> impl Strategy<Value = Snapshot> {
    let entries = collection::btree_map("[a-c\"\n]{1,2}", any::<String>(), 0..8);
    entries.prop_map(|entries: BTreeMap<String, String>| {
        let mut snapshot = Snapshot::default();
        for (key, text) in entries {
            snapshot
                .config
                .insert_encoded(&key, &serde_json::json!(text).to_string());
        }
        snapshot
    })
}

proptest! {
    #[test]
    fn damaged_delta_never_gives_other_entries(
        base in proptest::option::of(snapshots()),
        target in snapshots(),
        place in any::<Index>(),
        byte in any::<u8>(),
    ) {
        let read = |bytes: &[u8]| Delta::decode(bytes)?.apply(base.as_ref());
        let intact = target.delta_since(base.as_ref()).encode();
        prop_assert_eq!(read(&intact), Ok(target.clone()));

        let place = place.index(intact.len());
        let (before, after) = intact.split_at(place);
        let replaced = [before, &[byte], &after[1..]].concat();
        let inserted = [before, &[byte], after].concat();
        for damaged in [before, after, &replaced, &inserted] {
            if let Ok(snapshot) = read(damaged) {
                prop_assert_eq!(snapshot.config.changes_since(&target.config).count(), 0);
            }
        }
    }
}
