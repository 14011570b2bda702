//! A tree that remembers where everything is written.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::scalar;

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
    pub(super) flow: bool,
    /// From the first key or item to the end of the last.
    pub(super) content: Span,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Span,
    pub value: Node,
    /// Brought in by a `<<` key.
    pub(super) merged: bool,
    /// Written between braces.
    pub(super) flow: bool,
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

    /// The items of a list, or the values of a mapping.
    pub(super) fn children(&self) -> impl Iterator<Item = &Node> {
        let values = self.entries().into_iter().flat_map(IndexMap::values);
        let items = self.items().into_iter().flatten();
        items.chain(values.map(|entry| &entry.value))
    }

    /// The value with every scalar as text.
    pub fn to_texts(&self) -> Json {
        self.convert(false)
    }

    /// The value as kubectl and Helm read it, except that what can only be text stays as typed.
    pub fn to_json(&self) -> Json {
        self.convert(true)
    }

    fn convert(&self, typed: bool) -> Json {
        match &*self.value {
            _ if self.is_null() => Json::Null,
            Value::Scalar { text, quoted } if typed && !quoted => scalar::resolve(text),
            Value::Scalar { text, .. } => text.as_str().into(),
            Value::List(items, _) => items.iter().map(|item| item.convert(typed)).collect(),
            Value::Map(entries, _) => entries
                .iter()
                .map(|(key, entry)| {
                    let holds_texts = self.holds_texts(key) && entry.value.entries().is_some();
                    (key.clone(), entry.value.convert(typed && !holds_texts))
                })
                .collect(),
        }
    }

    fn holds_texts(&self, key: &str) -> bool {
        let kind = self.get("kind").and_then(Self::text);
        let is_data = matches!(kind, Some("ConfigMap" | "Secret"))
            && ["data", "binaryData", "stringData"].contains(&key);
        let ends = ["labels", "Labels", "annotations", "Annotations"];
        is_data || ends.iter().any(|end| key.ends_with(end))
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
