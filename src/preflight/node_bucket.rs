//! Whether the policies that we give the nodes' roles are enough to use a bucket.

use std::fmt;

use aws_config::SdkConfig;
use aws_sdk_kms::types::KeyMetadata;

use super::resource_policy::{ResourcePolicy, is_account};
use super::{Finding, Findings, Preflight};
use crate::aws::{self, Aws, Bucket, During, kms};
use crate::cluster::{Role, names};
use crate::error::Result;
use crate::resources::iam::role;
use crate::resources::storage::objects::ClusterKeys;

const KEY_USE: [&str; 2] = ["kms:Decrypt", "kms:GenerateDataKey"];

/// Why they may not be.
pub enum Obstacle {
    OtherAccount,
    /// The name of the bucket's KMS key, and the key if its policy could be read.
    Key(String, Option<Box<(KeyMetadata, ResourcePolicy)>>),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherAccount => f.write_str("is in another account"),
            Self::Key(name, _) => write!(
                f,
                "encrypts with {name}, whose policy is not seen to admit this account's roles"
            ),
        }
    }
}

fn if_allowed<T>(reply: Result<T>) -> Result<Option<T>> {
    match reply {
        Err(error) if aws::is_denied(&error) => Ok(None),
        reply => reply.map(Some),
    }
}

impl Obstacle {
    /// `root` is a prefix that the credentials may list.
    pub async fn find(
        config: &SdkConfig,
        account: &str,
        bucket: &Bucket,
        root: &str,
    ) -> Result<Option<Self>> {
        let (is_ours, key) =
            futures::join!(bucket.is_owned_by(account, root), bucket.default_key());
        if !is_ours? {
            return Ok(Some(Self::OtherAccount));
        }
        let Some(name) = if_allowed(key)?.flatten() else {
            return Ok(None);
        };
        let aws = Aws::new(config, &bucket.region());
        let read = match if_allowed(kms::customer_key(&aws, &name).await)? {
            Some(None) => return Ok(None),
            Some(Some(key)) if key.aws_account_id() == Some(account) => {
                let policy = if_allowed(ResourcePolicy::of_key(&aws, &key).await)?;
                policy.map(|policy| Box::new((key, policy)))
            }
            _ => None,
        };
        let is_open = |policy: &ResourcePolicy| {
            (KEY_USE.iter()).all(|action| policy.leaves_to_iam(account, action))
        };
        Ok((!read.as_ref().is_some_and(|it| is_open(&it.1))).then_some(Self::Key(name, read)))
    }

    /// For a role that is yet to be made, which a policy or a grant can admit only through its account.
    async fn is_sure(
        &self,
        preflight: &Preflight<'_>,
        config: &SdkConfig,
        bucket: &Bucket,
    ) -> Result<bool> {
        let identity = preflight.identity;
        let may_admit = |policy: &ResourcePolicy, action| {
            policy.may_admit(action, |name| is_account(name, &identity.account))
        };
        match self {
            Self::Key(_, None) => Ok(false),
            Self::Key(_, Some(read)) => {
                let (aws, root) = (Aws::new(config, &bucket.region()), identity.iam_arn("root"));
                Ok(!KEY_USE.iter().all(|action| may_admit(&read.1, action))
                    && !kms::has_grant_to(&aws, &read.0, &root).await?)
            }
            // S3 shows it only to the owner's account, whose credentials the state store can have.
            Self::OtherAccount => {
                let request = bucket.client().get_bucket_policy().bucket(bucket.name());
                let reply = aws::absent(request.send().await.during("s3:GetBucketPolicy"))?;
                let text = reply.and_then(|reply| reply.policy);
                let policy = serde_json::from_str(text.as_deref().unwrap_or("{}"))?;
                Ok(!may_admit(&ResourcePolicy(policy), "s3:GetObject"))
            }
        }
    }
}

/// Without `configBase`, a bucket with an obstacle is passed over. After the first apply it cannot change.
pub(super) async fn check(
    preflight: &Preflight<'_>,
    config: &SdkConfig,
    bucket: &Bucket,
) -> Findings {
    let (identity, root) = (preflight.identity, &preflight.store.root);
    let is_first_apply = preflight.created::<ClusterKeys>().next().is_some();
    if preflight.manifest.cluster.config_base.is_none() || !is_first_apply {
        return Ok(Vec::new());
    }
    let Some(obstacle) = Obstacle::find(config, &identity.account, bucket, root).await? else {
        return Ok(Vec::new());
    };
    let ours = [Role::ControlPlane, Role::Node].map(|it| names::instance_role(it, &identity.name));
    let mut new_roles = preflight.created::<role::Role>();
    let is_sure = new_roles.any(|new| ours.iter().any(|name| name == new.name))
        && matches!(obstacle.is_sure(preflight, config, bucket).await, Ok(true));
    let (name, account) = (bucket.name(), &identity.account);
    let can = if is_sure {
        "cannot"
    } else {
        "may not be able to"
    };
    let finding = Finding::new(
        format!("nodes {can} read their configuration in `configBase`, since {name} {obstacle}"),
        format!(
            "have its policy admit the roles of account {account} to s3://{name}/{root}, or remove `configBase`"
        ),
    );
    Ok(vec![finding.certain_if(is_sure)])
}
