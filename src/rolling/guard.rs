//! Holds the lock around a roll, and stops it cleanly. Any moment is safe to stop at.

use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Error, Result};
use crate::ops::Session;
use crate::store::Lease;

pub(super) const RESUME: &str = "run this again to go on, or undo its taints, cordons and surge with `kedger rolling-update cluster --abort --yes`";

pub async fn locked<T>(
    session: &mut Session,
    purpose: &str,
    work: impl AsyncFnOnce(&Session) -> Result<T>,
) -> Result<T> {
    let lease = session.lock(purpose).await?;
    let outcome = guarded(&lease, async {
        session.reload().await?;
        work(session).await
    })
    .await;
    lease.release().await;
    outcome
}

/// Runs the work until it ends, the user interrupts, or the lease is lost.
pub async fn guarded<T>(lease: &Lease, work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut cancelled = signal(SignalKind::terminate())?;
    tokio::select! {
        biased;
        lost = lease.lost() => Err(lost.hint(RESUME)),
        _ = tokio::signal::ctrl_c() => Err(Error::new("interrupted").hint(RESUME)),
        _ = cancelled.recv() => Err(Error::new("terminated").hint(RESUME)),
        outcome = Box::pin(work) => outcome,
    }
}
