//! etcd's backups. Its leader takes them (`templates/node/bin/backup`); we ask and list through S3,
//! so none of this needs the API server.

use std::io::Write;
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use flate2::write::GzDecoder;
use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Session;
use crate::aws::{Bucket, Condition, During};
use crate::cluster::protocol::{self, BACKUP_REPLACED, BACKUP_REQUEST, BACKUP_SUFFIX, BACKUPS};
use crate::error::{Context, Error, Result};
use crate::ui::{self, Progress};
use crate::wait::Wait;

pub const PATIENCE: Duration = Duration::from_mins(5);
/// What a late backup is allowed beyond two intervals, for a leader that is being replaced.
const GRACE: Duration = Duration::from_mins(10);

#[derive(Debug, Clone, Copy)]
pub enum Reason {
    Manual,
    BeforeRoll,
    BeforeStop,
    BeforeRepair,
}

#[derive(Debug, Clone, Serialize)]
pub struct Backup {
    /// `<time>-<reason>`.
    pub id: String,
    pub time: Timestamp,
    pub reason: String,
    pub bytes: u64,
    pub url: String,
    #[serde(skip)]
    key: String,
}

impl Backup {
    /// A member's database file as a restore found it, which has no snapshot's hash.
    fn is_replaced_data(&self) -> bool {
        self.reason.starts_with(BACKUP_REPLACED)
    }

    pub fn age(&self) -> Duration {
        let age = Timestamp::now().duration_since(self.time);
        Duration::try_from(age).unwrap_or_default()
    }
}

/// Oldest first.
pub async fn list(session: &Session) -> Result<Vec<Backup>> {
    starting_with(session, "").await
}

pub async fn find(session: &Session, id: &str) -> Result<Option<Backup>> {
    let found = starting_with(session, id).await?;
    Ok(found.into_iter().find(|backup| backup.id == id))
}

async fn starting_with(session: &Session, start: &str) -> Result<Vec<Backup>> {
    let (store, bucket) = session.node_store()?;
    let prefix = store.key(BACKUPS);
    let objects = bucket.list(&format!("{prefix}{start}")).await?;
    let backups = objects.into_iter().filter_map(|object| {
        let id = (object.key.strip_prefix(&prefix)?).strip_suffix(BACKUP_SUFFIX)?;
        let (time, reason) = protocol::parse_backup_id(id)?;
        Some(Backup {
            id: id.to_owned(),
            time,
            reason: reason.to_owned(),
            bytes: object.size,
            url: format!("s3://{}/{}", bucket.name(), object.key),
            key: object.key.clone(),
        })
    });
    Ok(backups.collect())
}

/// Has etcd's leader take a backup, and waits for it.
pub async fn take_within(session: &Session, reason: Reason, patience: Duration) -> Result<Backup> {
    let (store, bucket) = session.node_store()?;
    let request = store.key(BACKUP_REQUEST);
    let reason = match reason {
        Reason::Manual => "manual",
        Reason::BeforeRoll => "before-roll",
        Reason::BeforeStop => "before-stop",
        Reason::BeforeRepair => "before-repair",
    };
    let id = protocol::backup_id(Timestamp::now(), reason);
    let _progress = Progress::spinner("Backing etcd up");
    let look = async || {
        if let Some(backup) = find(session, &id).await? {
            return Ok(Break(backup));
        }
        // There is one place for a request, so ours waits while another's is in it.
        let vacancy = match bucket.get(&request).await? {
            None => Some(Condition::Absent),
            Some((asked, etag)) => asked.is_empty().then_some(Condition::Matches(etag)),
        };
        if let Some(condition) = vacancy {
            let _ = bucket.put(&request, id.clone().into(), condition).await?;
        }
        Ok(Continue(()))
    };
    // Never less than a second, so that the next backup gets another id.
    let wait = Wait::every(Duration::from_secs(1));
    if let Break(backup) = wait.until(patience, look).await? {
        return Ok(backup);
    }
    withdraw(&bucket, &request, &id).await?;
    let (name, patience) = (&session.state.name, humantime::format_duration(patience));
    Err(Error::new(format!("etcd took no backup within {patience}"))
        .hint(format!(
            "that takes a quorum of its members: see `kedger validate cluster {name}`"
        ))
        .hint("on the control plane, `journalctl -u kedger-backup` has any error"))
}

/// Left alone, a request would be served at some later time under this time's name.
async fn withdraw(bucket: &Bucket, request: &str, id: &str) -> Result<()> {
    if let Some((asked, etag)) = bucket.get(request).await?
        && asked == id.as_bytes()
    {
        bucket.delete_if_unchanged(request, &etag).await?;
    }
    Ok(())
}

/// Says so if the schedule is not being kept.
pub async fn overdue(session: &Session) -> Result<Option<String>> {
    let etcd = session.manifest.cluster.etcd();
    let interval = (etcd.context("there is no etcd")?.settings.manager).interval();
    let backups = list(session).await?;
    let newest = backups.iter().rfind(|backup| !backup.is_replaced_data());
    Ok(match newest.map(Backup::age) {
        None => Some("etcd has no backup".to_owned()),
        Some(age) if age > 2 * interval + GRACE => Some(format!(
            "etcd's newest backup is {} old, and one is due every {}",
            rough(age),
            humantime::format_duration(interval)
        )),
        Some(_) => None,
    })
}

/// In the largest unit of which it has two.
pub fn rough(age: Duration) -> String {
    let seconds = age.as_secs() as usize;
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let fitting = units.into_iter().find(|(length, _)| seconds >= 2 * length);
    let (length, unit) = fitting.unwrap_or((1, "second"));
    ui::count(seconds / length, unit)
}

/// Reads a backup through, so that no member is stopped for one that etcd would reject.
pub async fn verify(session: &Session, backup: &Backup) -> Result<()> {
    let (_, bucket) = session.node_store()?;
    let _progress = Progress::spinner(format!("Checking {}", backup.id));
    let request = bucket.client().get_object().bucket(bucket.name());
    let reply = request.key(&backup.key).send().await;
    let mut body = reply.during("s3:GetObject").context(&backup.url)?.body;
    let damaged = |error: Error| {
        error
            .prefixed(format_args!("the backup {} is damaged", backup.id))
            .hint("nothing was changed; `kedger get backups` lists the others")
    };
    let mut unpacked = GzDecoder::new(Snapshot::default());
    while let Some(chunk) = body.try_next().await.context(&backup.url)? {
        let written = unpacked.write_all(&chunk);
        written.map_err(|error| damaged(error.into()))?;
    }
    let snapshot = unpacked.finish().map_err(|error| damaged(error.into()))?;
    if !backup.is_replaced_data() && !snapshot.matches_its_digest() {
        return Err(damaged(Error::new("it does not match its own hash")));
    }
    Ok(())
}

/// etcd's snapshot is its database, followed by the database's SHA-256.
#[derive(Default)]
struct Snapshot {
    database: Sha256,
    tail: Vec<u8>,
}

impl Snapshot {
    fn matches_its_digest(self) -> bool {
        self.database.finalize()[..] == self.tail[..]
    }
}

impl Write for Snapshot {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.tail.extend(bytes);
        let passed = self.tail.len().saturating_sub(32);
        self.database.update(self.tail.drain(..passed));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
