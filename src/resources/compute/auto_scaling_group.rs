//! An auto scaling group. Once it exists, its desired capacity belongs to the autoscaler.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use aws_sdk_autoscaling::types::{self as asg, LaunchTemplateSpecification};
use aws_sdk_ec2::types as ec2;
use jiff::Timestamp;

use super::instances;
use super::mixed_instances::Mixed;
use crate::aws::{self, Listing};
use crate::cluster::fleet::Placement;
use crate::cluster::names::{DETACHED_TAG, ID_TAG};
use crate::error::Result;
use crate::resources::tags::group_tags;
use crate::resources::{Created, Cx, Diff, Fields, Found, Reader, Ref, Resource, Tagger};

/// The scaling process that starts instances.
pub const LAUNCH: &str = "Launch";
const LATEST: &str = "$Latest";
/// The load balancer's checks would replace a control plane that is merely slow to start.
const HEALTH_CHECK: &str = "EC2";
/// How many load balancers or target groups one call takes.
const ATTACH_LIMIT: usize = 10;
const NOT_ATTACHED: &str = "not part of the group";
/// How many groups one call may name.
const DESCRIBE_LIMIT: usize = 50;

#[derive(Debug, Clone)]
pub struct AutoScalingGroup {
    pub min: u32,
    pub max: u32,
    pub subnets: Vec<Ref>,
    pub template: Ref,
    pub template_version: String,
    pub health_check: String,
    pub mixed: Option<Mixed>,
    pub capacity_rebalance: bool,
    pub protects_instances: bool,
    pub max_lifetime_seconds: Option<i32>,
    pub suspended: BTreeSet<String>,
    /// By name.
    pub target_groups: BTreeMap<String, Ref>,
    pub classic_balancers: BTreeSet<String>,
    /// The desired capacity that a group needs to take the place of another.
    pub grows_to: Option<u32>,
    /// Of a group that exists.
    pub desired_capacity: u32,
    /// Of a group that exists: the lifecycle state of each member.
    pub members: BTreeMap<String, String>,
    /// Of a group that exists.
    pub has_warm_pool: bool,
}

/// The name in a target group's ARN.
pub fn target_group_name(arn: &str) -> String {
    arn.split('/').nth(1).unwrap_or(arn).to_owned()
}

pub async fn our_groups(reader: &Reader<'_>) -> Result<Rc<Vec<(Found, asg::AutoScalingGroup)>>> {
    reader
        .shared("auto scaling groups", async {
            let ours = asg::Filter::builder()
                .name(format!("tag:{ID_TAG}"))
                .values(reader.cluster_id)
                .build();
            let request = reader
                .aws
                .autoscaling()
                .describe_auto_scaling_groups()
                .filters(ours)
                .max_records(100);
            let groups = request.all().await?;
            let found = |group: asg::AutoScalingGroup| {
                let name = group.auto_scaling_group_name();
                let tags = aws::tag_map(group.tags().iter().map(|tag| (tag.key(), tag.value())));
                let found = Found::tagged(reader, name, tags, AutoScalingGroup::from_aws(&group))
                    .named(aws::string(name))
                    .in_tagged_group(reader);
                // A group has a status only while it is being deleted.
                let going = aws::non_empty(group.status()).is_some();
                (
                    Found { going, ..found }.using([instances::id_for(name.unwrap_or_default())]),
                    group,
                )
            };
            Ok(groups.into_iter().map(found).collect())
        })
        .await
}

/// Those of the groups that exist.
async fn existing(cx: &Cx<'_>, names: &[String]) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for names in names.chunks(DESCRIBE_LIMIT) {
        let request = cx
            .aws
            .autoscaling()
            .describe_auto_scaling_groups()
            .set_auto_scaling_group_names(Some(names.to_vec()));
        found.extend(
            cx.call("autoscaling:DescribeAutoScalingGroups", || {
                request.clone().all()
            })
            .await?,
        );
    }
    Ok(found
        .into_iter()
        .filter_map(|group| group.auto_scaling_group_name)
        .collect())
}

