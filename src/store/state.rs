//! A cluster's one stored object, and its format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fixed::FixedFields;
use super::{Pins, random_id};
use crate::env;
use crate::error::{Error, Result};
use crate::spec::Document;

/// Raise it with any change that an older version would misread, or drop when it writes.
const FORMAT: u32 = 1;

/// The code of the error for an object that was read but is damaged or of a newer format.
pub const UNREADABLE: &str = "UnreadableState";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub(super) format: u32,
    pub name: String,
    /// Tells this cluster's resources from those of any other with its name.
    pub id: String,
    /// Counts from 1. It is 0 until the cluster is first stored.
    pub revision: u64,
    pub author: String,
    pub time: Timestamp,
    /// What this revision changed.
    pub summary: String,
    pub documents: Vec<Document>,
    #[serde(default)]
    pub pins: Pins,
    #[serde(default)]
    pub(super) applied: FixedFields,
    #[serde(skip)]
    pub(super) etag: Option<String>,
}

impl State {
    /// A cluster that is not stored yet.
    pub fn new(name: &str) -> Self {
        Self {
            format: FORMAT,
            name: name.to_owned(),
            id: random_id(),
            revision: 0,
            author: env::author(),
            time: Timestamp::now(),
            summary: String::new(),
            documents: Vec::new(),
            pins: Pins::default(),
            applied: FixedFields::default(),
            etag: None,
        }
    }

    /// A cluster that is not stored yet, and was planned with this id.
    pub fn with_id(name: &str, id: &str) -> Result<Self> {
        if !is_id(id) {
            return Err(Error::new(format!("{id:?} is not a cluster id")));
        }
        Ok(Self {
            id: id.to_owned(),
            ..Self::new(name)
        })
    }

    pub fn is_stored(&self) -> bool {
        self.etag.is_some()
    }

    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Document> {
        self.documents.iter().filter(move |d| d.kind == kind)
    }

    pub fn group(&self, name: &str) -> Result<&Document> {
        let groups = || self.of_kind(Document::GROUP);
        groups().find(|group| group.name == name).ok_or_else(|| {
            let names: Vec<&str> = groups().map(|group| group.name.as_str()).collect();
            Error::new(format!(
                "cluster {} has no instance group {name:?}",
                self.name
            ))
            .hint(format!("it has {}", names.join(", ")))
        })
    }

    pub(super) fn followed_by(&self, documents: Vec<Document>, summary: String) -> Self {
        Self {
            revision: self.revision + 1,
            author: env::author(),
            time: Timestamp::now(),
            summary,
            documents,
            ..self.clone()
        }
    }

    pub(super) fn decode(name: &str, bytes: &[u8], etag: String) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let damaged = |why: &dyn std::fmt::Display| {
            Error::new(format!("the state is damaged: {why}"))
                .with_code(UNREADABLE)
                .hint("put back an earlier version of that object, or a copy from _kedger/history/")
        };
        let Header { format } = serde_json::from_slice(bytes).map_err(|why| damaged(&why))?;
        if format > FORMAT {
            return Err(Error::new(format!(
                "the state has format {format}, and this kedger reads up to format {FORMAT}"
            ))
            .with_code(UNREADABLE)
            .hint("a newer kedger wrote it: upgrade"));
        }
        let state: Self = serde_json::from_slice(bytes).map_err(|why| damaged(&why))?;
        // A copied object would give two names one id, and so one set of resources.
        if state.name != name {
            return Err(damaged(&format_args!("it is cluster {}'s", state.name)));
        }
        if !is_id(&state.id) {
            return Err(damaged(&"its id is not 16 hex digits"));
        }
        Ok(Self {
            etag: Some(etag),
            ..state
        })
    }
}

fn is_id(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|c| c.is_ascii_hexdigit())
}
