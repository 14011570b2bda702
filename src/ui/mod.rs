//! All output. Data goes to stdout; everything else goes to stderr.

mod progress;

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use console::style;
use serde::Serialize;

use crate::error::{Error, Result};

pub use progress::Progress;

/// Prints data, ending it with a newline if it has none.
pub fn data(text: impl Display) {
    let text = text.to_string();
    let end = if text.ends_with('\n') { "" } else { "\n" };
    // A reader that went away, as `head` does, must not abort work in flight.
    let _ = write!(std::io::stdout().lock(), "{text}{end}");
}

pub fn json(value: &impl Serialize) -> Result<()> {
    data(serde_json::to_string_pretty(value)?);
    Ok(())
}

/// Lays out rows in columns under a header.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<String> {
    let mut table = tabwriter::TabWriter::new(Vec::new());
    writeln!(table, "{}", header.join("\t"))?;
    for row in rows {
        writeln!(table, "{}", row.join("\t"))?;
    }
    let text = String::from_utf8(table.into_inner()?)?;
    Ok(text
        .lines()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect())
}

/// Says what is happening, or what to do next.
pub fn status(text: impl Display) {
    progress::suspend(|| {
        let _ = writeln!(std::io::stderr().lock(), "{text}");
    });
}

pub fn note(text: impl Display) {
    status(format_args!(
        "{} {text}",
        style("note:").for_stderr().cyan().bold()
    ));
}

pub fn warn(text: impl Display) {
    status(format_args!(
        "{} {text}",
        style("warning:").for_stderr().yellow().bold()
    ));
}

pub fn error(error: &Error) {
    status(format_args!(
        "{} {error}",
        style("error:").for_stderr().red().bold()
    ));
    for hint in error.hints() {
        status(format_args!(
            "{} {hint}",
            style("hint:").for_stderr().cyan().bold()
        ));
    }
}

/// Asks a yes-or-no question. Anything but a yes, the end of input too, is a no.
pub fn confirm(question: impl Display) -> Result<bool> {
    let mut answer = String::new();
    progress::suspend(|| {
        let end = if std::io::stdin().is_terminal() {
            " "
        } else {
            "\n"
        };
        write!(std::io::stderr(), "{question} [y/N]{end}")?;
        std::io::stdin().read_line(&mut answer)
    })?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
