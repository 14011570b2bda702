//! Printing documents.

use console::style;
use serde_json::Value;

use crate::error::Result;
use crate::spec::{self, Document};
use crate::{store, ui};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Yaml,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DocumentFormat {
    Yaml,
    Json,
}

impl Format {
    pub fn for_documents(self) -> Option<DocumentFormat> {
        match self {
            Self::Table => None,
            Self::Yaml => Some(DocumentFormat::Yaml),
            Self::Json => Some(DocumentFormat::Json),
        }
    }
}

impl DocumentFormat {
    /// As in kops, JSON is a list unless there is just one document.
    pub fn print(self, documents: &[Document]) -> Result<()> {
        if self == Self::Yaml {
            ui::data(spec::join(documents));
            return Ok(());
        }
        let values = documents.iter().map(Document::to_value);
        match values.collect::<Result<Vec<Value>>>()?.as_slice() {
            [value] => ui::json(value),
            values => ui::json(&values),
        }
    }
}

/// Prints a unified diff of each document that differs.
pub fn print_diff(old: &[Document], new: &[Document]) {
    for change in store::changes(old, new) {
        let diff = change.unified_diff();
        let lines = diff.lines().map(|line| match line.chars().next() {
            Some('+') => style(line).green().to_string(),
            Some('-') => style(line).red().to_string(),
            Some('@') => style(line).cyan().to_string(),
            _ => line.to_owned(),
        });
        ui::data(lines.collect::<Vec<_>>().join("\n"));
    }
}
