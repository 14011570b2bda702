//! What it takes to undo an unfinished roll.

use std::cmp::Reverse;

use crate::cluster::fleet::{Fleet, Group};
use crate::cluster::instance::Instance;
use crate::error::{Error, Result};
use crate::kube::{Node, Survey, marks};

/// On an instance that is going back: its group's sizes before, as `<desired>/<max>`.
/// Attaching raises both for a while, and a killed run must not leave them so.
pub const SIZES_TAG: &str = "kedger.io/restore-sizes";

fn recorded_sizes(group: &Group) -> Option<(u32, u32)> {
    let record = group.instances.iter().find_map(|it| it.tag(SIZES_TAG))?;
    let (desired, max) = record.split_once('/')?;
    Some((desired.parse().ok()?, max.parse().ok()?))
}

/// The desired capacity and the maximum that the group is to be left with.
pub fn original_sizes(group: &Group) -> (u32, u32) {
    recorded_sizes(group).unwrap_or((group.desired_capacity, group.max_size))
}

pub fn ensure_none_unfinished(fleet: &Fleet) -> Result<()> {
    let Some(group) = fleet.groups.iter().find(|it| recorded_sizes(it).is_some()) else {
        return Ok(());
    };
    let message = format!("undoing the surge of {} was interrupted", group.name);
    Err(Error::new(message).hint("finish it with `kedger rolling-update cluster --abort --yes`"))
}

/// What is to be undone on one instance.
pub fn chores(instance: &Instance, node: Option<&Node>) -> Vec<&'static str> {
    let going_back = "return to its group, in place of the newest or an unready member";
    let chores = [
        node.is_some_and(marks::is_tainted).then_some("untaint"),
        node.is_some_and(marks::is_cordoned_by_us)
            .then_some("uncordon"),
        instance.was_surged().then_some(going_back),
    ];
    chores.into_iter().flatten().collect()
}

/// The members that make room for those that return: the unready first, then the newest.
pub fn displaced(survey: &Survey, group: &Group, returning: usize) -> Vec<String> {
    let mut others = Vec::from_iter(group.members().filter(|it| !it.was_surged()));
    others.sort_by_key(|it| (survey.has_ready_node(it), Reverse(it.launched_at)));
    // An autoscaler may have added more since.
    let surplus = (others.len() + returning).saturating_sub(original_sizes(group).0 as usize);
    let displaced = others.into_iter().take(surplus.min(returning));
    displaced.map(|instance| instance.id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roll::examples::*;

    #[test]
    fn the_unready_and_then_the_newest_make_room_and_no_more_than_return() {
        for (desired, returning, expected) in [
            (3, 1, "b"),
            (3, 2, "b c"),
            (4, 2, "b"),
            (4, 1, ""),
            (1, 1, "b"),
        ] {
            let mut group = workers(&["a", "b", "c", "surged"]);
            group.desired_capacity = desired;
            group.instances[2].launched_at += std::time::Duration::from_secs(1);
            surge(&mut group.instances[3]);
            group.instances[3].lifecycle_state = Some("InService".to_owned());
            let survey = survey(vec![group], vec![node("a"), node("c")]);
            let ids = displaced(&survey, &survey.fleet.groups[0], returning);
            assert_eq!(ids.join(" "), expected, "{desired} {returning}");
        }
    }

    #[test]
    fn sizes_that_a_killed_abort_recorded_count_and_stop_a_roll() {
        let mut fleet = survey(vec![workers(&["a", "b"])], Vec::new()).fleet;
        assert_eq!(original_sizes(&fleet.groups[0]), (2, 9));
        assert!(ensure_none_unfinished(&fleet).is_ok());
        tag(&mut fleet.groups[0].instances[1], SIZES_TAG, "1/4");
        assert_eq!(original_sizes(&fleet.groups[0]), (1, 4));
        assert!(ensure_none_unfinished(&fleet).is_err());
    }

    #[test]
    fn each_mark_of_a_roll_is_a_chore() {
        let mut instance = Instance::default();
        assert!(chores(&instance, Some(&node("a"))).is_empty());
        assert_eq!(chores(&instance, Some(&tainted("a"))), ["untaint"]);
        assert_eq!(chores(&instance, Some(&cordoned("a"))), ["uncordon"]);
        surge(&mut instance);
        assert!(chores(&instance, None)[0].starts_with("return to its group"));
    }
}
