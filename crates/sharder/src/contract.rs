//! The labels through which the sharder and the shards talk, and what a shard does about them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// On a Lease: the ring that its holder is a shard of.
pub const LEASE_RING: &str = "holdfast.dev/shard-ring";
/// On a Lease: the shard's name, if it is not the Lease's.
pub const LEASE_SHARD: &str = "holdfast.dev/shard-name";
/// On a Lease, as `true`: the shard takes part in handovers.
pub const LEASE_HANDOVER: &str = "holdfast.dev/shard-handover";

/// Whether a text can name a ring or a shard: a DNS subdomain that also fits in a label.
pub fn is_name(text: &str) -> bool {
    let is_part = |part: &str| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !part.is_empty() && part.chars().all(is_allowed) && part.trim_matches('-') == part
    };
    text.len() <= 63 && text.split('.').all(is_part)
}

/// The label keys of one ring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels {
    owner: String,
    drain: String,
    handover: String,
}

/// Where an object is, as its labels for one ring say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The one shard that may write to it.
    pub owner: Option<String>,
    /// Set while the owner is asked to give it up. It names the next owner.
    pub drain: Option<String>,
    /// The shards that serve it because of a move.
    pub handover: BTreeMap<String, Stage>,
}

/// A shard's part in a move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The sharder asks it to serve the object.
    Prepare,
    /// It answers that it does. It removes the label once it is the owner and has moved the status.
    Ready,
    /// It serves on for clients that still come, until the sharder removes the label.
    Linger,
}

/// How far a shard has got with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Not every ready replica serves it yet.
    Loading,
    /// Every ready replica serves it.
    Serving,
    /// Its status also leads clients here.
    Announced,
}

impl Labels {
    /// The keys for the ring of this name.
    pub fn new(ring: &str) -> Self {
        Self {
            owner: format!("shard.holdfast.dev/{ring}"),
            drain: format!("drain.holdfast.dev/{ring}"),
            handover: format!("{ring}.handover.holdfast.dev/"),
        }
    }

    /// The key whose value is the owner.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// The key whose value is this shard's [`Stage`].
    pub fn handover(&self, shard: &str) -> String {
        format!("{}{shard}", self.handover)
    }

    /// Reads an object's labels. An unknown stage counts as lingering, which ends by itself.
    pub fn read<'a>(&self, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Placement {
        let mut placement = Placement::default();
        for (key, value) in labels {
            if key == self.owner {
                placement.owner = Some(value.to_owned());
            } else if key == self.drain {
                placement.drain = Some(value.to_owned());
            } else if let Some(shard) = key.strip_prefix(&self.handover) {
                let stage = match value {
                    "prepare" => Stage::Prepare,
                    "ready" => Stage::Ready,
                    _ => Stage::Linger,
                };
                placement.handover.insert(shard.to_owned(), stage);
            }
        }
        placement
    }

    /// The merge patch from `old` to `new`. It applies only to the version that `old` was read from.
    pub fn patch(&self, old: &Placement, new: &Placement, resource_version: &str) -> Value {
        json!({"metadata": {"resourceVersion": resource_version, "labels": self.changes(old, new)}})
    }

    /// The labels that differ. None removes one.
    pub(crate) fn changes(
        &self,
        old: &Placement,
        new: &Placement,
    ) -> BTreeMap<String, Option<String>> {
        let (old, new) = (self.write(old), self.write(new));
        let keys = old.keys().chain(new.keys());
        keys.filter(|key| old.get(*key) != new.get(*key))
            .map(|key| (key.clone(), new.get(key).cloned()))
            .collect()
    }

    fn write(&self, placement: &Placement) -> BTreeMap<String, String> {
        let stages = placement.handover.iter().map(|(shard, stage)| {
            let value = match stage {
                Stage::Prepare => "prepare",
                Stage::Ready => "ready",
                Stage::Linger => "linger",
            };
            (self.handover(shard), value.to_owned())
        });
        let fixed = [
            (&self.owner, &placement.owner),
            (&self.drain, &placement.drain),
        ];
        let fixed = fixed.map(|(key, value)| Some((key.clone(), value.clone()?)));
        stages.chain(fixed.into_iter().flatten()).collect()
    }
}

impl Placement {
    /// Whether this shard must serve the object.
    pub fn is_served_by(&self, shard: &str) -> bool {
        self.is_owned_by(shard) || self.handover.contains_key(shard)
    }

    /// Whether this shard may write the object's status.
    pub fn is_written_by(&self, shard: &str) -> bool {
        self.is_owned_by(shard) && self.drain.is_none()
    }

    /// Whether a move has begun and not ended.
    pub(crate) fn is_moving(&self) -> bool {
        self.drain.is_some() || !self.handover.is_empty()
    }

    /// The labels that a shard which takes part in handovers must now write, if any.
    pub fn answer(&self, shard: &str, reach: Reach) -> Option<Self> {
        let mut new = self.clone();
        let is_owner = self.is_owned_by(shard);
        match self.stage(shard) {
            _ if is_owner && self.drain.is_some() => {
                // Passing it straight on lets a move end even if the ring has been deleted.
                new.owner =
                    (new.drain.take()).filter(|next| self.stage(next) == Some(Stage::Ready));
                new.handover.insert(shard.to_owned(), Stage::Linger);
            }
            Some(Stage::Prepare | Stage::Ready) if is_owner && reach == Reach::Announced => {
                new.handover.remove(shard);
            }
            Some(Stage::Prepare) if reach >= Reach::Serving => {
                new.handover.insert(shard.to_owned(), Stage::Ready);
            }
            _ => return None,
        }
        Some(new)
    }

    pub(crate) fn is_owned_by(&self, shard: &str) -> bool {
        self.owner.as_deref() == Some(shard)
    }

    pub(crate) fn stage(&self, shard: &str) -> Option<Stage> {
        self.handover.get(shard).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_only_this_rings_changed_labels() {
        let labels = Labels::new("edge");
        let old = labels.read([
            ("app", "shop"),
            ("shard.holdfast.dev/edge", "a"),
            ("shard.holdfast.dev/other", "x"),
            ("drain.holdfast.dev/edge", "b"),
            ("edge.handover.holdfast.dev/a", "linger"),
            ("edge.handover.holdfast.dev/b", "ready"),
            ("far.edge.handover.holdfast.dev/c", "ready"),
        ]);
        assert_eq!(old.handover.len(), 2);
        let new = old.answer("a", Reach::Loading).unwrap();
        let changed = json!({"shard.holdfast.dev/edge": "b", "drain.holdfast.dev/edge": null});
        assert_eq!(
            labels.patch(&old, &new, "7"),
            json!({"metadata": {"resourceVersion": "7", "labels": changed}})
        );
    }

    #[test]
    fn names_fit_in_a_label_key_and_value() {
        assert!(["a", "edge-1.eu", &"a".repeat(63)].into_iter().all(is_name));
        assert!(
            !["", "A", "a_b", "-a", "a.", "a-.b", &"a".repeat(64)]
                .into_iter()
                .any(is_name)
        );
    }
}
