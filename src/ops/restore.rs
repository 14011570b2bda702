//! Brings etcd's data back: one member's from the others, or everyone's from a backup.
//!
//! The members do the work (`templates/node/lib/etcd.sh`). We give them empty volumes where theirs
//! are gone, name the backup in S3, and wait for their word.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::backups::{self, Backup, TIME_FORMAT};
use super::{Hold, Session, fleet, locked, update};
use crate::aws::{self, Condition, During, Listing};
use crate::error::{Error, Result};
use crate::names::NodeStore;
use crate::resources::volume::is_alive;
use crate::ui::{self, Progress};

/// Names the life of the etcd cluster that members should run, and the backup that it starts from.
const GENERATION: &str = "etcd/generation";
/// Followed by a generation's id, once it has had a quorum.
const STARTED: &str = "etcd/started/";
/// Followed by a member. It holds the generation in which that member last finished booting.
const READY: &str = "etcd/ready/";
/// A restored revision follows the clock, at a rate that etcd's writes cannot reach.
const REVISIONS_A_SECOND: i64 = 100_000;

/// Volume ids, by member.
type Volumes = BTreeMap<String, String>;

pub struct Options {
    /// Without one, the lost members are filled by the others.
    pub backup: Option<String>,
    pub yes: bool,
    pub wait: Duration,
}

/// Whether there is anything to do.
pub async fn run(session: &mut Session, options: &Options) -> Result<bool> {
    if !options.yes {
        return restore(session, options, None).await;
    }
    locked(session, "restore", async |session, hold| {
        restore(session, options, Some(hold)).await
    })
    .await
}

/// Without the lock, only says what would happen.
async fn restore(session: &mut Session, options: &Options, hold: Option<&Hold>) -> Result<bool> {
    let volumes = volumes(session).await?;
    let members: Vec<String> = volumes.keys().cloned().collect();
    let lost = lost_members(session, &volumes).await?;
    // A run that was killed may have left a new volume unpinned.
    let must_apply = !lost.is_empty() || volumes != session.state.pins.etcd_volumes;
    let backup = match &options.backup {
        Some(id) => Some(chosen(session, id).await?),
        None if !must_apply => return Ok(false),
        None => {
            check_quorum(session, lost.len(), members.len())?;
            None
        }
    };
    describe(session, backup.as_ref(), &volumes, &lost);
    let update = update::Options {
        forget_volumes: lost.clone(),
        ..Default::default()
    };
    let Some(hold) = hold else {
        if must_apply {
            Box::pin(update::run(session, &update)).await?;
        }
        return Ok(true);
    };

    // The backup is named first, so that after a kill no empty volume waits for peers that are gone.
    let prepare = async {
        if let Some(backup) = &backup {
            backups::verify(session, backup).await?;
            start_generation(session, backup, &members).await?;
        }
        retire(session, &lost).await
    };
    hold.guarded(prepare).await?;
    if must_apply {
        let update = update::Options {
            yes: true,
            hold: Some(hold),
            ..update
        };
        Box::pin(update::run(session, &update)).await?;
    }
    let awaited = match backup {
        Some(_) => members,
        None => lost,
    };
    if !options.wait.is_zero() {
        hold.guarded(await_members(session, awaited, options.wait))
            .await?;
    }
    Ok(true)
}

/// As the members know them. Unlike a pin, a lost volume stays there until it has a successor.
async fn volumes(session: &Session) -> Result<Volumes> {
    let discovery = read(session, NodeStore::DISCOVERY).await?;
    let lines = discovery.iter().flat_map(|text| text.lines());
    let told = lines.filter_map(|line| line.strip_prefix("etcd-volume ")?.split_once(' '));
    let mut volumes = session.state.pins.etcd_volumes.clone();
    volumes.extend(told.map(|(member, id)| (member.to_owned(), id.to_owned())));
    if volumes.is_empty() {
        let name = &session.state.name;
        let error = Error::new(format!("cluster {name} has never had an etcd volume"));
        return Err(error.hint(format!("run `kedger update cluster {name} --yes`")));
    }
    Ok(volumes)
}

async fn lost_members(session: &Session, volumes: &Volumes) -> Result<Vec<String>> {
    let request = session.aws.ec2().describe_volumes();
    let request = request.filters(aws::filter("volume-id", volumes.values().cloned()));
    let mut found = request.all().await?;
    found.retain(is_alive);
    let is_lost = |id: &str| found.iter().all(|volume| volume.volume_id() != Some(id));
    let lost = volumes.iter().filter(|(_, id)| is_lost(id));
    Ok(lost.map(|(member, _)| member.clone()).collect())
}

