//! Refuses launch templates from which the account's own settings and keys would let nothing launch.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use crate::aws::kms::{self, KeyPolicy};
use crate::aws::{self, Aws, During};
use crate::cluster::names::Identity;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::resources::Variant;
use crate::resources::compute::launch_template::{Disk, LaunchTemplate};

const SCALING_ROLE: &str =
    "role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling";

/// Looks only at what the plan adds. Returns a note for each check that is not allowed.
pub async fn check(aws: &Aws, identity: &Identity, plan: &Plan) -> Result<Vec<String>> {
    let changing = |field: &'static str| {
        let changes = plan.changes.iter().filter(move |it| it.diff.has(field));
        changes.filter_map(|it| LaunchTemplate::of(&it.wanted()?.resource))
    };
    let disks = Vec::from_iter(changing("volume").flat_map(|it| it.disks.values()));
    let tokenless = changing("httpTokens").find(|it| it.http_tokens.as_deref() == Some("optional"));
    let (keys, tokens) = futures::join!(
        check_keys(aws, identity, &disks),
        check_tokens(aws, tokenless)
    );
    let mut notes = Vec::new();
    for (what, outcome) in [
        (
            "Auto Scaling may use the KMS keys of the instances' volumes",
            keys,
        ),
        ("the account allows `httpTokens: optional`", tokens),
    ] {
        match outcome {
            Err(error) if aws::is_denied(&error) => {
                notes.push(format!("It was not checked that {what}: {error}"));
            }
            outcome => outcome?,
        }
    }
    Ok(notes)
}

async fn check_tokens(aws: &Aws, tokenless: Option<&LaunchTemplate>) -> Result<()> {
    let Some(template) = tokenless else {
        return Ok(());
    };
    let reply = aws.ec2().get_instance_metadata_defaults().send().await;
    let defaults = reply
        .during("ec2:GetInstanceMetadataDefaults")?
        .account_level;
    let enforced = defaults.and_then(|it| it.http_tokens_enforced);
    if enforced.is_some_and(|state| state.as_str() == "enabled") {
        return Err(Error::new(format!(
            "instance group {} has `httpTokens: optional`, and this account launches only instances that require tokens",
            template.group()
        ))
        .hint("remove the group's `instanceMetadata.httpTokens`"));
    }
    Ok(())
}

/// The account's default key, if one of these disks gets it.
async fn default_key(aws: &Aws, disks: &[&Disk]) -> Result<Option<String>> {
    let mut keyless = disks
        .iter()
        .filter(|disk| disk.kms_key.is_none())
        .peekable();
    if keyless.peek().is_none() {
        return Ok(None);
    }
    if !keyless.any(|disk| disk.encrypted) {
        let reply = aws.ec2().get_ebs_encryption_by_default().send().await;
        if reply
            .during("ec2:GetEbsEncryptionByDefault")?
            .ebs_encryption_by_default
            != Some(true)
        {
            return Ok(None);
        }
    }
    let reply = aws.ec2().get_ebs_default_kms_key_id().send().await;
    Ok(reply.during("ec2:GetEbsDefaultKmsKeyId")?.kms_key_id)
}

async fn check_keys(aws: &Aws, identity: &Identity, disks: &[&Disk]) -> Result<()> {
    let named = BTreeSet::from_iter(disks.iter().filter_map(|disk| disk.kms_key.as_deref()));
    let of_spec = named
        .iter()
        .map(|key| check_key(aws, identity, key, "the volumes' key"));
    let of_account = async {
        match default_key(aws, disks).await? {
            Some(key) => check_key(aws, identity, &key, "the account's default key for EBS").await,
            None => Ok(()),
        }
    };
    futures::try_join!(try_join_all(of_spec), of_account).map(drop)
}

async fn check_key(aws: &Aws, identity: &Identity, name: &str, what: &str) -> Result<()> {
    let refusal = |fault: &str, remedy: &str| {
        Error::new(format!("no instance could launch, since {what}, {name}, {fault}")).hint(format!(
            "{remedy}, or set the groups' `rootVolumeEncryptionKey` and `volumes[].key` to another key, such as alias/aws/ebs"
        ))
    };
    let key = match aws::absent(kms::customer_key(aws, name).await)? {
        None => {
            return Err(refusal(
                &format!("is not in {}", identity.region),
                "check the name",
            ));
        }
        Some(None) => return Ok(()),
        Some(Some(key)) => key,
    };
    if !key.enabled {
        return Err(refusal("is not enabled", "enable it"));
    }
    let role = identity.iam_arn(SCALING_ROLE);
    let is_local = key.aws_account_id() == Some(&identity.account);
    if (is_local && KeyPolicy::read(aws, &key).await?.may_admit(&role))
        || kms::has_grant_to(aws, &key, &role).await?
    {
        return Ok(());
    }
    let grant = format!(
        "run `aws kms create-grant --region {} --key-id {} --grantee-principal {role} --operations Encrypt Decrypt ReEncryptFrom ReEncryptTo GenerateDataKey GenerateDataKeyWithoutPlaintext DescribeKey CreateGrant`",
        identity.region,
        key.arn().unwrap_or(name),
    );
    Err(refusal("does not admit Auto Scaling's role", &grant))
}
