//! Builds the tree of one document from the parser's events, within limits.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::sync::Arc;

use indexmap::IndexMap;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};

use super::node::{Entry, Layout, Node, Span, Value};

const MAX_DEPTH: usize = 64;
/// The bytes that the aliases of one file may add.
pub const ALIAS_BUDGET: usize = 4 << 20;
/// What a node counts against the budget, beside its text.
const NODE_WEIGHT: usize = 8;

pub struct Tree {
    pub root: Node,
    /// In the order of the text, each with the span of its `*name`.
    pub aliases: Vec<Node>,
    /// What is wrong without keeping the rest from being read.
    pub faults: Vec<Fault>,
}

#[derive(Debug, Clone)]
pub struct Fault {
    pub span: Span,
    pub message: String,
    pub hint: &'static str,
}

impl Fault {
    pub fn new(span: &Span, message: impl Into<String>, hint: &'static str) -> Self {
        Self {
            span: span.clone(),
            message: message.into(),
            hint,
        }
    }
}

/// Parses one document whose lines end in `\n`, and takes what its aliases add from the budget.
pub fn parse(text: &str, alias_budget: &mut usize) -> Result<Tree, Fault> {
    let characters = text.chars().enumerate();
    let extra_bytes = characters.flat_map(|(index, c)| repeat_n(index, c.len_utf8() - 1));
    let mut builder = Builder {
        text,
        events: Parser::new_from_str(text),
        extra_bytes: extra_bytes.collect(),
        alias_budget,
        anchors: HashMap::new(),
        aliases: Vec::new(),
        faults: Vec::new(),
    };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => {
                let node = builder.node(event, span, 0)?;
                if root.is_some() && !node.is_null() {
                    let message = "there is more than one document";
                    return Err(Fault::new(&node.span, message, "keep one of them"));
                }
                root.get_or_insert(node);
            }
        }
    }
    Ok(Tree {
        root: root.unwrap_or_else(|| Node::scalar("", false)),
        aliases: builder.aliases,
        faults: builder.faults,
    })
}

/// Parses one document that has no fault at all.
pub fn parse_valid(text: &str) -> Result<Tree, Fault> {
    let tree = parse(text, &mut { ALIAS_BUDGET })?;
    tree.faults.first().cloned().map_or(Ok(tree), Err)
}

struct Builder<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// For each byte beyond a character's first, that character's index.
    extra_bytes: Vec<usize>,
    alias_budget: &'a mut usize,
    anchors: HashMap<usize, Node>,
    aliases: Vec<Node>,
    faults: Vec<Fault>,
}

