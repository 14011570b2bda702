use super::*;
use crate::plan::Change;
use crate::resources::compute::instances::Instances;
use crate::resources::{Found, Ref, Tags};

const NAME: &str = "nodes.demo";

fn scaling(max: u32) -> AutoScalingGroup {
    AutoScalingGroup::new(Ref::id("lt-1"), Vec::new(), 0, max)
}

/// A group with a stale instance in each state, named after it.
fn inventory() -> Inventory {
    let states = ["InService", "Pending", "Standby", "Terminating:Wait"];
    let instance = |id: &str| Instance {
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
    let found = [
        Found::ours(NAME, NAME, group),
        Found::ours(NAME, "instances", Instances::new(instances.collect())),
    ];
    let mut live = Inventory::default();
    live.extend(found.map(|found| Found {
        group: Some("nodes".to_owned()),
        ..found
    }));
    live
}

#[test]
fn only_members_in_service_are_counted_rolled_and_given_up() {
    let live = inventory();
    for (max, expected) in [(2, (2, 2, 0)), (1, (2, 1, 1))] {
        let mut model = Model::default();
        model.desired.add(NAME, Tags::new(), scaling(max));
        model
            .desired
            .add(NAME, Tags::new(), LaunchTemplate::default());
        model
            .placements
            .insert(NAME.to_owned(), GroupPlacement::default());
        let around = Circumstances {
            model: &model,
            live: &live,
            versions: &Versions::new(),
            kubernetes: &Version::new(1, 36, 0),
            cloud_only: false,
            now: Timestamp::UNIX_EPOCH,
        };
        let effect = effects(&Plan::default(), &around).unwrap().remove(0);
        assert_eq!((effect.instances, effect.stale, effect.drained), expected);
    }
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
