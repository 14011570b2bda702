//! What is wrong with a document, by field, before it has a place in a file.

use super::yaml::{Fault, Span};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Severity {
    Error,
    Warning,
    Note,
}

/// A field that loading leaves out, which `--lenient` allows.
#[derive(Debug, Clone)]
pub(super) struct Dropped {
    /// The object that holds it, such as `Cluster.spec.subnets[]`.
    pub parent: String,
    pub key: String,
    pub is_unknown: bool,
    /// The first field inside it.
    pub inner: Option<String>,
}

impl Dropped {
    pub fn path(&self) -> String {
        format!("{}.{}", self.parent, self.key)
    }
}

#[derive(Debug, Clone)]
pub struct Problem {
    pub(super) severity: Severity,
    pub(super) path: String,
    /// Found from the path unless given.
    pub(super) span: Option<Span>,
    pub(super) message: String,
    pub(super) hint: Option<String>,
    pub(super) dropped: Option<Dropped>,
    pub(super) spares_stored: bool,
}

impl Problem {
    /// Says how to fix it.
    pub fn hint(&mut self, hint: impl Into<String>) -> &mut Self {
        self.hint = Some(hint.into());
        self
    }

    pub(super) fn at(&mut self, span: &Span) -> &mut Self {
        self.span = Some(span.clone());
        self
    }
}

/// The problems of one document. Paths start at its root: `spec.subnets[0].cidr`.
#[derive(Debug, Default)]
pub struct Problems(pub(super) Vec<Problem>);

impl Problems {
    pub fn error(&mut self, path: impl Into<String>, text: impl Into<String>) -> &mut Problem {
        self.add(Severity::Error, path.into(), text.into())
    }

    /// Only a warning in a stored document, which an error would close to every command.
    pub(super) fn error_unless_stored(&mut self, path: String, text: String) -> &mut Problem {
        let problem = self.error(path, text);
        problem.spares_stored = true;
        problem
    }

    pub fn warn(&mut self, path: impl Into<String>, text: impl Into<String>) -> &mut Problem {
        self.add(Severity::Warning, path.into(), text.into())
    }

    /// Said once, when a file is loaded.
    pub fn note(&mut self, path: impl Into<String>, text: impl Into<String>) -> &mut Problem {
        self.add(Severity::Note, path.into(), text.into())
    }

    pub(super) fn fault(&mut self, fault: Fault) {
        self.error("", fault.message)
            .at(&fault.span)
            .hint(fault.hint);
    }

    fn add(&mut self, severity: Severity, path: String, message: String) -> &mut Problem {
        let index = self.0.len();
        self.0.push(Problem {
            severity,
            path,
            span: None,
            message,
            hint: None,
            dropped: None,
            spares_stored: false,
        });
        &mut self.0[index]
    }
}

/// Names for a hint: `a, b, c`, cut short if there are many.
pub(super) fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 12;
    let mut names = names.into_iter();
    let shown = names.by_ref().take(SHOWN);
    let mut shown: Vec<String> = shown.map(|name| name.as_ref().to_owned()).collect();
    shown.extend(names.next().map(|_| "…".to_owned()));
    shown.join(", ")
}

/// A user's value for a message: on one line, and not too long.
pub(super) fn quoted(text: &str) -> String {
    const SHOWN: usize = 80;
    let shown: String = text.chars().take(SHOWN).collect();
    let more = if shown.len() < text.len() { "…" } else { "" };
    let shown = shown.escape_debug().to_string();
    format!(
        "`{}{more}`",
        shown.replace("\\\"", "\"").replace("\\'", "'")
    )
}
