//! Resources in a line each, for tests of planning.
//!
//! A line is a kind's id and a name, which is also the resource's id. Then come any of `released`,
//! `foreign`, `doubted`, `needs=ID,ID`, `part-of=ID`, `id=ID`, `group=NAME` and `tag:KEY=VALUE`.
//! Its own fields are blank; [`with`] sets them.

use super::{Any, Desired, Found, Holder, Inventory, Key, Ownership, Ref};

pub fn found(line: &str) -> Found {
    let words: Vec<&str> = line.split_whitespace().collect();
    let key = Key::from_id(&words[..2].join(" ")).expect("a kind and a name");
    let mut found = Found::ours(&key.name, &key.name, key.kind.blank());
    for word in &words[2..] {
        let (word, value) = word.split_once('=').unwrap_or((word, ""));
        match word {
            "released" => found.ownership = Ownership::Released,
            "foreign" => found.ownership = Ownership::Foreign,
            "doubted" => found = found.doubted(Some("it may be another's")),
            "needs" => found = found.using(value.split(',')),
            "part-of" => {
                found.part_of = Some(value.to_owned());
                found = found.using([value]);
            }
            "id" => found.id = value.to_owned(),
            "group" => found.group = Some(value.to_owned()),
            tag => {
                let key = tag.strip_prefix("tag:").expect("a known word");
                found.tags.insert(key.to_owned(), value.to_owned());
            }
        }
    }
    found
}

pub fn with(line: &str, resource: impl Into<Any>) -> Found {
    let resource = resource.into();
    let found = found(line);
    assert_eq!(resource.kind(), found.key.kind);
    Found { resource, ..found }
}

pub fn inventory(lines: &[&str]) -> Inventory {
    lines.iter().map(|line| found(line)).collect()
}

/// `needs` and `part-of` name earlier lines.
pub fn desired(lines: &[&str]) -> Desired {
    let mut desired = Desired::default();
    for found in lines.iter().map(|line| found(line)) {
        let earlier = |name: &String| {
            let wanted = desired.iter().find(|it| it.key.name == *name);
            wanted.expect("an earlier line").reference()
        };
        let after: Vec<Ref> = found.uses.iter().map(earlier).collect();
        let whole = found.part_of.as_ref().map(earlier);
        let wanted = desired.add(found.key.name, found.tags, found.resource);
        (wanted.after, wanted.part_of, wanted.group) = (after, whole, found.group);
    }
    desired
}

/// Something with this id that uses these.
pub fn holder(id: &str, holds: &[&str]) -> Holder {
    Holder {
        description: id.to_owned(),
        goes_with: vec![id.to_owned()],
        holds: holds.iter().map(|id| id.to_string()).collect(),
        may_send: true,
    }
}
