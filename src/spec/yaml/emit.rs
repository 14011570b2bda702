//! Writes values as YAML, in the layout that kops uses.

use super::{Node, Value, boolean, number};

/// A whole document.
pub fn to_text(root: &Node) -> String {
    format!("{}\n", children(root, 0).trim_start_matches('\n'))
}

/// Each entry or item of a collection after a line break.
pub(super) fn children(node: &Node, indent: usize) -> String {
    let margin = " ".repeat(indent);
    let mut text = String::new();
    for (key, entry) in node.entries().into_iter().flatten() {
        let (head, body) = block(&entry.value, indent, true);
        text += &format!("\n{margin}{}:{head}{body}", string(key));
    }
    for item in node.items().into_iter().flatten() {
        text += &match block(item, indent, false) {
            (head, body) if head.is_empty() => format!("\n{margin}- {}", body.trim_start()),
            (head, body) => format!("\n{margin}-{head}{body}"),
        };
    }
    text
}

/// A value after a key or dash at `indent`: the rest of that line, and the lines below.
pub(super) fn block(node: &Node, indent: usize, under_key: bool) -> (String, String) {
    match &*node.value {
        Value::Map(entries, _) if !entries.is_empty() => {
            (String::new(), children(node, indent + 2))
        }
        Value::List(items, _) if !items.is_empty() => {
            let indent = if under_key { indent } else { indent + 2 };
            (String::new(), children(node, indent))
        }
        Value::Scalar { text, .. } if suits_literal(text) => {
            let margin = " ".repeat(indent + 2);
            let lines = text.lines().flat_map(|line| {
                let margin = if line.is_empty() { "" } else { &margin };
                ["\n", margin, line]
            });
            let head = if text.ends_with('\n') { " |" } else { " |-" };
            (head.to_owned(), lines.collect())
        }
        _ => (format!(" {}", flow(node)), String::new()),
    }
}

/// A value on one line.
pub(super) fn flow(node: &Node) -> String {
    match &*node.value {
        _ if node.is_null() => "null".to_owned(),
        Value::Scalar { text, quoted } if !quoted && is_bare(text) => text.clone(),
        Value::Scalar { text, .. } => string(text),
        Value::List(..) => format!("[{}]", flow_children(node)),
        Value::Map(..) => format!("{{{}}}", flow_children(node)),
    }
}

pub(super) fn flow_children(node: &Node) -> String {
    let entries = node.entries().into_iter().flatten();
    let entries = entries.map(|(key, entry)| format!("{}: {}", string(key), flow(&entry.value)));
    let items = node.items().into_iter().flatten().map(flow);
    entries.chain(items).collect::<Vec<_>>().join(", ")
}

/// Text that every YAML reader takes as text.
fn string(text: &str) -> String {
    let is_date_or_time = text.starts_with(|c: char| c.is_ascii_digit())
        && text.matches('.').count() < 2
        && text
            .chars()
            .all(|c| c.is_ascii_digit() || "_:-+.TZ".contains(c));
    let has_other_type = boolean(text).is_some()
        || number(text).is_some()
        || text.eq_ignore_ascii_case("null")
        || is_date_or_time;
    if is_bare(text) && !has_other_type {
        text.to_owned()
    } else {
        serde_json::Value::from(text).to_string()
    }
}

/// Whether the text needs no quotes to parse, between brackets too.
fn is_bare(text: &str) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    unsigned.starts_with(|c: char| c.is_alphanumeric() || c == '/')
        && !text.ends_with([':', ' '])
        && !text.contains(": ")
        && !text.contains(" -")
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || " ./_-:@=+*%".contains(c))
}

fn suits_literal(text: &str) -> bool {
    let lines = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && !lines.is_empty()
        && lines.trim() == lines
        && !text
            .chars()
            .any(|c| c == '\u{feff}' || (c.is_control() && c != '\n'))
}
