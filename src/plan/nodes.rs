//! What a plan does to running instances.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::Instance;
use indexmap::IndexSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::staleness::{Launch, Versions};
use super::{Plan, Step};
use crate::model::{GroupPlacement, Model, group_of};
use crate::resources::auto_scaling_group::{AutoScalingGroup, LAUNCH};
use crate::resources::instances::{self, Instances};
use crate::resources::launch_template::LaunchTemplate;
use crate::resources::{Inventory, Ownership};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeEffect {
    pub group: String,
    pub instances: usize,
    /// How many a rolling update must then replace, and why.
    pub stale: usize,
    pub reasons: Vec<String>,
    /// How many the apply drains, then terminates.
    pub drained: usize,
    /// How many AWS terminates without a drain, and why.
    pub undrained: usize,
    pub undrained_reasons: Vec<String>,
    #[serde(skip)]
    pub drain: Option<Drain>,
}

/// Instances to retire before their group shrinks or goes.
#[derive(Debug, Clone, PartialEq)]
pub struct Drain {
    pub auto_scaling_group: String,
    /// The group's minimum must first come down to this, if it is higher.
    pub lower_min_to: Option<u32>,
    /// So that an autoscaler cannot refill the group with the pods that are evicted.
    pub pauses_launches: bool,
    pub instances: Vec<String>,
    /// False for bastions, which go without a call to the API.
    pub has_nodes: bool,
}

impl NodeEffect {
    fn terminate(&mut self, count: usize, why: &str) {
        if count > 0 {
            self.undrained += count;
            self.undrained_reasons.push(why.to_owned());
        }
    }

    fn retire(
        &mut self,
        leaving: &[&Instance],
        name: &str,
        lower_min_to: Option<u32>,
        pauses_launches: bool,
        cloud_only: bool,
    ) {
        if cloud_only {
            self.terminate(leaving.len(), "--cloudonly skips the drain");
        } else if !leaving.is_empty() {
            self.drained = leaving.len();
            let instances = leaving
                .iter()
                .filter_map(|instance| instance.instance_id.clone())
                .collect();
            self.drain = Some(Drain {
                auto_scaling_group: name.to_owned(),
                lower_min_to,
                pauses_launches,
                instances,
                has_nodes: !leaving.iter().all(|instance| is_bastion(instance)),
            });
        }
    }
}

fn is_bastion(instance: &Instance) -> bool {
    let mut tags = instance.tags().iter();
    tags.any(|tag| tag.key() == Some("k8s.io/role/bastion"))
}

fn alive<'a>(live: &'a Inventory, name: &str) -> Vec<&'a Instance> {
    let found = live
        .named::<Instances>(name)
        .into_iter()
        .flat_map(|(_, instances)| &instances.0);
    found
        .filter(|instance| instances::is_alive(instance))
        .collect()
}

/// The effects on groups that stay.
pub fn effects(
    plan: &Plan,
    model: &Model,
    live: &Inventory,
    versions: &Versions,
    cluster: &str,
    cloud_only: bool,
    now: Timestamp,
) -> Vec<NodeEffect> {
    let of_group = |(name, placement): (&String, &GroupPlacement)| {
        let (found, have) = live
            .named::<AutoScalingGroup>(name)
            .filter(|(found, _)| found.ownership == Ownership::Ours)?;
        let want = model.desired.named::<AutoScalingGroup>(name)?;
        let released = live
            .named::<LaunchTemplate>(name)
            .filter(|(found, _)| found.ownership == Ownership::Released);
        let template = released
            .map(|(_, template)| template)
            .or(model.desired.named(name))?;
        let hostname_in = |id: &str| {
            placement
                .hostnames
                .iter()
                .find(|(subnet, _)| plan.ids.id(subnet) == Some(id))
                .map(|(_, kind)| *kind)
        };
        let mut launch = Launch::new(template, want, hostname_in, versions, &plan.ids);
        let mut running: Vec<(&Instance, Vec<String>)> = alive(live, name)
            .into_iter()
            .map(|instance| (instance, launch.reasons(instance)))
            .collect();
        let mut effect = NodeEffect {
            group: group_of(&found.key, cluster)?.to_owned(),
            instances: running.len(),
            ..NodeEffect::default()
        };

        // Within a zone, those that would have to be replaced anyway leave first, and then the oldest.
        running.sort_by_key(|(_, reasons)| reasons.is_empty());
        let is_member = |instance: &Instance| {
            instance.instance_id().is_some_and(|id| {
                have.members
                    .get(id)
                    .is_some_and(|state| !state.starts_with("Terminat"))
            })
        };
        let members: Vec<&Instance> = running
            .iter()
            .map(|(instance, _)| *instance)
            .filter(|instance| is_member(instance))
            .collect();
        let excess = if want.max < have.max {
            members.len().saturating_sub(want.max as usize)
        } else {
            0
        };
        let (leaving, staying) = take_evenly(members, excess, placement);
        let (leaving, staying) = (leaving.as_slice(), staying.as_slice());
        let may_pause = !want.suspended.contains(LAUNCH) && !have.suspended.contains(LAUNCH);
        effect.retire(
            leaving,
            name,
            (want.min < have.min).then_some(want.min),
            may_pause,
            cloud_only,
        );
        running.retain(|(instance, reasons)| !reasons.is_empty() && !leaving.contains(instance));
        effect.stale = running.len();
        effect.reasons = running
            .into_iter()
            .flat_map(|(_, reasons)| reasons)
            .collect::<IndexSet<_>>()
            .into_iter()
            .collect();

        let subnets = |group: &AutoScalingGroup| {
            group
                .subnets
                .iter()
                .map(|subnet| plan.ids.show(subnet))
                .collect::<IndexSet<_>>()
        };
        let rebalances = |group: &AutoScalingGroup| !group.suspended.contains("AZRebalance");
        if rebalances(want) && (subnets(want) != subnets(have) || !rebalances(have)) {
            effect.terminate(
                unbalanced(staying, placement),
                "AWS evens the group out over its zones",
            );
        }
        let on_demand = |group: &AutoScalingGroup| {
            group
                .mixed
                .as_ref()
                .map(|mixed| (mixed.on_demand_base, mixed.on_demand_above_base))
        };
        if let Some((base, percent)) =
            on_demand(want).filter(|_| on_demand(want) != on_demand(have))
        {
            let base = staying.len().min(base.unsigned_abs() as usize);
            let wanted =
                base + ((staying.len() - base) * percent.unsigned_abs() as usize).div_ceil(100);
            let now = staying
                .iter()
                .filter(|instance| !instances::is_spot(instance))
                .count();
            effect.terminate(
                now.abs_diff(wanted),
                "AWS replaces instances to reach the new share of on-demand and spot",
            );
        }
        if let Some(lifetime) = want
            .max_lifetime_seconds
            .filter(|_| want.max_lifetime_seconds != have.max_lifetime_seconds)
        {
            let is_over = |instance: &&&Instance| {
                instance
                    .launch_time()
                    .is_some_and(|time| now.as_second() - time.secs() > lifetime.into())
            };
            effect.terminate(
                staying.iter().filter(is_over).count(),
                "they are older than the new maxInstanceLifetime",
            );
        }
        effect.undrained = effect.undrained.min(effect.instances - effect.drained);
        (effect.stale + effect.drained + effect.undrained > 0).then_some(effect)
    };
    model.placements.iter().filter_map(of_group).collect()
}

