//! YAML as people write it: a tree that remembers where everything is, and edits that keep the rest.

mod emit;
mod parse;
mod rewrite;

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value as Json;

pub use emit::to_text;
pub use parse::{ALIAS_BUDGET, Fault, parse};
pub use rewrite::{Step, remove, set};

/// Byte offsets in the text that was parsed.
pub type Span = Range<usize>;

#[derive(Debug, Clone)]
pub struct Node {
    pub span: Span,
    /// Shared with every alias of the node.
    pub value: Arc<Value>,
}

#[derive(Debug)]
pub enum Value {
    /// The text as typed. Only the field that receives it knows whether `1.30` is a number.
    Scalar {
        text: String,
        quoted: bool,
    },
    List(Vec<Node>, Layout),
    Map(IndexMap<String, Entry>, Layout),
}

#[derive(Debug, Clone, Default)]
pub struct Layout {
    /// Written with brackets.
    flow: bool,
    /// From the first key or item to the end of the last.
    content: Span,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Span,
    pub value: Node,
    /// Brought in by a `<<` key.
    merged: bool,
    /// Written between braces.
    flow: bool,
}

impl Node {
    fn new(value: Value) -> Self {
        Self {
            span: 0..0,
            value: Arc::new(value),
        }
    }

    pub fn scalar(text: impl Into<String>, quoted: bool) -> Self {
        let text = text.into();
        Self::new(Value::Scalar { text, quoted })
    }

    pub fn list(items: Vec<Node>) -> Self {
        Self::new(Value::List(items, Layout::default()))
    }

    pub fn map(entries: impl IntoIterator<Item = (String, Node)>) -> Self {
        let entry = |value| Entry {
            key: 0..0,
            value,
            merged: false,
            flow: false,
        };
        let entries = entries.into_iter().map(|(key, value)| (key, entry(value)));
        Self::new(Value::Map(entries.collect(), Layout::default()))
    }

    pub fn from_json(json: &Json) -> Self {
        match json {
            Json::String(text) => Self::scalar(text, true),
            Json::Array(items) => Self::list(items.iter().map(Self::from_json).collect()),
            Json::Object(fields) => Self::map(
                fields
                    .iter()
                    .map(|(key, value)| (key.clone(), Self::from_json(value))),
            ),
            other => Self::scalar(other.to_string(), false),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.value, Value::Scalar { text, quoted: false }
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The text of a scalar that is not null.
    pub fn text(&self) -> Option<&str> {
        match &*self.value {
            Value::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> Option<&[Node]> {
        match &*self.value {
            Value::List(items, _) => Some(items),
            _ => None,
        }
    }

    pub fn entries(&self) -> Option<&IndexMap<String, Entry>> {
        match &*self.value {
            Value::Map(entries, _) => Some(entries),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        Some(&self.entries()?.get(key)?.value)
    }

    /// The value with every scalar as text.
    pub fn to_texts(&self) -> Json {
        self.convert(false)
    }

    /// The value as kubectl and Helm read it, except that labels and annotations stay as typed.
    pub fn to_json(&self) -> Json {
        self.convert(true)
    }

    fn convert(&self, typed: bool) -> Json {
        match &*self.value {
            _ if self.is_null() => Json::Null,
            Value::Scalar { text, quoted } => (typed && !quoted)
                .then(|| boolean(text).map(Json::Bool).or_else(|| number(text)))
                .flatten()
                .unwrap_or_else(|| Json::from(text.as_str())),
            Value::List(items, _) => items.iter().map(|item| item.convert(typed)).collect(),
            Value::Map(entries, _) => entries
                .iter()
                .map(|(key, entry)| {
                    let holds_texts = ["labels", "Labels", "annotations", "Annotations"]
                        .iter()
                        .any(|end| key.ends_with(end))
                        && entry.value.entries().is_some();
                    (key.clone(), entry.value.convert(typed && !holds_texts))
                })
                .collect(),
        }
    }

    /// Where a path such as `spec.a[0].b` points, or else the nearest thing around it that was written.
    pub fn locate(&self, path: &str) -> Span {
        let (mut node, mut rest) = (self, path);
        let mut span = self.span.clone();
        while let Some((key, child, after)) = node.step(rest) {
            let is_text = child.text().is_some();
            span = key.filter(|_| !is_text).unwrap_or(&child.span).clone();
            (node, rest) = (child, after);
        }
        span
    }

    fn step<'a>(&self, path: &'a str) -> Option<(Option<&Span>, &Node, &'a str)> {
        if let Some(items) = self.items() {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            return Some((None, items.get(index.parse::<usize>().ok()?)?, rest));
        }
        let entries = self.entries()?;
        let path = path.strip_prefix('.').unwrap_or(path);
        // The keys of labels and tags hold dots themselves, so the whole rest is tried first.
        let end = path.find(['.', '[']).unwrap_or(path.len());
        [(path, ""), path.split_at(end)]
            .into_iter()
            .find_map(|(key, rest)| entries.get(key).map(|e| (Some(&e.key), &e.value, rest)))
    }
}

/// YAML 1.1's spellings, which kops, kubectl and Helm all read.
pub fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let yes = among(["true", "yes", "on", "y"]);
    (yes || among(["false", "no", "off", "n"])).then_some(yes)
}

/// A number by YAML 1.1, in which a file mode such as `0644` is octal.
pub fn number(text: &str) -> Option<Json> {
    let integer = [("0x", 16), ("0o", 8), ("0", 8), ("", 10)]
        .into_iter()
        .find_map(|(prefix, radix)| i64::from_str_radix(text.strip_prefix(prefix)?, radix).ok());
    let float = || serde_json::Number::from_f64(text.parse().ok()?).map(Json::Number);
    integer.map(Json::from).or_else(float)
}
