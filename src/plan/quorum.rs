//! Refuses a plan that would take etcd's majority down. `rolling::Gate` then watches each termination.

use super::Plan;
use crate::cluster::Role;
use crate::cluster::fleet::has_quorum;
use crate::error::{Error, Result};
use crate::resources::compute::auto_scaling_group::AutoScalingGroup;
use crate::resources::{Desired, Tags, Variant, has_role};

pub fn check_quorum(plan: &mut Plan, desired: &Desired, members: usize) -> Result<()> {
    let ending = plan.nodes.iter().filter(|it| !it.etcd_leaving.is_empty());
    let ending = Vec::from_iter(ending.map(|effect| effect.group.as_str()));
    let is_too_many = |count: usize| !has_quorum(members.saturating_sub(count), members);
    if is_too_many(ending.len()) {
        return Err(Error::new(format!(
            "this would terminate the instances of {} together, and etcd's {members} members would lose their quorum",
            ending.join(", ")
        ))
        .hint("rename or change one control-plane group at a time, and apply after each"));
    }
    let note = match members {
        1 => "The API is down from then until its replacement is up.",
        _ => "That waits until the other members have a quorum.",
    };
    let notes = ending.iter().map(|group| {
        format!("etcd is backed up, and then loses its member in {group} for a while. {note}")
    });
    plan.notes.extend(Vec::from_iter(notes));

    let is_member = |tags: &Tags| has_role(tags, Role::ControlPlane);
    let ageing = desired.iter().filter(|wanted| {
        let group = AutoScalingGroup::of(&wanted.resource);
        is_member(&wanted.tags) && group.is_some_and(|it| it.max_lifetime_seconds.is_some())
    });
    let sets_lifetime = plan.changes.iter().any(|change| {
        change.wanted().is_some_and(|it| is_member(&it.tags))
            && change
                .diff
                .0
                .iter()
                .any(|field| field.field == "maxInstanceLifetimeSeconds" && field.old.is_none())
    });
    if sets_lifetime && is_too_many(ageing.count()) {
        return Err(Error::new(
            "with maxInstanceLifetime on these control-plane groups, AWS could replace most of etcd's members at once",
        )
        .hint("remove it, and renew them with `kedger rolling-update cluster --role control-plane --force --yes`"));
    }
    Ok(())
}
