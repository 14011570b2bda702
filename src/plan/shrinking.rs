//! Which instances a smaller group loses, and which AWS replaces by itself after a change.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::Instance;
use jiff::Timestamp;

use crate::model::GroupPlacement;
use crate::resources::Ids;
use crate::resources::compute::auto_scaling_group::AutoScalingGroup;
use crate::resources::compute::instances;

/// Instances that AWS terminates, without a drain.
pub(super) struct Replacement<'a> {
    pub count: usize,
    /// Those among which AWS chooses.
    pub among: Vec<&'a Instance>,
    pub why: &'static str,
}

pub(super) fn replacements<'a>(
    (want, have): (&AutoScalingGroup, &AutoScalingGroup),
    staying: &[&'a Instance],
    placement: &GroupPlacement,
    ids: &Ids,
    now: Timestamp,
) -> Vec<Replacement<'a>> {
    let mut all = Vec::new();
    let subnets = |group: &AutoScalingGroup| {
        BTreeSet::from_iter(group.subnets.iter().map(|subnet| ids.show(subnet)))
    };
    let rebalances = |group: &AutoScalingGroup| !group.suspended.contains("AZRebalance");
    let those = |pick: &dyn Fn(&Instance) -> bool| {
        Vec::from_iter(staying.iter().copied().filter(|instance| pick(instance)))
    };
    if rebalances(want) && (subnets(want) != subnets(have) || !rebalances(have)) {
        let count = unbalanced(staying, placement);
        let stranded = those(&|instance| !placement.zones.contains(instances::zone(instance)));
        all.push(Replacement {
            count,
            among: if stranded.len() == count {
                stranded
            } else {
                staying.to_vec()
            },
            why: "AWS evens the group out over its zones",
        });
    }
    let on_demand = |group: &AutoScalingGroup| {
        let mixed = group.mixed.as_ref()?;
        Some((mixed.on_demand_base, mixed.on_demand_above_base))
    };
    let wanted = want.on_demand_of(staying.len());
    if let Some(wanted) = wanted.filter(|_| on_demand(want) != on_demand(have)) {
        let present = those(&|instance| !instances::is_spot(instance)).len();
        all.push(Replacement {
            count: present.abs_diff(wanted),
            among: those(&|instance| instances::is_spot(instance) == (present < wanted)),
            why: "AWS replaces instances to reach the new share of on-demand and spot",
        });
    }
    if want.max_lifetime_seconds != have.max_lifetime_seconds {
        let aged = those(&|instance| want.is_too_old(instance, now));
        all.push(Replacement {
            count: aged.len(),
            among: aged,
            why: "they are older than the new maxInstanceLifetime",
        });
    }
    all.retain(|replacement| replacement.count > 0);
    all
}

/// Splits off `count` instances, each from the zone that then has most, so that AWS need not rebalance.
pub(super) fn take_evenly<'a>(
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
