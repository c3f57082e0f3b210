use std::time::{Duration, UNIX_EPOCH};

use k8s_openapi::ByteString;

use super::*;
use crate::{
    contents::{AUTHORITY_KEYS, BUNDLE, Data, LEAF, LEAF_KEY},
    issue::apply,
};

const RENEW: Change = Change::IssueLeaf { signer: 0 };
const SWITCH: Change = Change::IssueLeaf { signer: 1 };

/// A Secret whose CA lasts 1,000 s and leaf 300 s, each replaced 100 s ahead.
struct Fixture {
    data: Data,
    names: Vec<Name>,
}

impl Fixture {
    fn issued() -> Self {
        let mut fixture = Self {
            data: Data::new(),
            names: vec!["a.test".into()],
        };
        assert_eq!(fixture.run(0, false), [Change::StartAfresh]);
        fixture
    }

    /// Writes until nothing is due. As in the rotator, a write unsettles the Secret.
    fn run(&mut self, second: u64, mut settled: bool) -> Vec<Change> {
        let seconds = Duration::from_secs;
        let validity = Validity::new(seconds(1000), seconds(300), seconds(100)).unwrap();
        let now = UNIX_EPOCH + seconds(1_800_000_000 + second);
        let mut changes = Vec::new();
        loop {
            let contents = Contents::parse(&self.data);
            match plan(&contents, &self.names, &validity, now, settled) {
                Plan::WaitUntil(time) => {
                    assert!(time > now, "the rotator would spin");
                    return changes;
                }
                Plan::Write(change) => {
                    let next = apply(change, contents, &self.names, &validity, now).unwrap();
                    self.data = next.to_data();
                    changes.push(change);
                    assert!(changes.len() < 5, "writes never end: {changes:?}");
                    settled = false;
                }
            }
        }
    }

    fn damage(&mut self, key: &str) {
        self.data.insert(key.into(), ByteString(b"junk".to_vec()));
    }
}

#[test]
fn leaf_is_renewed_at_the_lookahead() {
    let mut fixture = Fixture::issued();
    assert_eq!(fixture.run(199, true), []);
    assert_eq!(fixture.run(200, true), [RENEW]);
}

#[test]
fn authority_rotates_in_three_settled_stages() {
    let mut fixture = Fixture::issued();
    fixture.run(850, true);
    assert_eq!(fixture.run(900, true), [Change::AddAuthority]);
    assert_eq!(fixture.run(910, false), []);
    assert_eq!(fixture.run(925, true), [SWITCH]);
    assert_eq!(fixture.run(935, false), []);
    assert_eq!(fixture.run(950, true), [Change::KeepOnly { authority: 1 }]);
    assert_eq!(Contents::parse(&fixture.data).authorities.len(), 1);
}

#[test]
fn leaf_due_before_the_new_authority_has_spread_comes_from_the_old() {
    let mut fixture = Fixture::issued();
    fixture.run(700, true);
    assert_eq!(fixture.run(900, true), [Change::AddAuthority, RENEW]);
}

#[test]
fn rotation_that_never_settles_still_switches_before_expiry() {
    let mut fixture = Fixture::issued();
    fixture.run(900, false);
    assert_eq!(fixture.run(974, false), []);
    assert_eq!(fixture.run(975, false), [SWITCH]);
}

#[test]
fn replicas_that_want_different_names_do_not_fight() {
    let mut fixture = Fixture::issued();
    fixture.names = vec!["b.test".into(), "::1".into(), "127.0.0.1".into()];
    assert_eq!(fixture.run(1, false), [RENEW]);
    fixture.names = vec!["a.test".into()];
    assert_eq!(fixture.run(2, false), []);
}

#[test]
fn damage_is_repaired_with_the_least_change() {
    for (key, repair) in [
        (LEAF, RENEW),
        (LEAF_KEY, RENEW),
        (AUTHORITY_KEYS, Change::AddAuthority),
        (BUNDLE, Change::StartAfresh),
    ] {
        let mut fixture = Fixture::issued();
        fixture.damage(key);
        assert_eq!(fixture.run(1, true), [repair], "{key}");
    }
}

#[test]
fn leaf_of_another_authority_is_replaced() {
    let mut fixture = Fixture::issued();
    let other = Fixture::issued();
    for key in [LEAF, LEAF_KEY] {
        fixture.data.insert(key.into(), other.data[key].clone());
    }
    assert_eq!(fixture.run(1, true), [RENEW]);
}

#[test]
fn expired_authority_starts_afresh() {
    assert_eq!(Fixture::issued().run(1000, true), [Change::StartAfresh]);
}
