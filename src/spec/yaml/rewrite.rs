//! Changes one value in a document's text and leaves every other byte.

use serde_json::Value as Json;

use super::emit::{self, Style};
use super::node::{Node, Span, Value};
use super::parse::{Tree, after_colon, line_end, line_start, parse_valid, skip_properties};
use crate::error::{Context, Error, Result};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// Sets the value at a path, making what is missing on the way. An index one past the end appends.
pub fn set(text: &str, path: &[Step], value: &Node) -> Result<String> {
    let mut expected = parse(text)?.root.to_texts();
    let mut slot = &mut expected;
    for step in path {
        slot = descend(slot, step)?;
    }
    *slot = value.to_texts();
    rewrite(text, &expected, |text, root| {
        let mut place = Place::root(root);
        for (depth, step) in path.iter().enumerate() {
            match place.child(text, step) {
                Some(child) if !child.merged || depth + 1 < path.len() => place = child,
                _ => return Some(place.insert(text, &nested(&path[depth..], value))),
            }
        }
        Some(place.replace(text, value))
    })
}

/// Removes the value at a path that exists.
pub fn remove(text: &str, path: &[Step]) -> Result<String> {
    let (last, parents) = path.split_last().context("the path is empty")?;
    let mut expected = parse(text)?.root.to_texts();
    match (parents.iter().try_fold(&mut expected, descend)?, last) {
        (Json::Object(fields), Step::Key(key)) => drop(fields.shift_remove(key)),
        (Json::Array(items), Step::Index(at)) if *at < items.len() => drop(items.remove(*at)),
        _ => return Err(Error::new("there is nothing at that path")),
    }
    rewrite(text, &expected, |text, root| {
        let mut places = parents.iter();
        let parent = places.try_fold(Place::root(root), |at, step| at.child(text, step))?;
        let child = parent.child(text, last)?;
        Some(match &*parent.node.value {
            Value::Map(entries, _) if entries.len() == 1 => parent.replace(text, &Node::map([])),
            Value::List(items, _) if items.len() == 1 => parent.replace(text, &Node::list(vec![])),
            _ => child.remove(text),
        })
    })
}

fn descend<'a>(json: &'a mut Json, step: &Step) -> Result<&'a mut Json> {
    if json.is_null() {
        *json = match step {
            Step::Key(_) => Json::Object(Default::default()),
            Step::Index(_) => Json::Array(Vec::new()),
        };
    }
    match (json, step) {
        (Json::Object(fields), Step::Key(key)) => Ok(fields.entry(key).or_insert(Json::Null)),
        (Json::Array(items), Step::Index(index)) => {
            let length = items.len();
            if *index == length {
                items.push(Json::Null);
            }
            items.get_mut(*index).ok_or_else(|| {
                Error::new(format!("the list has no item {index}"))
                    .hint(format!("items count from 0, and [{length}] adds one"))
            })
        }
        (Json::Array(_), Step::Key(key)) => Err(Error::new(format!("a list has no field `{key}`"))
            .hint("choose an item with [0], or all of them with [*]")),
        (_, Step::Key(key)) => Err(Error::new(format!("the value has no field `{key}`"))),
        (_, Step::Index(_)) => Err(Error::new("only a list takes an index")),
    }
}

/// Applies a change, and proves by parsing the result that it changed nothing else.
fn rewrite(
    text: &str,
    expected: &Json,
    change: impl Fn(&str, &Node) -> Option<String>,
) -> Result<String> {
    let attempt = |text: &str| change(text, &parse(text).ok()?.root);
    let is_right = |text: &String| parse(text).is_ok_and(|tree| tree.root.to_texts() == *expected);
    if let Some(changed) = attempt(text).filter(is_right) {
        return Ok(changed);
    }
    // The value is shared through an alias. A key can also hide others that merges bring in.
    let first = attempt(&without_aliases(text)?);
    std::iter::successors(first, |text| attempt(text))
        .take(4)
        .find(is_right)
        .ok_or_else(|| {
            Error::new("that cannot be changed without disturbing the text around it")
                .hint("make this change in an editor")
        })
}

pub(super) fn parse(text: &str) -> Result<Tree> {
    parse_valid(text).map_err(|fault| {
        let line = text[..fault.span.start].matches('\n').count() + 1;
        Error::new(format!("line {line}: {}", fault.message))
    })
}

fn without_aliases(text: &str) -> Result<String> {
    let (mut expanded, mut done) = (String::new(), 0);
    for alias in parse(text)?.aliases {
        expanded += &text[done..alias.span.start];
        expanded += &emit::flow(&alias);
        done = alias.span.end;
    }
    Ok(expanded + &text[done..])
}