pub async fn set_processes(cx: &Cx<'_>, suspend: Vec<String>, resume: Vec<String>) -> Result<()> {
    let client = cx.aws.autoscaling();
    // An empty list would mean every process.
    if !suspend.is_empty() {
        let request = client
            .suspend_processes()
            .auto_scaling_group_name(&cx.id)
            .set_scaling_processes(Some(suspend));
        cx.call("autoscaling:SuspendProcesses", || request.clone().send())
            .await?;
    }
    if !resume.is_empty() {
        let request = client
            .resume_processes()
            .auto_scaling_group_name(&cx.id)
            .set_scaling_processes(Some(resume));
        cx.call("autoscaling:ResumeProcesses", || request.clone().send())
            .await?;
    }
    Ok(())
}

pub async fn set_min(cx: &Cx<'_>, min: u32) -> Result<()> {
    let request = cx
        .aws
        .autoscaling()
        .update_auto_scaling_group()
        .auto_scaling_group_name(&cx.id)
        .min_size(min.try_into()?);
    cx.ensure("autoscaling:UpdateAutoScalingGroup", &[], || {
        request.clone().send()
    })
    .await
}

impl AutoScalingGroup {
    pub fn new(template: Ref, subnets: Vec<Ref>, min: u32, max: u32) -> Self {
        Self {
            min,
            max,
            subnets,
            template,
            template_version: LATEST.to_owned(),
            health_check: HEALTH_CHECK.to_owned(),
            mixed: None,
            capacity_rebalance: false,
            protects_instances: false,
            max_lifetime_seconds: None,
            suspended: BTreeSet::new(),
            target_groups: BTreeMap::new(),
            classic_balancers: BTreeSet::new(),
            grows_to: None,
            desired_capacity: 0,
            members: BTreeMap::new(),
            has_warm_pool: false,
        }
    }

    /// An instance's lifecycle state, if it is in the group. AWS lists warm instances apart.
    pub fn state_of(&self, instance: &ec2::Instance) -> Option<&str> {
        let is_warm = self.has_warm_pool
            && instances::tag(instance, instances::IN_GROUP_TAG).is_some()
            && instances::tag(instance, DETACHED_TAG).is_none();
        let warm = match instance.state().and_then(|state| state.name()) {
            Some(ec2::InstanceStateName::Stopped) => "Warmed:Stopped",
            _ => "Warmed:Pending",
        };
        let listed = self.members.get(instances::id(instance));
        listed.map(String::as_str).or(is_warm.then_some(warm))
    }

    /// How many of this many instances are to be on demand, if the group mixes markets.
    pub fn on_demand_of(&self, size: usize) -> Option<usize> {
        let mixed = self.mixed.as_ref()?;
        let base = size.min(mixed.on_demand_base.unsigned_abs() as usize);
        let percent = mixed.on_demand_above_base.unsigned_abs() as usize;
        Some(base + ((size - base) * percent).div_ceil(100))
    }

    pub fn is_too_old(&self, instance: &ec2::Instance, now: Timestamp) -> bool {
        let both = self.max_lifetime_seconds.zip(instance.launch_time());
        both.is_some_and(|(lifetime, launched)| now.as_second() - launched.secs() > lifetime.into())
    }

    /// Whether a group of one is terminating this member, or is going to without being asked.
    pub fn is_losing(&self, instance: &ec2::Instance, now: Timestamp) -> bool {
        let in_other_market = self.on_demand_of(1) == Some(instances::is_spot(instance).into());
        self.members
            .get(instances::id(instance))
            .is_some_and(|state| {
                Placement::is_ending(state) || in_other_market || self.is_too_old(instance, now)
            })
    }

    fn from_aws(group: &asg::AutoScalingGroup) -> Self {
        let policy = group.mixed_instances_policy();
        let template = policy
            .and_then(|policy| policy.launch_template()?.launch_template_specification())
            .or(group.launch_template());
        let size = |size: Option<i32>| size.unwrap_or_default().unsigned_abs();
        let member = |member: &asg::Instance| {
            (
                aws::string(member.instance_id()),
                aws::string(member.lifecycle_state().map(|state| state.as_str())),
            )
        };
        Self {
            min: size(group.min_size()),
            max: size(group.max_size()),
            subnets: group
                .vpc_zone_identifier()
                .unwrap_or_default()
                .split(',')
                .map(str::trim)
                .filter(|id| !id.is_empty())
                .map(Ref::id)
                .collect(),
            template: Ref::found(template.and_then(|template| template.launch_template_id())),
            template_version: template
                .and_then(|template| template.version())
                .unwrap_or("$Default")
                .to_owned(),
            health_check: aws::string(group.health_check_type()),
            mixed: policy.map(Mixed::from_aws),
            capacity_rebalance: group.capacity_rebalance().unwrap_or_default(),
            protects_instances: group
                .new_instances_protected_from_scale_in()
                .unwrap_or_default(),
            max_lifetime_seconds: group.max_instance_lifetime().filter(|seconds| *seconds > 0),
            suspended: group
                .suspended_processes()
                .iter()
                .filter_map(|process| process.process_name.clone())
                .collect(),
            target_groups: group
                .target_group_arns()
                .iter()
                .map(|arn| (target_group_name(arn), Ref::id(arn)))
                .collect(),
            classic_balancers: group.load_balancer_names().iter().cloned().collect(),
            grows_to: None,
            desired_capacity: size(group.desired_capacity()),
            members: group.instances().iter().map(member).collect(),
            has_warm_pool: group.warm_pool_configuration().is_some(),
        }
    }

