//! Writes all of kedger's YAML, in the layout that kops uses. Every string is read back as that string.

use serde::Serialize;
use serde_json::Value as Json;

use super::node::{Node, Value};
use super::scalar::{has_other_type, number, without_sign};
use crate::error::Result;

/// Readers look only 1,024 characters ahead for a key's colon.
const LONGEST_SIMPLE_KEY: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// For files that people edit: double quotes, and nothing bare that could not go between brackets.
    Edited,
    /// For all else: single quotes, and only where needed. Nodes' files are known by their digest,
    /// so any change to this style rolls every node.
    Generated,
}

/// A whole document that programs read.
pub fn to_string(value: &impl Serialize) -> Result<String> {
    let root = Node::from_json(&serde_json::to_value(value)?);
    Ok(Style::Generated.document(&root))
}

/// A whole document that people edit.
pub fn to_text(root: &Node) -> String {
    Style::Edited.document(root)
}

/// JSON that is YAML too.
pub fn one_line(value: &Json) -> String {
    escaped(&value.to_string())
}

/// JSON leaves bare some characters that YAML refuses, or takes for line breaks.
pub(super) fn escaped(json: &str) -> String {
    let mut text = String::new();
    for character in json.chars() {
        match character != '\n' && needs_escape(character) {
            true => text += &format!("\\u{:04x}", u32::from(character)),
            false => text.push(character),
        }
    }
    text
}

/// A string on one line, to follow a dash or colon in a template.
pub fn inline(text: &str) -> String {
    Style::Generated.string(text)
}

/// A written string as a key. `gap` goes between a long one and its colon.
pub fn as_key(written: String, gap: &str) -> String {
    match written.len() > LONGEST_SIMPLE_KEY {
        true => format!("? {written}{gap}"),
        false => written,
    }
}

/// A value on one line.
pub(super) fn flow(node: &Node) -> String {
    match &*node.value {
        _ if node.is_null() => "null".to_owned(),
        Value::Scalar { text, quoted } if !quoted && (is_word(text) || number(text).is_some()) => {
            text.clone()
        }
        Value::Scalar { text, .. } => Style::Edited.string(text),
        Value::List(..) => format!("[{}]", flow_children(node)),
        Value::Map(..) => format!("{{{}}}", flow_children(node)),
    }
}

pub(super) fn flow_children(node: &Node) -> String {
    let entries = node.entries().into_iter().flatten();
    let entries = entries.map(|(key, entry)| {
        let key = as_key(Style::Edited.string(key), " ");
        format!("{key}: {}", flow(&entry.value))
    });
    let items = node.items().into_iter().flatten().map(flow);
    entries.chain(items).collect::<Vec<_>>().join(", ")
}

impl Style {
    fn document(self, root: &Node) -> String {
        match self.children(root, 0).strip_prefix('\n') {
            Some(lines) => format!("{lines}\n"),
            None => format!("{}\n", flow(root)),
        }
    }

    /// Each entry or item of a collection after a line break.
    pub fn children(self, node: &Node, indent: usize) -> String {
        let new_line = format!("\n{}", " ".repeat(indent));
        let mut text = String::new();
        for (key, entry) in node.entries().into_iter().flatten() {
            let (head, body) = self.block(&entry.value, indent, true);
            let key = as_key(self.string(key), &new_line);
            text += &format!("{new_line}{key}:{head}{body}");
        }
        for item in node.items().into_iter().flatten() {
            text += &match self.block(item, indent, false) {
                (head, body) if head.is_empty() => format!("{new_line}- {}", &body[indent + 3..]),
                (head, body) => format!("{new_line}-{head}{body}"),
            };
        }
        text
    }

    /// A value after a key or dash at `indent`: the rest of that line, and the lines below.
    pub fn block(self, node: &Node, indent: usize, under_key: bool) -> (String, String) {
        match &*node.value {
            Value::Map(entries, _) if !entries.is_empty() => {
                (String::new(), self.children(node, indent + 2))
            }
            Value::List(items, _) if !items.is_empty() => {
                let indent = if under_key { indent } else { indent + 2 };
                (String::new(), self.children(node, indent))
            }
            Value::Scalar { text, .. } if self.suits_literal(text) => {
                let margin = " ".repeat(indent + 2);
                let lines = text.lines().flat_map(|line| {
                    let margin = if line.is_empty() { "" } else { &margin };
                    ["\n", margin, line]
                });
                let head = if text.ends_with('\n') { " |" } else { " |-" };
                (head.to_owned(), lines.collect())
            }
            Value::Scalar { text, quoted: true } => {
                (format!(" {}", self.string(text)), String::new())
            }
            _ => (format!(" {}", flow(node)), String::new()),
        }
    }

    fn string(self, text: &str) -> String {
        let is_bare = match self {
            Self::Edited => is_word(text) && !looks_like_a_time(text),
            Self::Generated => is_plain(text),
        };
        if is_bare && !has_other_type(text) {
            text.to_owned()
        } else if self == Self::Generated && !text.contains(needs_escape) {
            format!("'{}'", text.replace('\'', "''"))
        } else {
            one_line(&text.into())
        }
    }

    fn suits_literal(self, text: &str) -> bool {
        let lines = text.strip_suffix('\n').unwrap_or(text);
        text.contains('\n')
            && !lines.is_empty()
            && lines.trim() == lines
            && !text.contains(|c| c != '\n' && needs_escape(c))
            && (self == Self::Edited || !text.contains(" \n"))
    }
}

fn needs_escape(character: char) -> bool {
    character.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(character)
}

/// Whether the text needs no quotes to parse, outside brackets.
fn is_plain(text: &str) -> bool {
    let starts_with_syntax = text.starts_with(|c| "#,[]{}&*!|>'\"%@` ".contains(c))
        || ["-", "?"].contains(&text)
        || ["- ", "? ", "---", "..."]
            .iter()
            .any(|start| text.starts_with(start));
    !starts_with_syntax
        && !text.ends_with([':', ' '])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(needs_escape)
}

/// Whether the text needs no quotes to parse, between brackets too.
fn is_word(text: &str) -> bool {
    let is_harmless = |c: char| c.is_alphanumeric() || " ./_-:@=+*%".contains(c);
    without_sign(text).starts_with(|c: char| c.is_alphanumeric() || c == '/')
        && is_plain(text)
        && !text.contains(" -")
        && text.chars().all(is_harmless)
}

/// Quotes tell whoever edits it that it is text.
fn looks_like_a_time(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.matches('.').count() < 2
        && text.chars().all(|c| "0123456789_:-+.TZ".contains(c))
}
