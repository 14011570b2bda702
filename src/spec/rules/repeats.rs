//! Items that a list has twice.

use std::collections::HashSet;
use std::hash::Hash;

use crate::spec::problems::{Problems, quoted};

/// The items that an earlier one equals, with their places.
pub fn repeats<T: Hash + Eq + Clone>(items: impl IntoIterator<Item = T>) -> Vec<(usize, T)> {
    let mut seen = HashSet::new();
    let is_repeat = |(_, item): &(usize, T)| !seen.insert(item.clone());
    items.into_iter().enumerate().filter(is_repeat).collect()
}

/// Reports each text that is there twice. The path has `[]` for the index: `spec.subnets[].name`.
pub fn unique<'a>(path: &str, all: impl IntoIterator<Item = &'a String>, problems: &mut Problems) {
    for (index, item) in repeats(all) {
        let path = path.replace("[]", &format!("[{index}]"));
        problems
            .error(path, format!("{} is listed twice", quoted(item)))
            .hint("change or remove one of the two");
    }
}
