//! YAML as people write it, and as Kubernetes reads it. `saphyr-parser` does the syntax.
//!
//! The tree is ours, since saphyr's stops at the first duplicate key and leaves merge keys alone.
//! So is the writer, since `serde_yaml` leaves `yes` without quotes, which Kubernetes reads as true.
//! Edits use both, so that they read and quote a value exactly as loading and rendering do.

mod emit;
mod node;
mod parse;
mod rewrite;
mod scalar;
#[cfg(test)]
pub mod tests;
mod update;

pub use emit::{as_key, inline, one_line, to_string, to_text};
pub use node::{Entry, Node, Span};
pub use parse::{ALIAS_BUDGET, Fault, parse, parse_valid};
pub use rewrite::{Step, remove, set};
pub use scalar::{boolean, number};
pub use update::{read, update};
