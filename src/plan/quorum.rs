//! Refuses a plan that would take etcd's majority down. `ops::rolling::Gate` then watches each termination.

use super::Plan;
use crate::cluster::Role;
use crate::cluster::fleet::has_quorum;
use crate::error::{Error, Result};
use crate::resources::compute::auto_scaling_group::{AutoScalingGroup, MAX_LIFETIME};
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
        let mut fields = change.diff.0.iter();
        change.wanted().is_some_and(|it| is_member(&it.tags))
            && fields.any(|field| field.is(MAX_LIFETIME) && field.old.is_none())
    });
    if sets_lifetime && is_too_many(ageing.count()) {
        return Err(Error::new(
            "with maxInstanceLifetime on these control-plane groups, AWS could replace most of etcd's members at once",
        )
        .hint("remove it, and renew them with `kedger rolling-update cluster --role control-plane --force --yes`"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::names::tags_of_role;
    use crate::plan::{Claims, NodeEffect};
    use crate::resources::{Found, Inventory, Ref};

    /// The notes, if the plan may end the members of this many groups. A worker goes too.
    fn ending(count: usize, members: usize) -> Result<Vec<String>> {
        let effect = |group: String, etcd_leaving| NodeEffect {
            group,
            etcd_leaving,
            ..NodeEffect::default()
        };
        let mut plan = Plan::default();
        plan.nodes.push(effect("nodes".to_owned(), Vec::new()));
        let both = ["i-1", "i-2"].map(str::to_owned);
        let of_member = |index| effect(format!("cp{index}"), both.to_vec());
        plan.nodes.extend((0..count).map(of_member));
        check_quorum(&mut plan, &Desired::default(), members).map(|()| plan.notes)
    }

    #[test]
    fn a_plan_may_end_only_a_minority_of_members_or_the_only_one() {
        for (count, members, is_allowed) in [
            (0, 3, true),
            (1, 1, true),
            (1, 3, true),
            (2, 3, false),
            (4, 3, false),
            (2, 5, true),
            (3, 5, false),
            (2, 4, false),
        ] {
            let notes = ending(count, members).ok().map(|notes| notes.len());
            assert_eq!(notes, is_allowed.then_some(count), "{count} of {members}");
        }
        let refusal = ending(2, 3).unwrap_err();
        assert!(refusal.message().contains(" of cp0, cp1 together"));
        assert!(ending(1, 1).unwrap()[0].contains("The API is down"));
        assert!(ending(1, 3).unwrap()[0].contains("waits until the other members"));
    }

    /// Groups with a role, and a `maxInstanceLifetime` in days before and after. 0 is none.
    fn allows_lifetimes(groups: &[(Role, i32, i32)]) -> bool {
        let scaling = |days: i32| AutoScalingGroup {
            max_lifetime_seconds: (days > 0).then_some(days * 86_400),
            ..AutoScalingGroup::new(Ref::id("lt-1"), Vec::new(), 1, 1)
        };
        let (mut desired, mut live) = (Desired::default(), Inventory::default());
        for (index, (role, before, after)) in groups.iter().enumerate() {
            let name = format!("group-{index}");
            desired.add(&name, tags_of_role(*role), scaling(*after));
            live.extend([Found::ours(&name, &name, scaling(*before))]);
        }
        let mut plan = Plan::converge(&desired, &live, &Claims::new(), false).unwrap();
        check_quorum(&mut plan, &desired, 3).is_ok()
    }

    #[test]
    fn a_lifetime_is_not_added_once_most_members_would_have_one() {
        use Role::{ControlPlane as Member, Node};
        for (groups, expected) in [
            ([(Member, 0, 7), (Member, 0, 0), (Node, 0, 7)], true),
            ([(Member, 0, 7), (Member, 0, 7), (Node, 0, 0)], false),
            ([(Member, 0, 7), (Member, 7, 7), (Member, 0, 0)], false),
            // What is so already must not stop other changes.
            ([(Member, 7, 7), (Member, 7, 7), (Node, 0, 7)], true),
            ([(Member, 7, 9), (Member, 7, 7), (Member, 7, 0)], true),
        ] {
            assert_eq!(allows_lifetimes(&groups), expected, "{groups:?}");
        }
    }
}