/// Splits off `count` instances, each from the zone that then has most, so that AWS need not rebalance.
fn take_evenly<'a>(
    mut staying: Vec<&'a Instance>,
    count: usize,
    placement: &GroupPlacement,
) -> (Vec<&'a Instance>, Vec<&'a Instance>) {
    let mut sizes: BTreeMap<&str, usize> = BTreeMap::new();
    staying
        .iter()
        .for_each(|instance| *sizes.entry(instances::zone(instance)).or_default() += 1);
    let mut leaving = Vec::new();
    for _ in 0..count {
        let rank = |index: &usize| {
            let zone = instances::zone(staying[*index]);
            (
                placement.zones.contains(zone),
                std::cmp::Reverse(sizes[zone]),
            )
        };
        let Some(index) = (0..staying.len()).min_by_key(rank) else {
            break;
        };
        let instance = staying.remove(index);
        sizes
            .entry(instances::zone(instance))
            .and_modify(|size| *size -= 1);
        leaving.push(instance);
    }
    (leaving, staying)
}

/// How many instances must move for the group's zones to be evenly filled.
fn unbalanced(instances: &[&Instance], placement: &GroupPlacement) -> usize {
    let mut counts: BTreeMap<&str, usize> = placement
        .zones
        .iter()
        .map(|zone| (zone.as_str(), 0))
        .collect();
    for instance in instances {
        if let Some(count) = counts.get_mut(instances::zone(instance)) {
            *count += 1;
        }
    }
    let mut counts: Vec<usize> = counts.into_values().collect();
    counts.sort_unstable_by(|a, b| b.cmp(a));
    let (share, spare) = (
        instances.len() / counts.len(),
        instances.len() % counts.len(),
    );
    let staying: usize = counts
        .iter()
        .enumerate()
        .map(|(rank, count)| (*count).min(share + usize::from(rank < spare)))
        .sum();
    instances.len() - staying
}

/// The effects on groups that the plan deletes.
pub fn removal_effects(
    plan: &Plan,
    live: &Inventory,
    cluster: &str,
    cloud_only: bool,
) -> Vec<NodeEffect> {
    let of_change = |step: &Step| {
        let Step::Delete(found) = step else {
            return None;
        };
        let (name, leaving) = (
            &found.key.name,
            found
                .get::<Instances>()
                .map(|_| alive(live, &found.key.name))?,
        );
        let mut effect = NodeEffect {
            group: group_of(&found.key, cluster)?.to_owned(),
            instances: leaving.len(),
            ..NodeEffect::default()
        };
        match live
            .named::<AutoScalingGroup>(name)
            .filter(|(group, _)| !group.going)
        {
            Some((_, group)) => effect.retire(
                &leaving,
                name,
                Some(0),
                !group.suspended.contains(LAUNCH),
                cloud_only,
            ),
            None => effect.terminate(leaving.len(), "their group is already gone"),
        }
        (!leaving.is_empty()).then_some(effect)
    };
    plan.changes
        .iter()
        .filter_map(|change| of_change(&change.step))
        .collect()
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::Placement;

    use super::*;

    #[test]
    fn a_shrinking_group_stays_even_and_leaves_dropped_zones_first() {
        let in_zone = |zone: char| {
            Instance::builder()
                .placement(Placement::builder().availability_zone(zone).build())
                .build()
        };
        let placement = GroupPlacement {
            zones: ["a", "b", "c"].map(str::to_owned).into(),
            ..GroupPlacement::default()
        };
        for (zones, count, left) in [
            ("aabbcc", 3, "abc"),
            ("aaaabc", 3, "abc"),
            ("aabcx", 1, "aabc"),
        ] {
            let all: Vec<Instance> = zones.chars().map(in_zone).collect();
            let (_, staying) = take_evenly(all.iter().collect(), count, &placement);
            assert_eq!(
                staying
                    .iter()
                    .map(|it| instances::zone(it))
                    .collect::<String>(),
                left
            );
            assert_eq!(unbalanced(&staying, &placement), 0);
        }
    }
}
