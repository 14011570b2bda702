//! Keeps edits and deletes apart: an edit comes first and stops the delete, or is refused.

use serde::{Deserialize, Serialize};

use super::changes::{CONFLICT, changes, label};
use super::save::{ATTEMPTS, conflict_with, too_busy};
use super::{State, Store};
use crate::error::{Error, Result};
use crate::spec::Document;

/// In the state from a delete's first write. It counts only while that command holds the lock.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Deleting {
    /// `Kind/name`. The Cluster stands for every document.
    document: String,
    by: String,
}

impl Deleting {
    /// The first document that is being deleted and that `new` changes otherwise.
    fn edited(&self, old: &[Document], new: &[Document]) -> Option<String> {
        let is_all = self
            .document
            .starts_with(&format!("{}/", Document::CLUSTER));
        let mut changes = changes(old, new).into_iter();
        let edit = changes.find(|it| is_all || (it.label == self.document && it.new.is_some()));
        edit.map(|change| change.label)
    }
}

impl Store {
    async fn live_holder(&self, cluster: &str) -> Result<Option<String>> {
        let holder = self.find_lock(cluster).await?.and_then(|lock| lock.holder);
        Ok(holder
            .filter(|it| !it.is_abandoned())
            .map(|it| it.to_string()))
    }

    /// For the lock's holder. Fails if the document has been edited since `state` was read.
    pub async fn begin_delete(&self, state: &State, document: &Document) -> Result<()> {
        let deleting = Deleting {
            document: label(document),
            by: self.live_holder(&state.name).await?.unwrap_or_default(),
        };
        let mut stored = state.clone();
        for _ in 0..ATTEMPTS {
            if let Some(edited) = deleting.edited(&state.documents, &stored.documents) {
                let error = format!("{edited} has been edited meanwhile, so nothing was deleted");
                return Err(conflict_with(&stored, Error::new(error)));
            }
            stored.deleting = Some(deleting.clone());
            if self.replace(stored).await?.is_some() {
                return Ok(());
            }
            stored = self.read_again(state).await?;
        }
        Err(too_busy(state))
    }

    /// Refuses an edit to what is being deleted. Returns the mark that the next revision carries.
    pub(super) async fn admit_edit(
        &self,
        stored: &State,
        documents: &[Document],
    ) -> Result<Option<Deleting>> {
        let Some(deleting) = &stored.deleting else {
            return Ok(None);
        };
        let remains = documents.iter().any(|it| label(it) == deleting.document);
        if !remains || self.live_holder(&stored.name).await?.as_ref() != Some(&deleting.by) {
            return Ok(None);
        }
        if deleting.edited(&stored.documents, documents).is_none() {
            return Ok(Some(deleting.clone()));
        }
        let Deleting { document, by } = deleting;
        Err(Error::new(format!("{document} is being deleted by {by}"))
            .with_code(CONFLICT)
            .hint(format!(
                "to stop that, interrupt it or run `kedger unlock cluster {} --yes`",
                stored.name
            )))
    }
}
