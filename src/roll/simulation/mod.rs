//! The decision, run to its end in seeded worlds.

mod world;

use fastrand::Rng;

use self::world::{World, old_group, serving};
use super::decide::{Health, Machine, Stage};
use super::examples::group_view;
use crate::cluster::Role;

/// 5,000 nodes in 100 groups of 30 to 70, with limits as percentages.
fn large_cluster(seed: u64, surge: usize, unavailable: usize, parallel_groups: usize) -> World {
    let group = |index: usize| {
        let size = [30, 70, 40, 60, 50][index % 5];
        let surge = (size * surge).div_ceil(100);
        let name = format!("nodes{index:03}");
        old_group(&name, size, surge, size * unavailable / 100)
    };
    World::new(seed, 3, (0..100).map(group).collect(), parallel_groups)
}

fn assert_finishes(world: &mut World, what: &str) {
    assert!(world.run(), "{what} stalled: {:#?}", world.view.groups);
    for group in &world.view.groups {
        assert_eq!(group.machines.len(), group.desired, "{what}");
        let is_clean = |it: &Machine| !it.old && it.stage == Stage::Unmarked;
        assert!(group.machines.iter().all(is_clean), "{what}");
    }
}

/// The documentation quotes these ratios.
#[test]
fn without_faults_a_roll_takes_little_longer_than_its_limits_allow() {
    let mut table = String::new();
    for (surge, unavailable, parallel_groups) in [
        (1, 0, 10),
        (10, 0, 1),
        (0, 10, 4),
        (10, 10, 10),
        (25, 0, 100),
    ] {
        let mut world = large_cluster(1, surge, unavailable, parallel_groups);
        assert_finishes(&mut world, "the roll");
        assert_eq!(world.launches, 5004);
        let ratio = world.now as f64 / world.lower_bound();
        let hours = world.now as f64 / 3600.0;
        let row = format!(
            "| {surge}% | {unavailable}% | {parallel_groups} | {hours:.1} h | {ratio:.2} |"
        );
        assert!((1.0..=1.2).contains(&ratio), "{row}");
        table.extend([&row, "\n"]);
    }
    let manual = include_str!("../../../docs/performance.md");
    assert!(manual.contains(&table), "the manual should say:\n{table}");
}

#[test]
fn a_large_roll_keeps_its_limits_through_faults() {
    let mut world = large_cluster(2, 10, 5, 10).with_a_fault_every(45);
    assert_finishes(&mut world, "the roll");
    assert!(world.faults > 300, "only {} faults", world.faults);
}

#[test]
fn small_rolls_keep_their_limits_through_faults() {
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let etcd_members = [1, 3, 5][rng.usize(..3)];
        let parallel_groups = rng.usize(1..4);
        let groups = (0..rng.usize(1..5)).map(|index| {
            let surge = rng.usize(0..7);
            let unavailable = rng.usize(0..4).max(usize::from(surge == 0));
            let size = rng.usize(0..12);
            old_group(&format!("nodes{index}"), size, surge, unavailable)
        });
        let mut world = World::new(seed, etcd_members, groups.collect(), parallel_groups)
            .with_a_fault_every(90);
        assert_finishes(&mut world, &format!("seed {seed}"));
    }
}

/// A world in which only these workers are old.
fn with_workers(groups: &[&str]) -> World {
    let mut world = World::new(0, 3, groups.iter().copied().map(group_view).collect(), 1);
    for group in (world.view.groups.iter_mut()).filter(|group| group.role != Role::Node) {
        group.machines[0].old = false;
    }
    world
}

#[test]
fn a_failed_canary_leaves_every_old_worker_serving() {
    let mut world = with_workers(&["nodes 10 5/5 o o o o o o o o o o", "others 3 1/0 o o o"]);
    world.new_machines_work = false;
    assert!(!world.run());
    assert_eq!(world.launches, 1);
    let workers = world.view.groups[4..].iter();
    assert_eq!(Vec::from_iter(workers.map(serving)), [10, 3]);
}

#[test]
fn broken_workers_do_not_stall_a_roll() {
    let mut world = with_workers(&["nodes 5 2/0 o o o o! o!"]);
    assert_finishes(&mut world, "the roll");
}

#[test]
fn a_sick_node_stops_only_its_own_group_unless_it_is_of_the_control_plane() {
    let mut world = with_workers(&["nodes 3 1/0 o o o", "others 2 1/0 p! p"]);
    world.view.groups[1].machines[0].health = Health::Degraded;
    assert!(!world.run());
    assert_eq!(world.launches, 0);
    world.view.groups[1].machines[0].health = Health::Ready;
    assert_finishes(&mut world, "the roll");
}

#[test]
fn without_drain_and_terminate_a_roll_only_taints_and_surges() {
    let mut world = with_workers(&["nodes- 4 2/1 o o o o"]);
    assert!(world.run());
    let group = &world.view.groups[4];
    let stages = Vec::from_iter(group.old().map(|machine| machine.stage));
    assert_eq!(stages, [Stage::Tainted; 4]);
    assert_eq!(serving(group), 6);
}
