//! What must be up before instances are removed for good.

use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::Role;
use crate::cluster::fleet::Group;
use crate::cluster::instance::Instance;
use crate::kube::{Survey, health};
use crate::spec::Manifest;

const BOOT_PATIENCE: Duration = Duration::from_secs(900);

/// When one group takes another's place, the evicted pods need its nodes, and etcd's volume its instance.
pub fn awaited(
    manifest: &Manifest,
    survey: &Survey,
    leaving: &[String],
    now: Timestamp,
) -> Option<String> {
    let groups = || survey.fleet.groups.iter();
    let shrinks = |group: &Group| group.instances.iter().any(|it| leaving.contains(&it.id));
    let is_in_spec = |group: &Group| manifest.group(&group.name).is_some();
    let moves_member =
        groups().any(|it| it.role == Role::ControlPlane && shrinks(it) && !is_in_spec(it));
    let mut staying = groups().filter(|it| is_in_spec(it) && !shrinks(it));
    staying.find_map(|group| match group.role {
        Role::Node if survey.has_api => coming_up(survey, group, now),
        Role::ControlPlane if moves_member => health::shortfall(group).map(|it| it.message),
        _ => None,
    })
}

/// How far a new or growing worker group has got. One with a node that has long been sick is not waited for.
fn coming_up(survey: &Survey, group: &Group, now: Timestamp) -> Option<String> {
    let is_ready = |it: &&Instance| survey.node(it).is_some_and(|node| node.problem.is_none());
    let (ready, unready): (Vec<_>, Vec<_>) = group.members().partition(is_ready);
    let is_new = unready
        .iter()
        .all(|it| now < it.launched_at + BOOT_PATIENCE);
    let (name, ready, wanted) = (&group.name, ready.len(), group.desired_capacity as usize);
    (group.can_launch() && is_new && ready < wanted)
        .then(|| format!("{name} has {ready} of {wanted} nodes ready"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roll::examples::*;

    #[test]
    fn a_drain_waits_for_workers_that_are_still_booting() {
        let awaited = |survey: &Survey, leaving: &str, age: Duration| {
            awaited(&manifest("{}"), survey, &[leaving.to_owned()], NOW + age)
        };
        let (young, old) = (BOOT_PATIENCE / 2, BOOT_PATIENCE);
        let all_up = survey(vec![workers(&["a"])], vec![node("a")]);
        assert_eq!(awaited(&all_up, "x", young), None);
        let mut survey = survey(vec![workers(&["a", "b"])], vec![node("a")]);
        let news = awaited(&survey, "x", young).unwrap();
        assert_eq!(news, "workers has 1 of 2 nodes ready");
        assert_eq!(awaited(&survey, "x", old), None);
        assert_eq!(awaited(&survey, "a", young), None);
        survey.has_api = false;
        assert_eq!(awaited(&survey, "x", young), None);
        survey.has_api = true;
        survey.fleet.groups[0].suspended_processes = vec!["Launch".to_owned()];
        assert_eq!(awaited(&survey, "x", young), None);
    }

    #[test]
    fn a_renamed_member_waits_for_its_new_groups_instance() {
        let mut new = masters(&[]);
        new.desired_capacity = 1;
        let old = group("old-masters", Role::ControlPlane, &["m"]);
        let gone = group("gone", Role::Node, &["w"]);
        let survey = survey(vec![new, old, gone], Vec::new());
        let awaited = |id: &str| awaited(&manifest("{}"), &survey, &[id.to_owned()], NOW);
        let news = awaited("m").unwrap();
        assert_eq!(news, "instance group masters has 0 of 1 instances");
        assert_eq!(awaited("w"), None);
    }
}
