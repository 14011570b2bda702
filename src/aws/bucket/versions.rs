//! Deletes objects with their old versions, as far as the bucket lets them go.

use std::collections::BTreeSet;

use aws_sdk_s3::Client;
use aws_sdk_s3::types::{Delete, ObjectIdentifier};

use super::Bucket;
use crate::aws::is_denied;
use crate::error::{Error, Result};
use crate::ui;

const KEYS_PER_DELETE: usize = 1000;
/// The id of the only version in a bucket that has never had versioning.
const UNVERSIONED: &str = "null";

struct Version {
    key: String,
    id: String,
    is_marker: bool,
    is_latest: bool,
}

/// What S3 would not let these credentials delete.
#[derive(Default)]
struct Denied {
    keys: BTreeSet<String>,
    reason: Option<Error>,
}

impl Bucket {
    /// Deletes these keys, as [`Self::delete_prefix`] does.
    pub async fn delete_all(&self, keys: &[String]) -> Result<()> {
        let keys: BTreeSet<&str> = keys.iter().map(String::as_str).collect();
        let (Some(first), Some(last)) = (keys.first(), keys.last()) else {
            return Ok(());
        };
        let shared = first.chars().zip(last.chars()).take_while(|(a, b)| a == b);
        let prefix: String = shared.map(|(c, _)| c).collect();
        let mut versions = self.versions(&prefix).await?;
        versions.retain(|version| keys.contains(version.key.as_str()));
        self.purge(&prefix, &versions).await
    }

    /// Deletes every version of every key that starts with `prefix`. Versions that Object Lock,
    /// MFA Delete or a policy protects stay, behind a delete marker.
    pub async fn delete_prefix(&self, prefix: &str) -> Result<()> {
        self.purge(prefix, &self.versions(prefix).await?).await
    }

    /// Fails if [`Self::delete_prefix`] could not find what to delete.
    pub async fn try_listing_versions(&self, prefix: &str) -> Result<()> {
        let request = |s3: Client| {
            let list = s3.list_object_versions().bucket(&self.name).prefix(prefix);
            list.max_keys(1).send()
        };
        self.call("s3:ListBucketVersions", prefix, request)
            .await
            .map(drop)
    }

    async fn versions(&self, prefix: &str) -> Result<Vec<Version>> {
        let mut all = Vec::new();
        let (mut after_key, mut after_version) = (None, None);
        loop {
            let request = |s3: Client| {
                let list = s3.list_object_versions().bucket(&self.name).prefix(prefix);
                list.set_key_marker(after_key.clone())
                    .set_version_id_marker(after_version.clone())
                    .send()
            };
            let page = self.call("s3:ListBucketVersions", prefix, request).await?;
            let contents = page.versions.into_iter().flatten();
            let contents = contents.map(|it| (it.key, it.version_id, it.is_latest, false));
            let markers = page.delete_markers.into_iter().flatten();
            let markers = markers.map(|it| (it.key, it.version_id, it.is_latest, true));
            all.extend(
                contents
                    .chain(markers)
                    .filter_map(|(key, id, is_latest, is_marker)| {
                        Some(Version {
                            key: key?,
                            id: id.unwrap_or_else(|| UNVERSIONED.to_owned()),
                            is_marker,
                            is_latest: is_latest == Some(true),
                        })
                    }),
            );
            if page.is_truncated != Some(true) {
                return Ok(all);
            }
            (after_key, after_version) = (page.next_key_marker, page.next_version_id_marker);
        }
    }

    async fn purge(&self, prefix: &str, versions: &[Version]) -> Result<()> {
        let by_id = |it: &Version| {
            ObjectIdentifier::builder()
                .key(&it.key)
                .version_id(&it.id)
                .build()
        };
        let contents = versions.iter().filter(|it| !it.is_marker);
        let named = contents.clone().map(by_id).collect::<Result<Vec<_>, _>>()?;
        let protected = self.delete_each(prefix, &named).await?;
        let stays = |it: &&Version| protected.keys.contains(&it.key);

        let visible = contents.clone().filter(stays).filter(|it| it.is_latest);
        let visible = visible.map(|it| ObjectIdentifier::builder().key(&it.key).build());
        let visible = visible.collect::<Result<Vec<_>, _>>()?;
        if let Some(reason) = self.delete_each(prefix, &visible).await?.reason {
            return Err(reason);
        }
        // Object Lock does not protect a marker, and without it a version that stays would be current again.
        let markers = versions.iter().filter(|it| it.is_marker && !stays(it));
        let markers = markers.map(by_id).collect::<Result<Vec<_>, _>>()?;
        self.delete_each(prefix, &markers).await?;

        if let Some(reason) = &protected.reason
            && contents.filter(stays).any(|it| it.id != UNVERSIONED)
        {
            ui::warn(format_args!(
                "the bucket keeps old versions of {} under {}, until you or a lifecycle rule remove them: {reason}",
                ui::count(protected.keys.len(), "deleted object"),
                self.url(prefix),
            ));
        }
        Ok(())
    }

    async fn delete_each(&self, prefix: &str, objects: &[ObjectIdentifier]) -> Result<Denied> {
        let mut denied = Denied::default();
        for objects in objects.chunks(KEYS_PER_DELETE) {
            let action = match objects[0].version_id {
                Some(_) => "s3:DeleteObjectVersion",
                None => "s3:DeleteObject",
            };
            let batch = Delete::builder().set_objects(Some(objects.to_vec()));
            let batch = batch.quiet(true).build()?;
            let request = |s3: Client| {
                let delete = s3.delete_objects().bucket(&self.name);
                delete.delete(batch.clone()).send()
            };
            // MFA Delete fails the whole call. For other refusals S3 answers 200, and lists the keys.
            let failures = match self.call(action, prefix, request).await {
                Ok(reply) => reply.errors.unwrap_or_default(),
                Err(error) if is_denied(&error) => {
                    denied.keys.extend(objects.iter().map(|it| it.key.clone()));
                    denied.reason = Some(error);
                    continue;
                }
                Err(error) => return Err(error),
            };
            for failure in failures {
                let [key, code, message] =
                    [failure.key, failure.code, failure.message].map(Option::unwrap_or_default);
                let error = Error::new(format!("{}: {action}: {code}: {message}", self.url(&key)));
                let error = error.with_code(code);
                if !is_denied(&error) {
                    return Err(error);
                }
                denied.keys.insert(key);
                denied.reason = Some(error);
            }
        }
        Ok(denied)
    }
}