impl<'a> Builder<'a> {
    /// The parser counts characters, and a span bytes.
    fn offset(&self, marker: Marker) -> usize {
        let extra = self.extra_bytes.partition_point(|at| *at < marker.index());
        self.text.len().min(marker.index() + extra)
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Fault> {
        match self.events.next_event() {
            None => Ok((Event::StreamEnd, self.text.len()..self.text.len())),
            Some(Ok((event, span))) => {
                let start = self.offset(span.start);
                Ok((event, start..self.offset(span.end).max(start)))
            }
            Some(Err(error)) => {
                let at = self.offset(*error.marker());
                Err(syntax_fault(self.text, at, error.info()))
            }
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Fault> {
        if depth > MAX_DEPTH {
            return Err(too_deep(&span));
        }
        let is_map = matches!(event, Event::MappingStart(..));
        let (node, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, span, depth),
            Event::Scalar(text, style, anchor, tag) => {
                self.check_tag(tag.as_deref(), &span);
                let is_str = tag.is_some_and(|tag| tag.suffix == "str");
                let mut node = Node::scalar(text, is_str || style != ScalarStyle::Plain);
                node.span = span.start..span.start + written_length(&self.text[span], style);
                (node, anchor)
            }
            Event::SequenceStart(anchor, tag) | Event::MappingStart(anchor, tag) => {
                self.check_tag(tag.as_deref(), &span);
                (self.collection(is_map, span, depth)?, anchor)
            }
            _ => return Err(syntax_fault(self.text, span.start, "unexpected end")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn check_tag(&mut self, tag: Option<&Tag>, span: &Span) {
        if let Some(tag) = tag.filter(|tag| !tag.is_yaml_core_schema() || tag.suffix == "binary") {
            let message = format!("the YAML tag `!{}` is not supported", tag.suffix);
            let hint = "put a value that starts with `!` in quotes";
            self.faults.push(Fault::new(span, message, hint));
        }
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Node, Fault> {
        let Some(mut node) = self.anchors.get(&anchor).cloned() else {
            let hint = "move the alias out of the anchored value";
            return Err(Fault::new(&span, "an alias cannot contain itself", hint));
        };
        if depth + height(&node) > MAX_DEPTH {
            return Err(too_deep(&span));
        }
        let Some(left) = self.alias_budget.checked_sub(weight(&node)) else {
            let message = format!("aliases expand to more than {} MiB", ALIAS_BUDGET >> 20);
            return Err(Fault::new(&span, message, "use fewer aliases"));
        };
        *self.alias_budget = left;
        node.span = span;
        self.aliases.push(node.clone());
        Ok(node)
    }

    fn collection(&mut self, is_map: bool, open: Span, depth: usize) -> Result<Node, Fault> {
        let mut children: Vec<Node> = Vec::new();
        let close = loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
                break span;
            }
            let mut child = self.node(event, span, depth + 1)?;
            if is_map && children.len() % 2 == 1 && self.is_omitted(&child) {
                let key_end = children[children.len() - 1].span.end;
                let end = after_colon(self.text, key_end);
                child.span = end..end;
            }
            children.push(child);
        };
        let opening = skip_properties(&self.text[open.clone()]);
        let flow = opening.starts_with(if is_map { '{' } else { '[' });
        let content = match (children.first(), children.last()) {
            (Some(first), Some(last)) => first.span.start..last.span.end.max(first.span.start),
            _ => open.end..open.end,
        };
        let end = match self.text[close.start..].chars().next() {
            Some(bracket) if flow => close.start + bracket.len_utf8(),
            _ => content.end,
        };
        let value = if is_map {
            Value::Map(self.entries(children, flow), Layout { flow, content })
        } else {
            Value::List(children, Layout { flow, content })
        };
        Ok(Node {
            span: open.start.min(end)..end,
            value: Arc::new(value),
        })
    }

    /// Whether nothing stands for the value, in which case the parser gives it a neighbour's place.
    fn is_omitted(&self, node: &Node) -> bool {
        matches!(&*node.value, Value::Scalar { text, quoted: false } if text.is_empty())
            && !self.text[node.span.clone()].starts_with(['&', '*', '!'])
    }

    fn entries(&mut self, children: Vec<Node>, flow: bool) -> IndexMap<String, Entry> {
        let mut entries: IndexMap<String, Entry> = IndexMap::new();
        let mut has_merged = false;
        let mut children = children.into_iter();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            let Value::Scalar { text, quoted } = &*key.value else {
                let hint = "if this is a template, render it first; else put the value in quotes";
                let fault = Fault::new(&key.span, "a key must be text", hint);
                self.faults.push(fault);
                continue;
            };
            let is_merge = text == "<<" && !quoted;
            let is_repeat = if is_merge {
                std::mem::replace(&mut has_merged, true)
            } else {
                entries.get(text).is_some_and(|entry| !entry.merged)
            };
            if is_repeat {
                self.faults.push(duplicate(text, &key.span));
            } else if is_merge {
                self.merge(&value, &mut entries);
            } else {
                let entry = Entry {
                    key: key.span,
                    value,
                    merged: false,
                    flow,
                };
                entries.insert(text.clone(), entry);
            }
        }
        entries
    }

    fn merge(&mut self, sources: &Node, into: &mut IndexMap<String, Entry>) {
        for source in sources.items().unwrap_or(std::slice::from_ref(sources)) {
            let Some(entries) = source.entries() else {
                let hint = "write `<<: *name`, where `&name` marks a mapping";
                let fault = Fault::new(&source.span, "only a mapping can be merged", hint);
                self.faults.push(fault);
                continue;
            };
            for (key, entry) in entries {
                into.entry(key.clone()).or_insert_with(|| Entry {
                    merged: true,
                    ..entry.clone()
                });
            }
        }
    }
}

/// What a copy of the node counts against the budget.
fn weight(node: &Node) -> usize {
    let keys = node.entries().into_iter().flat_map(IndexMap::keys);
    let keys: usize = keys.map(|key| NODE_WEIGHT + key.len()).sum();
    let children: usize = node.children().map(weight).sum();
    NODE_WEIGHT + node.text().map_or(0, str::len) + keys + children
}

fn height(node: &Node) -> usize {
    node.children().map(height).max().map_or(0, |most| most + 1)
}

fn duplicate(key: &str, span: &Span) -> Fault {
    let hint = match key {
        "apiVersion" => "put a line with `---` between documents",
        "<<" => "merge several mappings with `<<: [*first, *second]`",
        _ => "keep one of the two",
    };
    let message = format!("duplicate key `{}`", key.escape_debug());
    Fault::new(span, message, hint)
}

fn too_deep(span: &Span) -> Fault {
    let message = format!("values are nested more than {MAX_DEPTH} deep");
    Fault::new(span, message, "check that this file is a manifest")
}

fn syntax_fault(text: &str, at: usize, info: &str) -> Fault {
    // The scanner reads brackets ahead, and so meets its own limit before we meet ours.
    if info.contains("recursion limit") {
        return too_deep(&(at..at));
    }
    let line = &text[line_start(text, at)..line_end(text, at)];
    let hint = if info.contains("unknown anchor") {
        "an alias needs its anchor earlier in the same document; put other values that start with `*` in quotes"
    } else if info.contains("tab") || line.contains('\t') {
        "indent with spaces, not tabs"
    } else if line.starts_with("```") {
        "remove the Markdown fence around the manifest"
    } else if text.contains('\u{a0}') {
        "the document has no-break spaces, as text copied from a web page often does; use ordinary ones"
    } else if line.contains("{{") {
        "if this is a template, render it first"
    } else {
        "check the indentation, quotes and brackets here and on the line before"
    };
    Fault::new(&(at..at), format!("invalid YAML: {info}"), hint)
}

/// The text after any anchor, tag and comment.
pub(super) fn skip_properties(mut text: &str) -> &str {
    while text.starts_with(['&', '!', '#']) {
        let is_comment = text.starts_with('#');
        let end = text.find(|c| c == '\n' || (c == ' ' && !is_comment));
        text = text[end.unwrap_or(text.len())..].trim_start();
    }
    text
}

/// The parser counts the blanks and comment after a quoted or block scalar as part of it.
fn written_length(source: &str, style: ScalarStyle) -> usize {
    let quote = match style {
        ScalarStyle::SingleQuoted => b'\'',
        ScalarStyle::DoubleQuoted => b'"',
        _ => return source.trim_end_matches([' ', '\n']).len(),
    };
    let bytes = source.as_bytes();
    let mut at = source.len() - skip_properties(source).len() + 1;
    while at < bytes.len() {
        match (quote, bytes[at], bytes.get(at + 1)) {
            (b'"', b'\\', _) | (b'\'', b'\'', Some(b'\'')) => at += 2,
            (_, byte, _) if byte == quote => return at + 1,
            _ => at += 1,
        }
    }
    source.len()
}

pub(super) fn after_colon(text: &str, key_end: usize) -> usize {
    let rest = text[key_end..].trim_start_matches([' ', '\t']);
    rest.strip_prefix(':')
        .map_or(key_end, |rest| text.len() - rest.len())
}

pub(super) fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

pub(super) fn line_end(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |end| at + end)
}
