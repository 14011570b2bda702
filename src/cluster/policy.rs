//! IAM policy documents.

use serde_json::{Map, Value, json};

use crate::error::Result;

/// One statement of a policy. Users' own statements are arbitrary JSON, so ours are too.
#[derive(Debug, Clone, PartialEq)]
pub struct Statement(pub Value);

impl Statement {
    /// Allows the actions on any resource.
    pub fn allow<A: AsRef<str>>(actions: impl IntoIterator<Item = A>) -> Self {
        Self(json!({"Effect": "Allow", "Action": strings(actions), "Resource": "*"}))
    }

    /// Denies the actions on any resource.
    pub fn deny<A: AsRef<str>>(actions: impl IntoIterator<Item = A>) -> Self {
        Self(json!({"Effect": "Deny", "Action": strings(actions), "Resource": "*"}))
    }

    pub fn on<R: AsRef<str>>(mut self, resources: impl IntoIterator<Item = R>) -> Self {
        self.0["Resource"] = strings(resources);
        self
    }

    pub fn when(mut self, operator: &str, key: &str, value: impl Into<Value>) -> Self {
        self.0["Condition"][operator][key] = value.into();
        self
    }
}

fn strings<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> Value {
    Value::from_iter(items.into_iter().map(|item| item.as_ref().to_owned()))
}

/// A whole policy, in the form of [`normalise`].
pub fn document(statements: impl IntoIterator<Item = Statement>) -> Value {
    let statements = Value::from_iter(statements.into_iter().map(|it| it.0));
    normalise(json!({"Version": "2012-10-17", "Statement": statements}))
}

/// A policy as IAM returns it.
pub fn decode(document: &str) -> Result<Value> {
    let text = percent_encoding::percent_decode_str(document).decode_utf8()?;
    Ok(normalise(serde_json::from_str(&text)?))
}

/// One spelling for each meaning: AWS may reorder keys and lists, and unwrap a list of one.
pub fn normalise(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<Value> = items.into_iter().map(normalise).collect();
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
            if items.len() == 1 {
                items.remove(0)
            } else {
                Value::Array(items)
            }
        }
        Value::Object(fields) => {
            let mut fields: Map<_, _> = fields
                .into_iter()
                .map(|(key, value)| (key, normalise(value)))
                .collect();
            fields.sort_keys();
            Value::Object(fields)
        }
        // IAM stores the booleans and numbers of a condition as strings.
        Value::Bool(_) | Value::Number(_) => Value::String(value.to_string()),
        other => other,
    }
}
