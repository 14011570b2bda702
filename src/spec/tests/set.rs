use std::collections::BTreeMap;
use std::fmt::Display;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::{documents, seeded};
use crate::spec::shape::Shape;

/// Each scalar field that `value` has or could gain: its `--set` path, its JSON pointer, its shape.
fn fields<'a>(
    value: &Value,
    shape: &'a Shape,
    path: &str,
    pointer: &str,
) -> Vec<(String, String, &'a Shape)> {
    let below = |key: &str, shape| {
        let (path, pointer) = (format!("{path}.{key}"), format!("{pointer}/{key}"));
        fields(&value[key], shape, &path, &pointer)
    };
    match shape {
        Shape::Record(all) => all
            .iter()
            .flat_map(|(name, field)| below(name, &field.shape))
            .collect(),
        Shape::Map(shape) if matches!(**shape, Shape::Text(_)) => {
            let keys = value.as_object().into_iter().flat_map(|map| map.keys());
            keys.map(String::as_str)
                .chain(["a.b"])
                .flat_map(|key| below(key, shape))
                .collect()
        }
        Shape::List(shape) => (0..=value.as_array().map_or(0, Vec::len))
            .flat_map(|at| {
                let (path, pointer) = (format!("{path}[{at}]"), format!("{pointer}/{at}"));
                fields(&value[at], shape, &path, &pointer)
            })
            .collect(),
        Shape::Text(_) | Shape::Flag | Shape::Integer(_) => {
            vec![(path.to_owned(), pointer.to_owned(), shape)]
        }
        _ => Vec::new(),
    }
}

/// Every scalar, by JSON pointer.
fn leaves(value: &Value, pointer: &str) -> BTreeMap<String, Value> {
    let below = |key: &dyn Display, value: &Value| leaves(value, &format!("{pointer}/{key}"));
    match value {
        Value::Null => BTreeMap::new(),
        Value::Object(map) => map.iter().flat_map(|(key, it)| below(key, it)).collect(),
        Value::Array(all) => (0..all.len()).flat_map(|at| below(&at, &all[at])).collect(),
        scalar => BTreeMap::from([(pointer.to_owned(), scalar.clone())]),
    }
}

fn notes(text: &str) -> Vec<&str> {
    let comments = text.lines().filter_map(|line| line.split_once("# note "));
    comments.map(|(_, number)| number).collect()
}

fn text() -> impl Strategy<Value = String> {
    let awkward = [
        "",
        "0420",
        "yes",
        "1.30",
        "null",
        "~",
        "a: b",
        "a #b",
        "*a",
        "[a",
        "two\nlines\n",
        " é ",
        "a,b",
        "'\"\\",
        "---",
    ];
    prop_oneof![
        select(awkward.to_vec()).prop_map(str::to_owned),
        "[ -~\n\té\u{85}\u{2028}]{0,8}"
    ]
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn set_changes_only_what_it_names(
        document in select(documents()),
        steps in prop::collection::vec((any::<Index>(), any::<bool>(), text()), 1..4),
    ) {
        let mut document = document;
        let shape = Shape::of_kind(&document.kind).unwrap().child("spec").unwrap();
        for (index, is_present, text) in steps {
            let (old_text, before) = (document.text.clone(), document.to_value().unwrap());
            let mut fields = fields(&before["spec"], shape, "spec", "/spec");
            fields.retain(|(_, pointer, _)| before.pointer(pointer).is_some() == is_present);
            let (path, pointer, shape) = index.get(&fields);
            let (typed, value) = match shape {
                Shape::Flag => ("true".to_owned(), json!(true)),
                Shape::Integer(_) => ("7".to_owned(), json!(7)),
                _ => (text.clone(), json!(text)),
            };
            let outcome = document.set(&format!("{path}={typed}"));
            prop_assert!(outcome.is_ok(), "{path}={typed:?}: {outcome:?}\n{old_text}");

            let mut expected = leaves(&before, "");
            expected.insert(pointer.clone(), value);
            prop_assert_eq!(leaves(&document.to_value().unwrap(), ""), expected);
            prop_assert_eq!(notes(&document.text), notes(&old_text), "{}", path);
        }
    }

    #[test]
    fn unset_removes_only_what_it_names(document in select(documents()), index: Index) {
        let (mut changed, mut expected) = (document.clone(), document.to_value().unwrap());
        let shape = Shape::of_kind(&document.kind).unwrap().child("spec").unwrap();
        let mut fields = fields(&expected["spec"], shape, "spec", "/spec");
        fields.retain(|(_, pointer, _)| expected.pointer(pointer).is_some());
        let (path, pointer, _) = index.get(&fields);
        let outcome = changed.unset(&[path]);
        prop_assert!(outcome.is_ok(), "{path}: {outcome:?}");

        let (parent, last) = pointer.rsplit_once('/').unwrap();
        match expected.pointer_mut(parent).unwrap() {
            Value::Array(items) => drop(items.remove(last.parse().unwrap())),
            map => drop(map.as_object_mut().unwrap().remove(last)),
        }
        prop_assert_eq!(changed.to_value().unwrap(), expected);
        // A comment on the same line goes with it.
        prop_assert!(notes(&changed.text).len() + 1 >= notes(&document.text).len(), "{}", changed.text);
    }
}