fn nested(path: &[Step], value: &Node) -> Node {
    let wrap = |inner, step: &Step| match step {
        Step::Key(key) => Node::map([(key.clone(), inner)]),
        Step::Index(_) => Node::list(vec![inner]),
    };
    path.iter().rev().fold(value.clone(), wrap)
}

/// A value and what introduces it.
struct Place<'a> {
    node: &'a Node,
    /// The key with its colon, or the dash. Empty for an item between brackets.
    lead: Span,
    under_key: bool,
    flow: bool,
    merged: bool,
}

impl<'a> Place<'a> {
    fn root(node: &'a Node) -> Self {
        Self {
            node,
            lead: 0..0,
            under_key: false,
            flow: false,
            merged: false,
        }
    }

    fn child(&self, text: &str, step: &Step) -> Option<Self> {
        match (&*self.node.value, step) {
            (Value::Map(entries, _), Step::Key(key)) => entries.get(key).map(|entry| Self {
                node: &entry.value,
                lead: entry.key.start..after_colon(text, entry.key.end),
                under_key: true,
                flow: entry.flow,
                merged: entry.merged,
            }),
            (Value::List(items, layout), Step::Index(index)) => {
                let node = items.get(*index)?;
                let lead = if layout.flow {
                    node.span.start..node.span.start
                } else {
                    let before = index.checked_sub(1).map(|before| items[before].span.end);
                    let dash = next_token(text, before.unwrap_or(self.lead.end));
                    text[dash..].starts_with('-').then_some(dash..dash + 1)?
                };
                Some(Self {
                    lead,
                    flow: layout.flow,
                    ..Self::root(node)
                })
            }
            _ => None,
        }
    }

    /// Adds the one entry or item of `addition` at the end of this collection.
    fn insert(&self, text: &str, addition: &Node) -> String {
        let (layout, first) = match &*self.node.value {
            Value::Map(entries, layout) if !entries.is_empty() => (layout, layout.content.start),
            Value::List(items, layout) if !items.is_empty() => {
                (layout, next_token(text, self.lead.end))
            }
            _ => return self.replace(text, addition),
        };
        let end = layout.content.end;
        if layout.flow {
            let added = format!(", {}", emit::flow_children(addition));
            return splice(text, end..end, &added);
        }
        let end = line_end(text, end);
        let added = Style::Edited.children(addition, column(text, first));
        splice(text, end..end, &added)
    }

    fn replace(&self, text: &str, value: &Node) -> String {
        let old = self.node.span.clone();
        let was_bracketed = match &*self.node.value {
            Value::Map(_, layout) | Value::List(_, layout) => {
                layout.flow && !layout.content.is_empty()
            }
            Value::Scalar { .. } => false,
        };
        if self.flow || was_bracketed {
            let gap = if old.is_empty() { " " } else { "" };
            return splice(text, old, &format!("{gap}{}", emit::flow(value)));
        }
        let lead_line_end = line_end(text, self.lead.end);
        let old_end = old.end.max(self.lead.end);
        let rest_of_line = if old_end <= lead_line_end {
            &text[old_end..lead_line_end]
        } else {
            &text[self.lead.end..lead_line_end]
        };
        let comment = Some(rest_of_line).filter(|rest| rest.trim_start().starts_with('#'));
        let (head, body) =
            Style::Edited.block(value, column(text, self.lead.start), self.under_key);
        let new = format!("{head}{}{body}", comment.unwrap_or_default());
        splice(text, self.lead.end..line_end(text, old_end), &new)
    }

    fn remove(&self, text: &str) -> String {
        let (start, end) = (self.lead.start, self.node.span.end.max(self.lead.end));
        let after_spaces = |at: usize| text.len() - text[at..].trim_start_matches(' ').len();
        let span = if self.flow {
            let next = next_token(text, end);
            match text[..start].trim_end_matches(' ').strip_suffix(',') {
                _ if text[next..].starts_with(',') => start..after_spaces(next + 1),
                Some(before) => before.len()..end,
                None => start..end,
            }
        } else {
            let next_line = (line_end(text, end) + 1).min(text.len());
            let line = line_start(text, start);
            if text[line..start].trim().is_empty() {
                line..next_line
            } else {
                // The first key of a list item leaves its dash to the next.
                start..after_spaces(next_line)
            }
        };
        splice(text, span, "")
    }
}

fn splice(text: &str, span: Span, new: &str) -> String {
    [&text[..span.start], new, &text[span.end..]].concat()
}

fn column(text: &str, at: usize) -> usize {
    at - line_start(text, at)
}

/// Skips blanks, comments, anchors and tags.
fn next_token(text: &str, from: usize) -> usize {
    text.len() - skip_properties(text[from..].trim_start()).len()
}
