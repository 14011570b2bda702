//! What a delete must know of the spec, and no other tag tells. etcd's volumes carry it, since they
//! last as long as the cluster.

use std::collections::BTreeSet;

use super::names::Tags;

pub const PROTECTION_TAG: &str = "kedger.io/deletion-protection";
/// Followed by a number, since the ids may need several tags.
const BORROWED_PREFIX: &str = "kedger.io/borrowed/";
const LONGEST_VALUE: usize = 256;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Safeguards {
    pub is_protected: bool,
    /// Ids that the spec names, and whose own tags may call them the cluster's.
    pub borrowed: BTreeSet<String>,
}

impl Safeguards {
    /// None for most clusters.
    pub fn tags(&self) -> Tags {
        let mut values: Vec<String> = Vec::new();
        for id in &self.borrowed {
            match values.last_mut() {
                Some(last) if last.len() + id.len() < LONGEST_VALUE => last.extend([" ", id]),
                _ => values.push(id.clone()),
            }
        }
        let numbered = (1..).map(|number: usize| format!("{BORROWED_PREFIX}{number}"));
        let protection = (PROTECTION_TAG.to_owned(), "true".to_owned());
        let protection = self.is_protected.then_some(protection);
        numbered.zip(values).chain(protection).collect()
    }

    /// All that any of these say.
    pub fn read<'a>(tags: impl IntoIterator<Item = &'a Tags>) -> Self {
        let mut read = Self::default();
        for (key, value) in tags.into_iter().flatten() {
            read.is_protected |= key == PROTECTION_TAG;
            if key.starts_with(BORROWED_PREFIX) {
                let ids = value.split_whitespace().map(str::to_owned);
                read.borrowed.extend(ids);
            }
        }
        read
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_ids_fit_in_tags_and_come_back() {
        assert_eq!(Safeguards::default().tags(), Tags::new());
        for (count, expected_tags) in [(0, 1), (10, 2), (11, 3), (25, 4)] {
            let safeguards = Safeguards {
                is_protected: true,
                borrowed: (0..count).map(|n| format!("subnet-{n:017}")).collect(),
            };
            let tags = safeguards.tags();
            assert_eq!(tags.len(), expected_tags);
            assert!(tags.values().all(|value| value.len() <= LONGEST_VALUE));
            assert_eq!(Safeguards::read([&tags]), safeguards);
        }
    }
}
