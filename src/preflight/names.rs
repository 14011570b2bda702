//! Names that the plan needs and someone else has, in the kinds whose listings show only ours.

use super::{Check, Finding, Findings, Preflight, check, in_chunks};
use crate::aws::{self, Listing, send};
use crate::cluster::ownership;
use crate::error::Result;
use crate::resources::compute::auto_scaling_group::AutoScalingGroup;
use crate::resources::compute::key_pair::KeyPair;
use crate::resources::compute::launch_template::LaunchTemplate;
use crate::resources::iam::instance_profile::{self, InstanceProfile};
use crate::resources::iam::role::Role;
use crate::resources::network::security_group::SecurityGroup;
use crate::resources::{Key, Tags, Variant};

/// How many names Auto Scaling takes in one call, and so fewer than EC2's filters.
const NAMES_AT_ONCE: usize = 50;

/// `list` gives the names that exist, each with its tags.
async fn free<'a, R: Variant + 'a>(
    preflight: &Preflight<'a>,
    list: impl AsyncFn(Vec<String>) -> Result<Vec<(Option<String>, Tags)>>,
) -> Findings {
    let names = preflight.created::<R>().map(|it| it.name);
    let mut taken = in_chunks(names, NAMES_AT_ONCE, list).await?;
    // What an interrupted apply has just made can be found by name before it is listed.
    taken.retain(|(_, tags)| !ownership::has_id(tags, &preflight.identity.id));
    taken.sort();
    let finding = |(name, _): (Option<String>, Tags)| {
        let key = Key::new(R::KIND, name.unwrap_or_default());
        Finding::new(
            format!("{key} exists, and is not this cluster's"),
            "kedger never takes over what it did not make: remove it, or choose another name",
        )
    };
    Ok(taken.into_iter().map(finding).collect())
}

pub(super) fn checks<'a>(preflight: &'a Preflight<'a>) -> Vec<Check<'a>> {
    let aws = preflight.aws;
    let roles = free::<Role>(preflight, async move |names| {
        let get = async |name: String| {
            let reply = send!("iam:GetRole", aws.iam().get_role().role_name(&name)).await;
            let role = aws::absent(reply)?.and_then(|reply| reply.role);
            Ok(role.map(|it| (Some(it.role_name.clone()), aws::iam_tags(it.tags()))))
        };
        aws::gather(names.into_iter().map(get)).await
    });
    let profiles = free::<InstanceProfile>(preflight, async move |names| {
        let found = aws::gather(names.iter().map(|name| instance_profile::get(aws, name))).await?;
        Ok(Vec::from_iter(found.iter().map(|it| {
            (
                Some(it.instance_profile_name.clone()),
                aws::iam_tags(it.tags()),
            )
        })))
    });
    let groups = free::<AutoScalingGroup>(preflight, async move |names| {
        let request = aws.autoscaling().describe_auto_scaling_groups();
        let found = request
            .set_auto_scaling_group_names(Some(names))
            .all()
            .await?;
        Ok(Vec::from_iter(found.into_iter().map(|it| {
            let tags = aws::tag_map(it.tags().iter().map(|tag| (tag.key(), tag.value())));
            (it.auto_scaling_group_name, tags)
        })))
    });
    let templates = free::<LaunchTemplate>(preflight, async move |names| {
        let request = aws.ec2().describe_launch_templates();
        let request = request.filters(aws::filter("launch-template-name", names));
        let found = request.all().await?;
        Ok(Vec::from_iter(found.iter().map(|it| {
            (it.launch_template_name.clone(), aws::ec2_tags(it.tags()))
        })))
    });
    let keys = free::<KeyPair>(preflight, async move |names| {
        let request = aws.ec2().describe_key_pairs();
        let request = request.filters(aws::filter("key-name", names));
        let reply = send!("ec2:DescribeKeyPairs", request).await?;
        let found = reply.key_pairs().iter();
        Ok(found
            .map(|it| (it.key_name.clone(), aws::ec2_tags(it.tags())))
            .collect())
    });
    let firewalls = free::<SecurityGroup>(preflight, async move |names| {
        let Some(vpc) = preflight.vpc() else {
            return Ok(Vec::new());
        };
        let request = aws.ec2().describe_security_groups();
        let request = request.filters(aws::filter("vpc-id", [vpc]));
        let found = request
            .filters(aws::filter("group-name", names))
            .all()
            .await?;
        Ok(Vec::from_iter(found.iter().map(|it| {
            (it.group_name.clone(), aws::ec2_tags(it.tags()))
        })))
    });
    vec![
        check("roles' names", roles),
        check("instance profiles' names", profiles),
        check("auto scaling groups' names", groups),
        check("launch templates' names", templates),
        check("the key pair's name", keys),
        check("security groups' names", firewalls),
    ]
}
