//! Which instances a smaller group loses, and which AWS replaces by itself after a change.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::nodes::membership::is_too_old;
use crate::cluster::instance::Instance;
use crate::model::GroupPlacement;
use crate::resources::Ids;
use crate::resources::compute::auto_scaling_group::AutoScalingGroup;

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
        let stranded = those(&|instance| !placement.zones.contains(&instance.zone));
        let is_known = stranded.len() == count;
        all.push(Replacement {
            count,
            among: if is_known { stranded } else { staying.to_vec() },
            why: "AWS evens the group out over its zones",
        });
    }
    let on_demand = |group: &AutoScalingGroup| {
        let mixed = group.mixed.as_ref()?;
        Some((mixed.on_demand_base, mixed.on_demand_above_base))
    };
    let wanted = want.on_demand_of(staying.len());
    if let Some(wanted) = wanted.filter(|_| on_demand(want) != on_demand(have)) {
        let present = those(&|instance| !instance.is_spot).len();
        all.push(Replacement {
            count: present.abs_diff(wanted),
            among: those(&|instance| instance.is_spot == (present < wanted)),
            why: "AWS replaces instances to reach the new share of on-demand and spot",
        });
    }
    if want.max_lifetime_seconds != have.max_lifetime_seconds {
        let aged = those(&|instance| is_too_old(want, instance, now));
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
    let mut leaving = Vec::new();
    for _ in 0..count.min(staying.len()) {
        let sizes = by_zone(&staying);
        let rank = |index: &usize| {
            let zone = &staying[*index].zone;
            (placement.zones.contains(zone), Reverse(sizes[zone]))
        };
        let next = (0..staying.len()).min_by_key(rank);
        leaving.extend(next.map(|index| staying.remove(index)));
    }
    (leaving, staying)
}

fn by_zone<'a>(instances: &[&'a Instance]) -> BTreeMap<&'a String, usize> {
    let mut sizes = BTreeMap::new();
    for instance in instances {
        *sizes.entry(&instance.zone).or_default() += 1;
    }
    sizes
}

/// How many instances must move for the group's zones to be evenly filled.
fn unbalanced(instances: &[&Instance], placement: &GroupPlacement) -> usize {
    let (sizes, zones) = (by_zone(instances), &placement.zones);
    let mut counts = Vec::from_iter(zones.iter().map(|it| sizes.get(it).copied().unwrap_or(0)));
    counts.sort_unstable_by_key(|count| Reverse(*count));
    let (share, spare) = (instances.len() / zones.len(), instances.len() % zones.len());
    let ranked = counts.into_iter().enumerate();
    let staying = ranked.map(|(rank, count)| count.min(share + usize::from(rank < spare)));
    instances.len() - staying.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shrinking_group_stays_even_and_leaves_dropped_zones_first() {
        let in_zone = |zone: char| Instance {
            zone: zone.into(),
            ..Instance::default()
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
            assert_eq!(staying.iter().map(|it| &*it.zone).collect::<String>(), left);
            assert_eq!(unbalanced(&staying, &placement), 0);
        }
    }
}