    /// The template goes either in the group or in its policy, never in both.
    fn launching(
        &self,
        cx: &Cx<'_>,
    ) -> Result<(
        Option<LaunchTemplateSpecification>,
        Option<asg::MixedInstancesPolicy>,
    )> {
        let template = LaunchTemplateSpecification::builder()
            .launch_template_id(cx.id_of(&self.template)?)
            .version(&self.template_version)
            .build();
        Ok(match &self.mixed {
            Some(mixed) => (None, Some(mixed.to_aws(template))),
            None => (Some(template), None),
        })
    }

    async fn set_settings(&self, cx: &Cx<'_>) -> Result<()> {
        let (template, policy) = self.launching(cx)?;
        let request = cx
            .aws
            .autoscaling()
            .update_auto_scaling_group()
            .auto_scaling_group_name(&cx.id)
            .min_size(self.min.try_into()?)
            .max_size(self.max.try_into()?)
            .vpc_zone_identifier(cx.ids_of(&self.subnets)?.join(","))
            .set_launch_template(template)
            .set_mixed_instances_policy(policy)
            .health_check_type(&self.health_check)
            .capacity_rebalance(self.capacity_rebalance)
            .new_instances_protected_from_scale_in(self.protects_instances)
            .max_instance_lifetime(self.max_lifetime_seconds.unwrap_or(0));
        cx.ensure("autoscaling:UpdateAutoScalingGroup", &[], || {
            request.clone().send()
        })
        .await
    }

    async fn set_balancers(&self, have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        let client = cx.aws.autoscaling();
        let (set, removed) = (diff.set("targetGroup"), diff.removed("targetGroup"));
        // A target group that was made again has its old name and a new ARN.
        let detach = cx.ids_of(
            set.iter()
                .chain(&removed)
                .filter_map(|name| have.target_groups.get(name)),
        )?;
        // One at a time, since one that is already detached fails the call for the others too.
        for arn in detach {
            let request = client
                .detach_load_balancer_target_groups()
                .auto_scaling_group_name(&cx.id)
                .target_group_arns(arn);
            let detached = cx.ensure("autoscaling:DetachLoadBalancerTargetGroups", &[], || {
                request.clone().send()
            });
            aws::already_gone(detached.await, NOT_ATTACHED)?;
        }
        for arns in cx
            .ids_of(set.iter().map(|name| &self.target_groups[name]))?
            .chunks(ATTACH_LIMIT)
        {
            cx.call("autoscaling:AttachLoadBalancerTargetGroups", || {
                client
                    .attach_load_balancer_target_groups()
                    .auto_scaling_group_name(&cx.id)
                    .set_target_group_arns(Some(arns.to_vec()))
                    .send()
            })
            .await?;
        }
        for name in diff.removed("classicLoadBalancer") {
            let request = client
                .detach_load_balancers()
                .auto_scaling_group_name(&cx.id)
                .load_balancer_names(name);
            let detached = cx.ensure("autoscaling:DetachLoadBalancers", &[], || {
                request.clone().send()
            });
            aws::already_gone(detached.await, NOT_ATTACHED)?;
        }
        for names in diff.set("classicLoadBalancer").chunks(ATTACH_LIMIT) {
            cx.call("autoscaling:AttachLoadBalancers", || {
                client
                    .attach_load_balancers()
                    .auto_scaling_group_name(&cx.id)
                    .set_load_balancer_names(Some(names.to_vec()))
                    .send()
            })
            .await?;
        }
        Ok(())
    }
}

