//! Keeps the state's copy current, and stops a state that a recovery has replaced.

use super::Session;
use crate::error::Result;
use crate::store::{CopyPlace, RECOVERED_ELSEWHERE};
use crate::{aws, ui};

fn place(session: &Session) -> Option<CopyPlace> {
    let (store, bucket) = session.node_store().ok()?;
    Some(CopyPlace::new(store, bucket))
}

/// A copy that cannot be written is no reason to leave a cluster half applied.
pub async fn save(session: &Session) -> Result<()> {
    let Some(place) = place(session) else {
        return Ok(());
    };
    match Box::pin(session.store.save_copy(&session.state, &place)).await {
        Err(error) if error.has_code(RECOVERED_ELSEWHERE) => return Err(error),
        // The first apply has yet to make the cluster's own bucket.
        Err(error) if error.has_code("NoSuchBucket") => {}
        Err(error) => ui::warn(format_args!(
            "the state's copy is out of date until an `update cluster --yes` writes it: {error}"
        )),
        Ok(()) => {}
    }
    Ok(())
}

pub async fn refuse_if_recovered(session: &Session) -> Result<()> {
    let Some(place) = place(session).filter(|_| !session.may_be_replaced) else {
        return Ok(());
    };
    match Box::pin(session.store.refuse_if_recovered(&session.state, &place)).await {
        // Another account's credentials get a clearer error from the command itself.
        Err(error) if aws::is_denied(&error) => {
            ui::warn(format_args!(
                "cannot check the state against its copy: {error}"
            ));
            Ok(())
        }
        checked => checked,
    }
}
