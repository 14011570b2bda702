//! How two sets of documents differ, and how two people's edits combine.

use std::collections::{BTreeMap, BTreeSet};

use similar::TextDiff;

use crate::error::{Error, Result};
use crate::spec::Document;

/// The code of the error for an edit that someone else's got ahead of.
pub const CONFLICT: &str = "Conflict";

pub struct Change<'a> {
    /// `Kind/name`.
    pub label: String,
    pub old: Option<&'a Document>,
    pub new: Option<&'a Document>,
}

impl Change<'_> {
    pub fn verb(&self) -> &'static str {
        match (self.old, self.new) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        }
    }

    pub fn unified_diff(&self) -> String {
        let [old, new] = [self.old, self.new].map(|side| side.map_or("", |d| d.text.as_str()));
        let [from, to] = [("a", self.old), ("b", self.new)].map(|(root, side)| match side {
            Some(_) => format!("{root}/{}", self.label),
            None => "/dev/null".to_owned(),
        });
        let diff = TextDiff::from_lines(old, new);
        diff.unified_diff().header(&from, &to).to_string()
    }
}

pub fn label(document: &Document) -> String {
    format!("{}/{}", document.kind, document.name)
}

fn by_label(documents: &[Document]) -> BTreeMap<String, &Document> {
    documents.iter().map(|d| (label(d), d)).collect()
}

pub fn changes<'a>(old: &'a [Document], new: &'a [Document]) -> Vec<Change<'a>> {
    let (old, new) = (by_label(old), by_label(new));
    let labels: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let compared = labels.into_iter().map(|label| Change {
        label: label.clone(),
        old: old.get(label).copied(),
        new: new.get(label).copied(),
    });
    compared.filter(|change| change.old != change.new).collect()
}

pub(super) fn summary(old: &[Document], new: &[Document]) -> String {
    const SHOWN: usize = 3;
    if old.is_empty() {
        return "created".to_owned();
    }
    let changes = changes(old, new);
    let shown = changes.iter().take(SHOWN);
    let mut parts: Vec<String> = shown.map(|c| format!("{} {}", c.verb(), c.label)).collect();
    if changes.len() > SHOWN {
        parts.push(format!("{} more", changes.len() - SHOWN));
    }
    parts.join(", ")
}

/// Makes the edit from `base` to `mine` on `theirs`, unless they changed the same document otherwise.
pub(super) fn rebase(
    base: &[Document],
    mine: &[Document],
    theirs: &[Document],
) -> Result<Vec<Document>> {
    let (before, now) = (by_label(base), by_label(theirs));
    let mut edits = BTreeMap::new();
    for change in changes(base, mine) {
        let current = now.get(&change.label).copied();
        if current != change.old && current != change.new {
            let message = format!("someone else saved {} meanwhile", change.label);
            return Err(Error::new(message).with_code(CONFLICT));
        }
        edits.insert(change.label, change.new);
    }
    let kept = theirs
        .iter()
        .filter_map(|d| edits.get(&label(d)).copied().unwrap_or(Some(d)));
    let added = mine
        .iter()
        .filter(|d| !before.contains_key(&label(d)) && !now.contains_key(&label(d)));
    Ok(kept.chain(added).cloned().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a1 b2` is document `a` with the text `1`, then `b` with `2`.
    fn documents(short: &str) -> Vec<Document> {
        let document = |word: &str| Document {
            kind: Document::GROUP.to_owned(),
            name: word[..1].to_owned(),
            text: word[1..].to_owned(),
        };
        short.split_whitespace().map(document).collect()
    }

    #[test]
    fn edits_combine_unless_they_meet_in_one_document() {
        for (mine, theirs, expected) in [
            ("a2 b1", "a1 b2", Some("a2 b2")),
            ("a2 b1", "a2 b1", Some("a2 b1")),
            ("a1", "a2 b1", Some("a2")),
            ("a2 b1", "a1", Some("a2")),
            ("a1 b1 c1", "a1 b1 d1", Some("a1 b1 d1 c1")),
            ("a1 b1 c1", "a1 b1 c1", Some("a1 b1 c1")),
            ("a2 b1", "a3 b1", None),
            ("a1 b2", "a1", None),
            ("a1", "a1 b2", None),
            ("a1 b1 c1", "a1 b1 c2", None),
        ] {
            let merged = rebase(&documents("a1 b1"), &documents(mine), &documents(theirs));
            assert_eq!(merged.ok(), expected.map(documents), "{mine} on {theirs}");
        }
    }
}