impl Resource for AutoScalingGroup {
    const TAGGER: Tagger = Tagger::AutoScaling;

    fn fields(&self, fields: &mut Fields) {
        let Self {
            min,
            max,
            subnets,
            template,
            template_version,
            health_check,
            mixed,
            capacity_rebalance,
            protects_instances,
            max_lifetime_seconds,
            suspended,
            target_groups,
            classic_balancers,
            grows_to,
            desired_capacity: _,
            members: _,
            has_warm_pool: _,
        } = self;
        fields
            .text("minSize", min)
            .text("maxSize", max)
            .if_set("desiredCapacity", *grows_to)
            .refs("subnets", subnets)
            .refs("launchTemplate", [template])
            .text("launchTemplateVersion", template_version);
        Mixed::fields(mixed.as_ref(), fields);
        fields
            .text("healthCheck", health_check)
            .flag("capacityRebalance", *capacity_rebalance)
            .flag("instanceProtection", *protects_instances)
            .optional("maxInstanceLifetimeSeconds", *max_lifetime_seconds);
        for process in suspended {
            fields.entry("suspendedProcess", process, "").owned();
        }
        for (name, target_group) in target_groups {
            fields.ref_entry("targetGroup", name, target_group);
        }
        for name in classic_balancers {
            fields.entry("classicLoadBalancer", name, "");
        }
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        Ok(our_groups(reader)
            .await?
            .iter()
            .map(|(found, _)| found.clone())
            .collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let (template, policy) = self.launching(cx)?;
        let unless_empty = |items: Vec<String>| (!items.is_empty()).then_some(items);
        let request = cx
            .aws
            .autoscaling()
            .create_auto_scaling_group()
            .auto_scaling_group_name(cx.name())
            .set_desired_capacity(self.grows_to.map(i32::try_from).transpose()?)
            .min_size(self.min.try_into()?)
            .max_size(self.max.try_into()?)
            .vpc_zone_identifier(cx.ids_of(&self.subnets)?.join(","))
            .set_launch_template(template)
            .set_mixed_instances_policy(policy)
            .health_check_type(&self.health_check)
            .capacity_rebalance(self.capacity_rebalance)
            .new_instances_protected_from_scale_in(self.protects_instances)
            .set_max_instance_lifetime(self.max_lifetime_seconds)
            .set_target_group_arns(unless_empty(cx.ids_of(self.target_groups.values())?))
            .set_load_balancer_names(unless_empty(
                self.classic_balancers.iter().cloned().collect(),
            ))
            .set_tags(Some(group_tags(cx.name(), cx.tags)));
        cx.call("autoscaling:CreateAutoScalingGroup", || {
            request.clone().send()
        })
        .await?;
        Created::new(
            Some(cx.name()),
            Self {
                suspended: BTreeSet::new(),
                ..self.clone()
            },
        )
    }

    async fn update(&self, have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        set_processes(
            cx,
            diff.set("suspendedProcess"),
            diff.removed("suspendedProcess"),
        )
        .await?;
        if diff.has_other_than(&[
            "tag",
            "suspendedProcess",
            "targetGroup",
            "classicLoadBalancer",
            "desiredCapacity",
        ]) {
            self.set_settings(cx).await?;
        }
        if diff.has("desiredCapacity") {
            let request = (cx.aws.autoscaling().update_auto_scaling_group())
                .auto_scaling_group_name(&cx.id)
                .set_desired_capacity(self.grows_to.map(i32::try_from).transpose()?);
            cx.ensure("autoscaling:UpdateAutoScalingGroup", &[], || {
                request.clone().send()
            })
            .await?;
        }
        self.set_balancers(have, diff, cx).await
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        let client = cx.aws.autoscaling();
        cx.remove("autoscaling:DeleteAutoScalingGroup", || {
            client
                .delete_auto_scaling_group()
                .auto_scaling_group_name(&cx.id)
                .force_delete(true)
                .send()
        })
        .await?;
        cx.wait_for("the group to be deleted", async || {
            let left = cx
                .watches
                .groups
                .look(&cx.id, async |names| existing(cx, names).await);
            Ok((!left.await?.contains(&cx.id)).then_some(()))
        })
        .await
    }
}
