//! The cluster's keys in the node store, which a rotation alone writes a second time.

use crate::aws::{Condition, Put};
use crate::cluster::pki::{Keyring, Keys, Stage};
use crate::cluster::protocol::KEYS;
use crate::error::{Error, Result};
use crate::ops::{Lock, Session};

pub struct Stored {
    pub keys: Keys,
    etag: String,
}

impl Stored {
    pub async fn read(session: &Session) -> Result<Self> {
        let (store, bucket) = session.node_store()?;
        let (bytes, etag) = bucket.get(&store.key(KEYS)).await?.ok_or_else(|| {
            Error::new(format!("the node store lacks {KEYS}"))
                .hint("`kedger update cluster` says what to do")
        })?;
        let keys = Keys::from_bytes(&bytes)?;
        Ok(Self { keys, etag })
    }

    pub fn stage(&self) -> Option<Stage> {
        Some(self.keys.keyring().rotation.as_ref()?.stage)
    }

    /// Only over what was read, so that a run which has lost its lock cannot drop another's key.
    pub async fn change(
        &mut self,
        session: &Session,
        lock: &Lock,
        change: impl FnOnce(&mut Keyring) -> Result<()>,
    ) -> Result<()> {
        let keys = self.keys.changed(change)?;
        let (store, bucket) = session.node_store()?;
        let (key, unchanged) = (store.key(KEYS), Condition::Matches(self.etag.clone()));
        let put = bucket.put(&key, keys.to_bytes(), unchanged);
        let Put::Written { etag } = lock.interruptible(put).await? else {
            return Err(Error::new("someone else has changed the keys meanwhile"));
        };
        *self = Self { keys, etag };
        Ok(())
    }
}
