//! A rename in two steps: the new group is there already, at its minimum, when the old one goes.

use std::collections::BTreeSet;

use super::{Action, Change, Plan, Step};
use crate::cluster::Role;
use crate::cluster::names::TAINT_TAG_PREFIX;
use crate::resources::compute::auto_scaling_group::{AutoScalingGroup, DESIRED_CAPACITY};
use crate::resources::compute::launch_template::LaunchTemplate;
use crate::resources::{FieldChange, Found, Inventory, Kind, Variant, Wanted, has_role};

/// What must be the same in two groups for the nodes of one to stand in for the other's.
fn likeness<'a>(live: &'a Inventory, found: &'a Found) -> Option<impl PartialEq + 'a> {
    let group = found.get::<AutoScalingGroup>()?;
    let (_, template) = live.named::<LaunchTemplate>(&found.key.name)?;
    let taints = (found.tags.iter()).filter(|(key, _)| key.starts_with(TAINT_TAG_PREFIX));
    let is_workers = has_role(&found.tags, Role::Node) && found.is_ours();
    is_workers.then(|| {
        (
            BTreeSet::from_iter(&group.subnets),
            Vec::from_iter(taints),
            &template.instance_type,
            group.mixed.as_ref().map(|mixed| &mixed.instance_types),
        )
    })
}

/// Where a group that has been scaled up goes, one that is just like it grows to its size.
pub fn hand_over(plan: &mut Plan, live: &Inventory) {
    let of_groups = |action| {
        let changes = plan.changes.iter();
        changes.filter(move |it| it.key().kind == Kind::AutoScalingGroup && it.action() == action)
    };
    // The model has shared the nodes out among the new groups.
    if of_groups(Action::Create).any(|change| change.diff.has(DESIRED_CAPACITY)) {
        return;
    }
    let going = BTreeSet::from_iter(of_groups(Action::Delete).map(|it| it.key().clone()));
    let (old, staying): (Vec<_>, Vec<_>) =
        (live.of::<AutoScalingGroup>()).partition(|(found, _)| going.contains(&found.key));
    for (old, scaled) in old.iter().filter(|(_, it)| it.desired_capacity > it.min) {
        let wanted = likeness(live, old);
        let twins = staying
            .iter()
            .filter(|(it, _)| wanted.is_some() && likeness(live, it) == wanted);
        let present: u32 = twins.clone().map(|(_, it)| it.desired_capacity).sum();
        if let Some((twin, have)) = twins.max_by_key(|(_, it)| it.max - it.desired_capacity) {
            let lacking = scaled.desired_capacity.saturating_sub(present);
            grow(plan, twin, have, have.desired_capacity + lacking);
        }
    }
}

fn grow(plan: &mut Plan, found: &Found, have: &AutoScalingGroup, size: u32) {
    let place = plan.changes.iter().position(|it| *it.key() == found.key);
    let planned = place.and_then(|place| plan.changes[place].wanted());
    let mut wanted = planned.cloned().unwrap_or_else(|| Wanted::as_found(found));
    let Some(group) = AutoScalingGroup::of(&wanted.resource) else {
        return;
    };
    let size = size.min(group.max);
    if size <= have.desired_capacity || group.grows_to.is_some() {
        return;
    }
    let mut grown = group.clone();
    grown.grows_to = Some(size);
    wanted.resource = grown.into();
    let diff = place.map(|it| plan.changes.remove(it).diff);
    let mut diff = diff.unwrap_or_default();
    let growth = FieldChange::of(DESIRED_CAPACITY, have.desired_capacity, size);
    diff.0.push(growth);
    let step = Step::Update(wanted, Box::new(found.clone()));
    plan.changes.push(Change { step, diff });
}
