//! Keeps edits and deletes apart: an edit comes first and stops the delete, or is refused.

use serde::{Deserialize, Serialize};

use super::changes::changes;
use crate::spec::Document;

/// In the state from a delete's first write. It counts only while that command holds the lock.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct DeleteInProgress {
    /// `Kind/name`. The Cluster stands for every document.
    pub document: String,
    pub by: String,
}

impl DeleteInProgress {
    /// The first document that is being deleted and that `new` changes otherwise.
    pub fn edited(&self, old: &[Document], new: &[Document]) -> Option<String> {
        let is_all = matches!(self.document.split_once('/'), Some((Document::CLUSTER, _)));
        let mut changes = changes(old, new).into_iter();
        let edit = changes.find(|it| is_all || (it.label == self.document && it.new.is_some()));
        edit.map(|change| change.label)
    }
}
