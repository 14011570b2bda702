//! The reference page, made from what the loader itself goes by.

use indexmap::IndexMap;

use super::shape::{Field, Shape};
use super::{Document, classes};

const INTRODUCTION: &str = "\
# Spec reference

<!-- Made by `kedger schema -o markdown`. Change the types in src/spec, not this page. -->

Every field of a manifest. [Spec files](spec-files.md) says how files are read, and what the classes of field mean.
";

pub fn reference() -> String {
    let mut page = INTRODUCTION.to_owned();
    let mut unsupported = String::new();
    for kind in Document::KINDS {
        let Some(spec) = Shape::of_kind(kind).and_then(|shape| shape.child("spec")) else {
            continue;
        };
        page += &format!("\n## {kind}\n{}", honoured(spec));
        unsupported += &not_supported(&format!("{kind}.spec"), spec);
    }
    page += "\n## Fields without effect\n\nThey are accepted with a note. Any value but those listed is not supported.\n\n";
    page += "| Field | Values | Why |\n|---|---|---|\n";
    let mut without_effect = Vec::from_iter(classes::WITHOUT_EFFECT);
    without_effect.sort_by_key(|entry| entry.path);
    for entry in without_effect {
        let values = match entry.values {
            [] => "any".to_owned(),
            values => code_list(values),
        };
        page += &row(&format!("`{}`", entry.path), &values, entry.reason);
    }
    page += "\n## kops fields that are not supported\n\n| In | Fields |\n|---|---|\n";
    page + &unsupported
}

/// A table of the fields directly under `spec`, then one for each that has fields of its own.
fn honoured(spec: &Shape) -> String {
    const HEAD: &str = "| Field | Type | Meaning |\n|---|---|---|\n";
    let mut tables = IndexMap::from([(String::new(), format!("\n{HEAD}"))]);
    for (path, field) in spec.descendants("") {
        let (object, name) = path.split_once('.').unwrap_or(("", &path));
        let table = tables.entry(object.to_owned());
        let table = table.or_insert_with(|| format!("\n### {object}\n\n{HEAD}"));
        *table += &row(&format!("`{name}`"), &type_of(field), &field.description);
    }
    tables.into_values().collect()
}

fn type_of(field: &Field) -> String {
    let required = if field.required { "; required" } else { "" };
    format!("{}{required}", described(&field.shape))
}

fn described(shape: &Shape) -> String {
    match shape {
        Shape::Choice(choices) => code_list(choices),
        Shape::List(item) if item.fields().is_some() => "a list".to_owned(),
        Shape::List(item) => format!("a list, each {}", described(item)),
        Shape::Map(value) => format!("any keys, each {}", described(value)),
        other => other.expected(),
    }
}

fn not_supported(root: &str, spec: &Shape) -> String {
    let below = spec.descendants(root).into_iter();
    let objects = below.map(|(path, field)| match &field.shape {
        Shape::List(item) => (format!("{path}[]"), &**item),
        shape => (path, shape),
    });
    let mut rows = String::new();
    for (path, shape) in std::iter::once((root.to_owned(), spec)).chain(objects) {
        let Some(ours) = shape.fields() else { continue };
        let missing = classes::kops_fields(&path).filter_map(|name| {
            let field = format!("{path}.{name}");
            match ours.contains_key(name) || classes::no_effect(&field).is_some() {
                true => None,
                false if classes::holds_no_effect(&field) => Some(format!("the rest of `{name}`")),
                false => Some(format!("`{name}`")),
            }
        });
        let missing = Vec::from_iter(missing).join(", ");
        if !missing.is_empty() {
            rows += &format!("| `{path}` | {missing} |\n");
        }
    }
    rows
}

fn code_list(values: &[impl AsRef<str>]) -> String {
    let quoted = values.iter().map(|value| format!("`{}`", value.as_ref()));
    Vec::from_iter(quoted).join(", ")
}

fn row(first: &str, second: &str, third: &str) -> String {
    format!("| {first} | {second} | {} |\n", third.replace('|', "\\|"))
}
