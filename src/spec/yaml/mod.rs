//! YAML as people write it, and as Kubernetes reads it. `saphyr-parser` does the syntax.
//!
//! The rest is ours because no crate gives the same results. saphyr's tree stops at the first
//! duplicate key and leaves merge keys alone. `serde_yaml` writes `yes` without quotes, which
//! Kubernetes reads as true. `yaml-edit` and `yamlpatch` refuse, or get wrong, edits through
//! aliases or between brackets.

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
