//! The labels and taints that a group gives its nodes, and the record of patching them on a live one.

use std::collections::BTreeMap;

use super::instance::Instance;

/// On an instance whose Node has been patched, and on that Node as an annotation. See [`Patched`].
pub const PATCHED_TAG: &str = "kedger.io/patched-config";
const FAILED: &str = "failed";

/// A taint's key and effect, which together tell it from the others.
pub type TaintId = (String, String);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Labelling {
    pub labels: BTreeMap<String, String>,
    pub taints: BTreeMap<TaintId, String>,
}

/// An entry whose value differs. None means that there is no such entry.
pub struct Difference<'a, K> {
    pub key: &'a K,
    pub old: Option<&'a String>,
    pub new: Option<&'a String>,
}

pub fn differences<'a, K: Ord>(
    old: &'a BTreeMap<K, String>,
    new: &'a BTreeMap<K, String>,
) -> impl Iterator<Item = Difference<'a, K>> {
    let added = new.keys().filter(|key| !old.contains_key(*key));
    let all = old.keys().chain(added).map(|key| Difference {
        key,
        old: old.get(key),
        new: new.get(key),
    });
    all.filter(|it| it.old != it.new)
}

/// From the labelling of one node configuration to that of another, which differs in nothing else.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Relabelling {
    /// The two configurations' digests.
    pub from: String,
    pub to: String,
    pub old: Labelling,
    pub new: Labelling,
}

impl Relabelling {
    pub fn labels(&self) -> impl Iterator<Item = Difference<'_, String>> {
        differences(&self.old.labels, &self.new.labels)
    }

    pub fn taints(&self) -> impl Iterator<Item = Difference<'_, TaintId>> {
        differences(&self.old.taints, &self.new.taints)
    }
}

/// Whose labels and taints an instance's Node has, by the digest of a node configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Patched<'a> {
    To(&'a str),
    /// Those of either, since a patch from the first to the second has begun.
    Between(&'a str, &'a str),
    /// It could not be patched, so only a roll will do.
    Failed,
}

impl<'a> Patched<'a> {
    /// None if it has those that it was launched with.
    pub fn of(instance: &'a Instance) -> Option<Self> {
        let value = instance.tag(PATCHED_TAG)?;
        Some(match value.split_once(' ') {
            Some((from, to)) => Self::Between(from, to),
            None if value == FAILED => Self::Failed,
            None => Self::To(value),
        })
    }

    pub fn tag_value(self) -> String {
        match self {
            Self::To(digest) => digest.to_owned(),
            Self::Between(from, to) => format!("{from} {to}"),
            Self::Failed => FAILED.to_owned(),
        }
    }

    pub fn digests(self) -> Vec<&'a str> {
        match self {
            Self::To(digest) => vec![digest],
            Self::Between(from, to) => vec![from, to],
            Self::Failed => Vec::new(),
        }
    }
}
