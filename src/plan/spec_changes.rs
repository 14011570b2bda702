//! What an apply stores in the spec. Some fields, such as `rollingUpdate`, change nothing in AWS.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Action;
use crate::error::Result;
use crate::spec::{Document, secrets};
use crate::store;

/// Stands for both sides of a change that is all in the hidden parts.
pub(super) const SECRET: &str = "(a secret)";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SpecChange {
    pub action: Action,
    /// `Kind/name`.
    pub document: String,
    /// Of a document that is changed.
    #[serde(default)]
    pub fields: Vec<SpecField>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SpecField {
    pub path: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

pub fn spec_changes(stored: &[Document], planned: &[Document]) -> Result<Vec<SpecChange>> {
    let shown = |change: store::Change| {
        let mut fields = Vec::new();
        let action = match (change.old, change.new) {
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            (Some(old), Some(new)) => {
                // Any field of a plain Kubernetes object could hold a secret.
                let is_hidden = ![Document::CLUSTER, Document::GROUP].contains(&&*new.kind);
                let sides = [&old.to_value()?, &new.to_value()?];
                compare("", sides.map(Some), is_hidden, &mut fields);
                Action::Update
            }
        };
        Ok(SpecChange {
            action,
            document: change.label,
            fields,
        })
    };
    let changes = store::changes(stored, planned);
    changes.into_iter().map(shown).collect()
}

fn compare(path: &str, sides: [Option<&Value>; 2], is_hidden: bool, found: &mut Vec<SpecField>) {
    let is_map = |side: &Option<&Value>| side.is_none_or(Value::is_object);
    let maps = Vec::from_iter(sides.iter().flatten().filter_map(|side| side.as_object()));
    let keys = IndexSet::<&String>::from_iter(maps.iter().flat_map(|map| map.keys()));
    let opens = !is_hidden || path.is_empty();
    match sides {
        [old, new] if old == new => {}
        _ if opens && sides.iter().all(is_map) && !keys.is_empty() => {
            for key in keys {
                let inner = sides.map(|side| side?.get(key));
                let path = format!("{path}.{key}");
                let is_hidden = is_hidden || secrets::is_hidden(key);
                compare(path.trim_start_matches('.'), inner, is_hidden, found);
            }
        }
        [Some(Value::Array(old)), Some(Value::Array(new))] if opens && old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                let path = format!("{path}[{index}]");
                compare(&path, [Some(old), Some(new)], false, found);
            }
        }
        _ => {
            let show = |value| match is_hidden {
                true => SECRET.to_owned(),
                false => shown(value),
            };
            let [old, new] = sides.map(|side| side.map(show));
            let path = secrets::without_logins(path);
            found.push(SpecField { path, old, new });
        }
    }
}

fn shown(value: &Value) -> String {
    let mut value = value.clone();
    secrets::redact(&mut value);
    secrets::scrub(&mut value);
    match value {
        Value::String(text) if !text.is_empty() && !text.contains(char::is_control) => text,
        other => other.to_string(),
    }
}
