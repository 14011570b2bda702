//! Whether nodes may read their configuration, where the user's own policies have a say in that.

use std::collections::BTreeSet;

use aws_sdk_iam::types::{EvaluationResult, PolicyEvaluationDecisionType as Decision};
use futures::future::try_join_all;

use super::simulation::{self, is_allowed, is_final};
use super::{Check, Finding, Findings, Preflight, check};
use crate::aws::{self, During, Listing};
use crate::cluster::Role;
use crate::cluster::names::NodeStore;
use crate::error::Result;

const READ: &str = "s3:GetObject";

fn judge(preflight: &Preflight, results: &[EvaluationResult], who: &str) -> Option<Finding> {
    let denial = results.iter().find(|result| !is_allowed(result))?;
    let NodeStore { bucket, root, .. } = preflight.store;
    let finding = Finding::new(
        format!("{who} does not let nodes read their configuration in s3://{bucket}/{root}"),
        format!("allow {READ} there, and the rest of what docs/iam.md lists for nodes"),
    );
    // The bucket's policy can allow what is merely not allowed here.
    Some(finding.certain_if(*denial.eval_decision() == Decision::ExplicitDeny && is_final(denial)))
}

async fn profiles(preflight: &Preflight<'_>) -> Findings {
    let new = preflight.newly_named(|id| id.contains(":instance-profile/"));
    let groups = preflight
        .manifest
        .groups
        .iter()
        .filter(|it| it.spec.role != Role::Bastion);
    let arns: BTreeSet<&String> = groups
        .filter_map(|it| it.spec.iam.profile.as_ref())
        .collect();
    let findings = arns
        .into_iter()
        .filter(|arn| new.contains(arn))
        .map(async |arn| {
            let (iam, name) = (
                preflight.aws.iam(),
                arn.rsplit('/').next().unwrap_or_default(),
            );
            let reply = iam
                .get_instance_profile()
                .instance_profile_name(name)
                .send()
                .await;
            let reply = aws::absent(reply.during("iam:GetInstanceProfile"))?;
            let Some(role) = reply.and_then(|it| it.instance_profile?.roles.pop()) else {
                return Ok(None);
            };
            let request = iam
                .simulate_principal_policy()
                .policy_source_arn(role.arn())
                .action_names(READ)
                .resource_arns(preflight.store.arn(NodeStore::DISCOVERY))
                .context_entries(simulation::in_region(&preflight.store.region));
            let who = format!("the role {}", role.role_name());
            Result::<_>::Ok(judge(preflight, &request.all().await?, &who))
        });
    Ok(try_join_all(findings)
        .await?
        .into_iter()
        .flatten()
        .collect())
}

async fn boundary(preflight: &Preflight<'_>) -> Findings {
    let manifest = preflight.manifest;
    let boundary = manifest.cluster.iam.permissions_boundary.as_deref();
    let mut groups = manifest.groups.iter().map(|group| &group.spec);
    let binds_nodes = groups.any(|spec| spec.role != Role::Bastion && spec.iam.profile.is_none());
    let Some(arn) = preflight
        .newly_named(|id| binds_nodes && Some(id) == boundary)
        .pop()
    else {
        return Ok(Vec::new());
    };
    let iam = preflight.aws.iam();
    let policy = aws::absent(
        iam.get_policy()
            .policy_arn(&arn)
            .send()
            .await
            .during("iam:GetPolicy"),
    )?;
    let Some(version) = policy.and_then(|reply| reply.policy?.default_version_id) else {
        return Ok(Vec::new());
    };
    let reply = iam
        .get_policy_version()
        .policy_arn(&arn)
        .version_id(version)
        .send()
        .await;
    let version = reply.during("iam:GetPolicyVersion")?.policy_version;
    let encoded = version.and_then(|it| it.document).unwrap_or_default();
    let request = iam
        .simulate_custom_policy()
        .policy_input_list(percent_encoding::percent_decode_str(&encoded).decode_utf8()?)
        .action_names(READ)
        .resource_arns(preflight.store.arn(NodeStore::DISCOVERY))
        .context_entries(simulation::in_region(&preflight.store.region));
    let who = format!("the permissions boundary {arn}");
    Ok(Vec::from_iter(judge(
        preflight,
        &request.all().await?,
        &who,
    )))
}

pub(super) fn checks<'a>(preflight: &'a Preflight<'a>) -> Vec<Check<'a>> {
    vec![
        check("the permissions of `iam.profile`", profiles(preflight)),
        check("the permissions boundary", boundary(preflight)),
    ]
}
