use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{MANIFEST, documents, file, seeded};
use crate::spec::shape::Shape;
use crate::spec::{File, join, load, load_stored};

/// Either there is an error, or the stored documents mean what the file did.
fn loads_or_refuses(files: &[File]) -> Result<(), TestCaseError> {
    let Ok(loaded) = load(files, true) else {
        return Ok(());
    };
    let stored = load_stored(&loaded.documents);
    let printed = load(&file(join(&loaded.documents)), true);
    for again in [stored, printed] {
        let again = again.map_err(|error| TestCaseError::fail(error.to_string()))?;
        prop_assert_eq!(
            format!("{:?}", again.manifest),
            format!("{:?}", loaded.manifest)
        );
    }
    prop_assert!(loaded.manifest.full().is_ok());
    Ok(())
}

#[rustfmt::skip]
const SYNTAX: &[&str] = &[
    "", "\n", "\r", "\t", " ", "  ", "- ", ": ", "? ", ",", "[", "]", "{", "}", "#", "'", "\"", "\\", "|", "|+", ">", "&a ",
    "*a", "*zone", "<<: ", "!", "!!str ", "%", "\n---\n", "\n--- ", "\n...\n", "é", "😀", "\u{feff}", "\u{85}", "\u{2028}", "\0",
];

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "", "0", "-1", "1", "2147483647", "99999999999999999999", "1e308", "true", "é", ".", "/", ":", "=", "100%", "{}", "[]", "[[]]", "[{}]",
    "[null]", "{a: b}", "0.0.0.0/0", "10.0.0.0/32", "255.255.255.255/32", "::/0", "1.36.0", "0.0.0", "9999999999999h", "9Ei", "s3://", "arn:::::",
];

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn no_damage_to_a_manifest_panics(
        damage in prop::collection::vec((any::<Index>(), 0_usize..6, select(SYNTAX)), 1..4),
    ) {
        let mut bytes = MANIFEST.as_bytes().to_vec();
        for (at, length, new) in damage {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + length), new.bytes());
        }
        loads_or_refuses(&file(bytes))?;
    }

    #[test]
    fn no_jumble_panics(pieces in prop::collection::vec(select([SYNTAX, &["kind", "a"]].concat()), 0..20), bytes: Vec<u8>) {
        loads_or_refuses(&file(pieces.concat()))?;
        loads_or_refuses(&file(bytes))?;
    }

    #[test]
    fn no_value_in_any_field_panics(
        changes in prop::collection::vec((any::<Index>(), any::<Index>(), select(VALUES)), 1..4),
    ) {
        let mut documents = documents();
        for (document, field, value) in changes {
            let document = document.get_mut(&mut documents);
            let fields = Shape::of_kind(&document.kind).unwrap().descendants("");
            let path = field.get(&fields).0.replace("[]", "[0]").replace('*', "key");
            let _ = document.set(&format!("{path}={value}"));
        }
        loads_or_refuses(&file(join(&documents)))?;
    }
}
