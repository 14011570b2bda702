use super::*;
use crate::cluster::names::VERSION_TAG;
use crate::plan::Change;
use crate::resources::compute::instances::Instances;
use crate::resources::fixtures::with;
use crate::resources::{Ref, Tags};

const NAME: &str = "nodes.demo";

fn scaling(max: u32) -> AutoScalingGroup {
    AutoScalingGroup::new(Ref::id("lt-1"), Vec::new(), 0, max)
}

/// A group with a stale instance in each state, named after it.
fn inventory() -> Inventory {
    let states = ["InService", "Pending", "Standby", "Terminating:Wait"];
    let mut tags = names::tags_of_role(Role::Node);
    tags.insert(VERSION_TAG.to_owned(), "1.35.0".to_owned());
    let instance = |id: &str| Instance {
        tags: tags.clone(),
        id: id.to_owned(),
        instance_type: "m5.large".to_owned(),
        ..Instance::default()
    };
    let members = states.map(|state| (state.to_owned(), state.to_owned()));
    let group = AutoScalingGroup {
        members: members.into(),
        ..scaling(9)
    };
    let instances = states.into_iter().chain(["DetachedByHand"]).map(instance);
    let instances = Instances::new(instances.collect());
    Inventory::from_iter([
        with("auto-scaling-group nodes.demo group=nodes", group),
        with("instances nodes.demo id=instances group=nodes", instances),
    ])
}

/// The spec has 1.36, and workers' templates this minor.
fn effect_of(max: u32, workers_minor: u64) -> NodeEffect {
    let mut model = Model::default();
    let Model {
        desired,
        placements,
        ..
    } = &mut model;
    desired.add(NAME, Tags::new(), scaling(max));
    desired.add(NAME, Tags::new(), LaunchTemplate::default());
    placements.insert(NAME.to_owned(), GroupPlacement::default());
    let around = Circumstances {
        model: &model,
        live: &inventory(),
        versions: &Versions::new(),
        configs: &Configs::new(),
        kubernetes: &Version::new(1, 36, 0),
        worker_version: &Version::new(1, workers_minor, 0),
        cloud_only: false,
        now: Timestamp::UNIX_EPOCH,
    };
    effects(&Plan::default(), &around).unwrap().remove(0)
}

#[test]
fn only_members_in_service_are_counted_rolled_and_given_up() {
    for (max, expected) in [(2, (2, 2, 0)), (1, (2, 1, 1))] {
        let effect = effect_of(max, 36);
        assert_eq!((effect.instances, effect.stale, effect.drained), expected);
    }
}

#[test]
fn workers_that_wait_for_the_control_plane_are_stale_already() {
    let reason = "Kubernetes version 1.35.0 -> 1.36.0".to_owned();
    assert!(effect_of(9, 35).reasons.contains(&reason));
    // From then on, it is the template that differs.
    assert!(!effect_of(9, 36).reasons.contains(&reason));
}

#[test]
fn a_group_that_goes_drains_all_that_are_not_already_terminating() {
    let live = inventory();
    let deletes = live.iter().map(|found| Change::delete(found, &live.ids()));
    let plan = Plan {
        changes: deletes.collect(),
        ..Plan::default()
    };
    let effect = removal_effects(&plan, &live, false).unwrap().remove(0);
    assert_eq!(
        effect.leaving,
        ["InService", "Pending", "Standby", "DetachedByHand"]
    );
    assert_eq!(effect.drain.unwrap().instances, effect.leaving);
}
