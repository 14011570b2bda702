//! Our reader and writer against Kubernetes's own parser.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value as Json, json};

use super::*;
use crate::kubernetes_yaml;
use crate::spec::tests::seeded;

#[rustfmt::skip]
const NUMERIC: &[&str] = &[
    "0", "0", "1", "7", "9", "15", "-", "+", "_", ".", ":", "e", "E", "0x", "0X", "0o", "0b", "0B", "F", "2024-01-02", "T", "Z",
    "9223372036854775807", "18446744073709551615",
];

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "y", "N", "yes", "No", "ON", "off", "oN", "true", "tRUE", "False", "null", "NULL", "nULL", "~", "inf", "nan", "a", "=", "<<",
];

#[rustfmt::skip]
const SYNTAX: &[&str] = &[
    " ", "  ", "\n", "\n\n", "\r", "\t", "- ", ": ", "? ", "?", ",", "[", "]", "{", "}", "#", " #", "'", "\"", "\\", "|", ">", "&", "*",
    "!", "%", "@", "`", "---", "...", ".inf", ".NaN", "é", "😀", "\0", "\u{7f}", "\u{85}", "\u{9f}", "\u{a0}", "\u{2028}", "\u{2029}",
    "\u{3000}", "\u{feff}", "\u{fffe}", "\u{ffff}",
];

fn joined(pieces: Vec<&'static str>) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..6).prop_map(|pieces| pieces.concat())
}

/// Text that some reader might take for something else.
pub fn awkward_text() -> impl Strategy<Value = String> {
    prop_oneof![
        4 => joined(NUMERIC.to_vec()),
        2 => select(WORDS).prop_map(str::to_owned),
        8 => joined([NUMERIC, WORDS, SYNTAX].concat()),
        2 => joined(vec!["\n", "a\n", " ", "b", "#", "---", "\u{a0}"]),
        1 => any::<String>(),
        1 => (select(SYNTAX), 150_usize..1100).prop_map(|(piece, times)| format!("k{}", piece.repeat(times))),
    ]
}

fn mapping(values: impl Strategy<Value = Json>) -> impl Strategy<Value = Json> {
    prop::collection::vec((awkward_text(), values), 0..4).prop_map(Json::from_iter)
}

fn document() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        8 => awkward_text().prop_map(Json::from),
        1 => any::<i64>().prop_map(Json::from),
        1 => select(vec![json!(null), json!(true), json!(false), json!(-0.25), json!(u64::MAX)]),
    ];
    mapping(leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Json::from),
            mapping(inner),
        ]
    }))
}

/// No edit is made under a key that is too long for one line.
fn small_document() -> impl Strategy<Value = Json> {
    document().prop_filter("small", |value| value.to_string().len() < 900)
}

/// Go writes 1000.0 as 1000, and a long number may lose its last digits on the way back.
fn is_same(ours: &Json, theirs: &Json) -> bool {
    match (ours.as_f64(), theirs.as_f64()) {
        (Some(a), Some(b)) if ours.is_f64() || a.abs() > 1e15 => (a - b).abs() <= a.abs() * 1e-15,
        _ => ours == theirs,
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn every_reader_reads_back_what_is_written(value in document()) {
        let node = Node::from_json(&value);
        for text in [to_string(&value).unwrap(), to_text(&node), emit::flow(&node)] {
            prop_assert_eq!(&kubernetes_yaml::read(&text), &Ok(value.clone()), "{}", text);
            prop_assert_eq!(&read(&text).unwrap(), &value, "{}", text);
            prop_assert_eq!(&serde_yaml::from_str::<Json>(&text).unwrap(), &value, "{}", text);
        }
    }

    #[test]
    fn a_string_in_a_template_is_read_back(text in awkward_text()) {
        let written = format!("- {}\n- {}\n", inline(&text), one_line(&json!([text])));
        prop_assert_eq!(kubernetes_yaml::read(&written), Ok(json!([text, [text]])));
    }

    #[test]
    fn a_value_without_quotes_means_what_it_does_to_kubernetes(
        text in prop_oneof![9 => joined(NUMERIC.to_vec()), 1 => joined(WORDS.to_vec())],
    ) {
        let written = format!("a: {text}\n");
        // Go takes `0b-1` for -1, which is the same mistake as -3 for `0-3`.
        let is_signed_inside = ["0b-", "0b+"].iter().any(|start| text.replace('_', "").starts_with(start));
        if let (Ok(theirs), false) = (kubernetes_yaml::read(&written), is_signed_inside) {
            let ours = read(&written).unwrap();
            prop_assert!(is_same(&ours["a"], &theirs["a"]), "{} and not {}", ours, theirs);
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn an_update_gives_the_wanted_value(
        found in prop::collection::vec(small_document(), 0..3),
        added in prop::collection::vec(small_document(), 0..2),
        dropped in 0_usize..3,
    ) {
        let wanted = json!({"list": Json::from_iter(found.iter().skip(dropped).chain(&added).cloned())});
        let text = format!("# mine\n{}", to_string(&json!({"list": found})).unwrap());
        let updated = update(&text, &wanted).unwrap();
        prop_assert!(updated.starts_with("# mine\n"));
        prop_assert_eq!(kubernetes_yaml::read(&updated), Ok(wanted));
    }
}

#[test]
fn a_range_is_text() {
    let ranges = read("[0-3, 0-15, 0+7, 0x-1, 0-0, 1-3]").unwrap();
    assert_eq!(ranges, json!(["0-3", "0-15", "0+7", "0x-1", "0-0", "1-3"]));
}

#[test]
fn the_data_of_a_config_map_is_the_text_as_typed() {
    let object =
        read("{kind: ConfigMap, immutable: on, data: {a: on, b: 1_000, c: 1.30}}").unwrap();
    assert_eq!(
        object["data"],
        json!({"a": "on", "b": "1_000", "c": "1.30"})
    );
    assert_eq!(object["immutable"], true);
}

#[test]
fn a_second_document_is_not_passed_over() {
    assert!(read("a: 1\n---\nb: 2\n").is_err());
}

/// Other bytes would replace every node.
#[test]
fn ordinary_values_are_written_as_they_always_were() {
    #[rustfmt::skip]
    let value = json!({"a": [[1, 0.5], {"b": null, "c": {}, "d": []}], "texts": [
        "", "false", "443", "3.14", "0755", "30s", "1Gi", "10%", "5e2f", "0-3", "30000-32767", "127.0.0.1", "0.0.0.0:10249", "100.64.0.0/13",
        "::1", "v1.36.3", "1.36.3", "*.example.com", "*,-ttl", "-", "--v=2", "a=b,c=d", "oidc:", "it's", "{\"a\": 1}", "a b", "a\tb", "é😀",
        "https://a.example/b?c#d", "unix:///run/a.sock", "one\n\ntwo\n", "one\ntwo", "one \ntwo", "_1", ".", "e1", "nan",
    ]});
    assert_eq!(
        to_string(&value).unwrap(),
        serde_yaml::to_string(&value).unwrap()
    );
}
