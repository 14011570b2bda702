//! What a plan asks of each instance group.

use std::collections::BTreeMap;

use super::{Finding, Preflight};
use crate::cluster::names;
use crate::resources::compute::auto_scaling_group::{AutoScalingGroup, LAUNCH};
use crate::resources::compute::launch_template::LaunchTemplate;
use crate::resources::storage::volume::Volume;
use crate::resources::{Ref, Variant};
use crate::spec::InstanceGroup;

/// A group whose template or auto scaling group the plan creates or updates.
pub(super) struct ChangedGroup<'a> {
    /// In AWS.
    pub name: String,
    pub group: &'a InstanceGroup,
    pub scaling: &'a AutoScalingGroup,
    pub template: &'a LaunchTemplate,
    pub before: Option<(&'a AutoScalingGroup, &'a LaunchTemplate)>,
    /// How many instances it has afterwards.
    pub size: u32,
    /// How many of them the plan adds.
    pub added: u32,
}

impl<'a> Preflight<'a> {
    pub(super) fn changed_groups(&self) -> Vec<ChangedGroup<'a>> {
        fn by_name<'a, R: Variant + 'a>(it: &Preflight<'a>) -> BTreeMap<&'a str, &'a R> {
            it.changed().map(|it| (it.name, it.want)).collect()
        }
        let (scalings, templates) = (by_name::<AutoScalingGroup>(self), by_name(self));
        let changed = |group: &'a InstanceGroup| {
            let name = names::group_name(&group.name, group.spec.role, &self.manifest.name);
            let (scaling, template) = (scalings.get(&*name), templates.get(&*name));
            if scaling.is_none() && template.is_none() {
                return None;
            }
            let old_scaling = self.live.named::<AutoScalingGroup>(&name).map(|it| it.1);
            let old_template = self.live.named::<LaunchTemplate>(&name).map(|it| it.1);
            let scaling = scaling.copied().or(old_scaling)?;
            // What an autoscaler has asked for and not got is not the plan's doing.
            let had = old_scaling.map_or(0, |old| {
                let members = old.members.len().try_into().unwrap_or(u32::MAX);
                old.desired_capacity.min(members).max(old.min)
            });
            let asked = scaling.grows_to.unwrap_or(0).max(scaling.min);
            let size = match scaling.suspended.contains(LAUNCH) {
                true => had,
                false => had.max(asked),
            }
            .min(scaling.max);
            Some(ChangedGroup {
                name,
                group,
                scaling,
                template: template.copied().or(old_template)?,
                before: old_scaling.zip(old_template),
                size,
                added: size.saturating_sub(had),
            })
        };
        self.manifest.groups.iter().filter_map(changed).collect()
    }

    /// The size that each growing auto scaling group is to reach.
    pub fn growing_groups(&self) -> BTreeMap<String, u32> {
        let growing = self.changed_groups().into_iter().filter(|it| it.added > 0);
        growing.map(|it| (it.name, it.size)).collect()
    }

    /// The subnets in which the group has not launched such instances before.
    pub(super) fn new_subnets(&self, changed: &ChangedGroup<'a>) -> Vec<&'a Ref> {
        let ids = &self.plan.ids;
        let is_known = |subnet: &Ref| {
            changed.before.is_some_and(|(scaling, template)| {
                template.public_address == changed.template.public_address
                    && (scaling.subnets.iter()).any(|old| ids.id(old) == ids.id(subnet))
            })
        };
        let subnets = changed.scaling.subnets.iter();
        subnets.filter(|subnet| !is_known(subnet)).collect()
    }
}

/// Said while the volumes are yet to be made, since a move takes more afterwards.
pub(super) fn crowded_etcd_zone(preflight: &Preflight) -> Option<Finding> {
    preflight.created::<Volume>().next()?;
    let manifest = preflight.manifest;
    let members = manifest.cluster.etcd_members();
    let zones = members.iter().filter_map(|member| {
        let group = manifest.group(&member.instance_group)?;
        Some(&manifest.cluster.subnet(group.spec.subnets.first()?)?.zone)
    });
    let count = |zone| zones.clone().filter(|other| *other == zone).count();
    let (zone, count) = (zones.clone().map(|zone| (zone, count(zone)))).max_by_key(|it| it.1)?;
    let total = members.len();
    (total > 1 && count > total / 2).then(|| {
        Finding::new(
            format!("{count} of etcd's {total} members are in {zone}, so the API stops when that zone fails"),
            "spread the control-plane groups over three zones; `kedger move member` moves one that runs",
        )
        .certain_if(false)
    })
}
