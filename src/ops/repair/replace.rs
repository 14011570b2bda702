//! Gives a member an empty volume and a new instance, in its zone or in another.
//!
//! The new instance finds no data, removes its earlier self from etcd and joins as a learner
//! (`templates/node/lib/etcd.sh`). The old volume stays until it votes and serves.

use std::time::Duration;

use super::{Destination, Outcome, back_up, close, delete_volumes, look, show, voters};
use crate::error::{Error, Result};
use crate::ops::{Lock, Session, execute, interruptible, locked_if, rolling, update};
use crate::plan::repair;
use crate::plan::update::Repair;
use crate::ui::{self, Progress};
use crate::wait::Wait;

/// With a destination, moves the member there. `wait` is for the new instance.
pub async fn replace_volume(
    session: &mut Session,
    member: &str,
    destination: Option<&Destination>,
    options: &rolling::Options,
    wait: Duration,
    yes: bool,
) -> Result<Outcome> {
    let purpose = destination.map_or("replace volume", |_| "move member");
    locked_if(yes, session, purpose, async |session, lock| {
        let Some(repair) = plan(session, lock, member, destination, options).await? else {
            return Ok(Outcome::NothingToDo);
        };
        match lock {
            Some(lock) => Box::pin(apply(session, lock, member, repair, options, wait)).await,
            None => Ok(Outcome::Previewed),
        }
    })
    .await
}

/// None if the member is at its destination.
async fn plan(
    session: &mut Session,
    lock: Option<&Lock>,
    member: &str,
    destination: Option<&Destination>,
    options: &rolling::Options,
) -> Result<Option<Repair>> {
    session.refuse_if_stopped()?;
    let live = interruptible(lock, look(session)).await?;
    if let Some(to) = destination {
        let (manifest, state) = (&session.manifest, &session.state);
        let (documents, zone) = repair::moved(manifest, &state.documents, member, to)?;
        if repair::is_in_place(manifest, &state.pins, &live, member, &zone) {
            return Ok(None);
        }
        session.edit(documents)?;
    }
    let pins =
        repair::retire_for_replacement(&session.manifest, &session.state.pins, &live, member)?;
    (interruptible(lock, voters(session, &pins)).await?).check_replacement(member)?;
    let shown = show(session, lock, &pins, options, |planned, request| {
        planned.only_for_replacement(request, member)
    });
    shown.await.map(Some)
}

async fn apply(
    session: &mut Session,
    lock: &Lock,
    member: &str,
    Repair { planned, deletes }: Repair,
    options: &rolling::Options,
    wait: Duration,
) -> Result<Outcome> {
    let prepare = async {
        execute::reach_api(session, &planned.plan, options).await?;
        let options = back_up(session, options).await?;
        // A backup can take minutes.
        (voters(session, &planned.pins).await?).check_replacement(member)?;
        Ok(options)
    };
    let options = lock.interruptible(prepare).await?;
    Box::pin(update::apply(session, lock, planned, &options)).await?;
    if !lock
        .interruptible(is_refilled(session, member, wait))
        .await?
    {
        if wait.is_zero() {
            return Ok(Outcome::Unfinished);
        }
        let (name, wait) = (&session.state.name, humantime::format_duration(wait));
        let message =
            format!("member {member} does not serve after {wait}, so its old volume stays");
        return Err(Error::new(message)
            .hint(format!("`kedger validate cluster {name}` says why"))
            .hint("the same command goes on from here"));
    }
    ui::status(format_args!("Member {member} serves from its new volume."));
    let remaining = delete_volumes(session, lock, deletes).await?;
    close(session, lock, &[member.to_owned()], &remaining).await
}

async fn is_refilled(session: &Session, member: &str, limit: Duration) -> Result<bool> {
    let _progress = Progress::spinner(format!("Waiting for member {member}"));
    let mut wait = Wait::between(Duration::from_secs(1), Duration::from_secs(5));
    while !(voters(session, &session.state.pins).await?).is_refilled(member) {
        if !wait.pause_within(limit).await {
            return Ok(false);
        }
    }
    Ok(true)
}
