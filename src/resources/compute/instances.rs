//! The instances of one group, attached to it or not. Groups launch them; we only read and terminate.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{self as ec2, Filter, InstanceStateName};

use crate::aws::{self, Aws, Listing};
use crate::cluster::Role;
use crate::cluster::names::{self, NAME_TAG};
use crate::error::Result;
use crate::resources::{Cx, Fields, Found, Ownership, Reader, Resource};

/// AWS sets it on a group's members and warm instances, and takes it off one that is detached.
pub const IN_GROUP_TAG: &str = "aws:autoscaling:groupName";

/// Named as its auto scaling group is. One that is released, or has lost that tag, stands alone under its id.
#[derive(Debug, Clone)]
pub struct Instances(pub Vec<ec2::Instance>);

pub fn id_for(group: &str) -> String {
    format!("instances of {group}")
}

pub fn is_alive(instance: &ec2::Instance) -> bool {
    !matches!(
        instance.state().and_then(|state| state.name()),
        Some(InstanceStateName::ShuttingDown | InstanceStateName::Terminated)
    )
}

/// A launch template's id, and a version's number.
pub type TemplateVersion = (String, i64);

pub fn template_version(instance: &ec2::Instance) -> Option<TemplateVersion> {
    Some((
        tag(instance, "aws:ec2launchtemplate:id")?.to_owned(),
        tag(instance, "aws:ec2launchtemplate:version")?
            .parse()
            .ok()?,
    ))
}

pub fn hostname_type(instance: &ec2::Instance) -> &str {
    instance
        .private_dns_name_options()
        .and_then(|names| names.hostname_type())
        .map_or(crate::resources::network::subnet::IP_NAME, |kind| {
            kind.as_str()
        })
}

pub fn is_running(instance: &ec2::Instance) -> bool {
    instance.state().and_then(|state| state.name()) == Some(&InstanceStateName::Running)
}

pub fn id(instance: &ec2::Instance) -> &str {
    instance.instance_id().unwrap_or_default()
}

pub fn tag<'a>(instance: &'a ec2::Instance, key: &str) -> Option<&'a str> {
    let mut tags = instance.tags().iter();
    tags.find(|tag| tag.key() == Some(key))?.value()
}

pub fn has_role(instance: &ec2::Instance, role: Role) -> bool {
    tag(instance, names::role_tags(role)[0]).is_some()
}

pub fn is_spot(instance: &ec2::Instance) -> bool {
    instance.instance_lifecycle() == Some(&ec2::InstanceLifecycleType::Spot)
}

pub fn zone(instance: &ec2::Instance) -> &str {
    instance
        .placement()
        .and_then(|placement| placement.availability_zone())
        .unwrap_or_default()
}

async fn describe(aws: &Aws, filters: Vec<Filter>) -> Result<Vec<ec2::Instance>> {
    let not_terminated = aws::filter(
        "instance-state-name",
        ["pending", "running", "shutting-down", "stopping", "stopped"],
    );
    let request = aws
        .ec2()
        .describe_instances()
        .set_filters(Some(filters))
        .filters(not_terminated)
        .max_results(1000);
    let reservations = request.all().await?;
    Ok(reservations
        .into_iter()
        .flat_map(|reservation| reservation.instances.unwrap_or_default())
        .collect())
}

impl Instances {
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(ec2::Instance::instance_id)
    }

    /// Those of the step's group that have not terminated, whoever owns them now.
    async fn remaining(&self, cx: &Cx<'_>) -> Result<Vec<ec2::Instance>> {
        let ours_by = async |by: &str, names: &[String]| {
            let mut found = Vec::new();
            // The other two filters have values too.
            for names in names.chunks(aws::FILTER_VALUES / 2) {
                let filters = vec![cx.our_tag(), aws::filter(by, names)];
                found.extend(
                    cx.call("ec2:DescribeInstances", || {
                        describe(cx.aws, filters.clone())
                    })
                    .await?,
                );
            }
            Ok(found)
        };
        if self.ids().eq([cx.name()]) {
            return ours_by("instance-id", &[cx.name().to_owned()]).await;
        }
        let by_group = async |names: &[String]| ours_by(&format!("tag:{NAME_TAG}"), names).await;
        let seen = cx.watches.instances.look(cx.name(), by_group).await?;
        let is_member = |instance: &&ec2::Instance| tag(instance, NAME_TAG) == Some(cx.name());
        Ok(seen.iter().filter(is_member).cloned().collect())
    }

    fn needs(&self) -> Vec<String> {
        let of_instance = |instance: &ec2::Instance| {
            let groups = instance
                .security_groups()
                .iter()
                .filter_map(|group| group.group_id());
            let others = [
                instance.subnet_id(),
                instance
                    .iam_instance_profile()
                    .and_then(|profile| profile.arn()),
            ];
            groups
                .chain(others.into_iter().flatten())
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let mut needs: Vec<String> = self.0.iter().flat_map(of_instance).collect();
        needs.sort();
        needs.dedup();
        needs
    }
}

impl Resource for Instances {
    fn fields(&self, fields: &mut Fields) {
        fields.list("ids", self.ids());
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let mut groups: BTreeMap<(String, bool), Vec<ec2::Instance>> = BTreeMap::new();
        for instance in describe(reader.aws, vec![reader.our_tag()]).await? {
            let (id, tags) = (
                aws::string(instance.instance_id()),
                aws::ec2_tags(instance.tags()),
            );
            let is_ours = reader.ownership(&id, &tags) == Ownership::Ours;
            groups
                .entry((
                    tags.get(NAME_TAG)
                        .filter(|_| is_ours)
                        .cloned()
                        .unwrap_or(id),
                    is_ours,
                ))
                .or_default()
                .push(instance);
        }
        let found = groups.into_iter().map(|((name, is_ours), mut instances)| {
            instances.sort_by_key(|instance| (instance.launch_time, instance.instance_id.clone()));
            let stands_alone = tag(&instances[0], NAME_TAG) != Some(&name);
            let mut tags = instances.iter().map(|it| aws::ec2_tags(it.tags()));
            let group = tags.find_map(|tags| reader.group_of(&tags));
            let group = (!stands_alone).then(|| group.unwrap_or_else(|| name.clone()));
            let instances = Self(instances);
            let (id, needs) = (id_for(&name), instances.needs());
            Found {
                group,
                ownership: if is_ours {
                    Ownership::Ours
                } else {
                    Ownership::Released
                },
                ..Found::ours(name, id, instances).using(needs)
            }
        });
        Ok(found.collect())
    }

    /// Lists again, since the group may have launched more before it was deleted.
    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        cx.wait_for("the instances to terminate", async || {
            let mut left = self.remaining(cx).await?;
            left.retain(|instance| {
                cx.ownership(
                    instance.instance_id().unwrap_or_default(),
                    &aws::ec2_tags(instance.tags()),
                ) == Ownership::Ours
            });
            let alive: Vec<String> = left
                .iter()
                .filter(|instance| is_alive(instance))
                .filter_map(|instance| instance.instance_id.clone())
                .collect();
            for ids in alive.chunks(1000) {
                cx.remove("ec2:TerminateInstances", || {
                    cx.aws
                        .ec2()
                        .terminate_instances()
                        .set_instance_ids(Some(ids.to_vec()))
                        .send()
                })
                .await?;
            }
            Ok(left.is_empty().then_some(()))
        })
        .await
    }
}
