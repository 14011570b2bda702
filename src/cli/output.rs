//! Printing in the format that `-o` asks for.

use console::style;
use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::spec::{self, Document, yaml};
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
    /// `print_table` prints the value for people.
    pub fn print(
        self,
        value: &impl Serialize,
        print_table: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Table => print_table(),
            Self::Yaml => yaml::to_string(value).map(ui::data),
            Self::Json => ui::json(value),
        }
    }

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