async fn chosen(session: &Session, id: &str) -> Result<Backup> {
    let name = &session.state.name;
    backups::find(session, id).await?.ok_or_else(|| {
        Error::new(format!("cluster {name} has no backup {id:?}"))
            .hint(format!("`kedger get backups {name}` lists them"))
    })
}

fn check_quorum(session: &Session, lost: usize, all: usize) -> Result<()> {
    let name = &session.state.name;
    if 2 * lost < all {
        return Ok(());
    }
    Err(Error::new(format!(
        "etcd has lost {lost} of {}, which leaves no quorum to copy from",
        ui::count(all, "volume")
    ))
    .hint(format!(
        "run `kedger restore cluster {name} --backup ID --yes`; `kedger get backups {name}` lists the ids"
    )))
}

fn describe(session: &Session, backup: Option<&Backup>, volumes: &Volumes, lost: &[String]) {
    if let Some(backup) = backup {
        ui::data(format_args!(
            "Restore cluster {} to the backup {}, which is {} old.",
            session.state.name,
            backup.id,
            backups::rough(backup.age())
        ));
        ui::data("  The API stops until the members have started from it.");
    }
    for (member, volume) in volumes {
        if lost.contains(member) {
            ui::data(format_args!(
                "  Member {member} has lost {volume}: it gets an empty volume and a new instance."
            ));
        } else if backup.is_some() {
            ui::data(format_args!(
                "  Member {member} first stores its data as the backup <time>-replaced-{member}."
            ));
        }
    }
}

async fn read(session: &Session, key: &str) -> Result<Option<String>> {
    let (store, bucket) = session.node_store()?;
    let found = bucket.get(&store.key(key)).await?;
    Ok(found.map(|(bytes, _)| String::from_utf8_lossy(&bytes).into_owned()))
}

fn generation_id(generation: &str) -> Option<&str> {
    generation.lines().find_map(|line| line.strip_prefix("id "))
}

/// Goes on with the same restore if an earlier run left it unfinished.
async fn start_generation(session: &Session, backup: &Backup, members: &[String]) -> Result<()> {
    let source = format!("founders {}\nbackup {}\n", members.join(" "), backup.id);
    if let Some(current) = read(session, GENERATION).await?
        && current.ends_with(&source)
        && let Some(id) = generation_id(&current)
        && read(session, &format!("{STARTED}{id}")).await?.is_none()
    {
        return Ok(());
    }
    let now = Timestamp::now();
    let generation = format!(
        "id restored-{}-{:04x}\nrevision {}\n{source}",
        now.strftime(TIME_FORMAT),
        fastrand::u16(..),
        now.as_second() * REVISIONS_A_SECOND
    );
    let (store, bucket) = session.node_store()?;
    let key = store.key(GENERATION);
    bucket
        .put(&key, generation.into(), Condition::Always)
        .await
        .map(drop)
}

/// An instance whose volume was torn from it would go on holding the dead mount.
async fn retire(session: &Session, lost: &[String]) -> Result<()> {
    if lost.is_empty() {
        return Ok(());
    }
    let members = session.manifest.cluster.etcd_members().iter();
    let members: Vec<_> = members
        .filter(|member| lost.contains(&member.name))
        .collect();
    let (store, bucket) = session.node_store()?;
    for (group, instance) in fleet::read(session).await?.instances() {
        if members
            .iter()
            .any(|member| member.instance_group == group.name)
        {
            ui::status(format_args!(
                "Terminating {} of {}",
                instance.id, group.name
            ));
            let request = session
                .aws
                .ec2()
                .terminate_instances()
                .instance_ids(&instance.id);
            request.send().await.during("ec2:TerminateInstances")?;
        }
    }
    for member in lost {
        bucket
            .delete(&store.key(&format!("{READY}{member}")))
            .await?;
    }
    Ok(())
}

async fn await_members(session: &Session, mut waiting: Vec<String>, wait: Duration) -> Result<()> {
    let (progress, start) = (Progress::spinner(""), Instant::now());
    loop {
        let generation = read(session, GENERATION).await?.unwrap_or_default();
        for member in std::mem::take(&mut waiting) {
            match read(session, &format!("{READY}{member}")).await? {
                Some(id) if generation_id(&generation) == Some(id.trim()) => {
                    ui::status(format_args!("Member {member} is ready."));
                }
                _ => waiting.push(member),
            }
        }
        if waiting.is_empty() {
            return Ok(());
        }
        let names = waiting.join(", ");
        if start.elapsed() >= wait {
            let (name, wait) = (&session.state.name, humantime::format_duration(wait));
            return Err(Error::new(format!("not ready after {wait}: member {names}")).hint(format!(
                "they go on by themselves: follow them with `kedger validate cluster {name} --wait 10m`"
            )));
        }
        progress.set_message(format!("Waiting for member {names}"));
        sleep(Duration::from_secs(2)).await;
    }
}
