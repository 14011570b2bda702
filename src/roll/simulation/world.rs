//! A cluster in simulated time. It checks every action against the limits before it takes effect.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::cluster::Role;
use crate::cluster::instance::Membership;
use crate::roll::decide::{Action, GroupView, Health, Machine, Stage, View, decide};
use crate::roll::examples::{group_view, machine};
use crate::roll::view::LONGEST_PAUSE;

const BOOT_SECONDS: std::ops::RangeInclusive<u64> = 90..=150;
const DRAIN_SECONDS: std::ops::RangeInclusive<u64> = 20..=60;
/// The roll sees each change this late at worst, its own too.
const LOOK_SECONDS: u64 = LONGEST_PAUSE.as_secs();

enum Event {
    Healthy(usize, String),
    Drained(usize, String),
    PodsRecovered,
    Fault,
}

/// How long a group's boots and drains took.
#[derive(Default, Clone)]
struct Work {
    canary: u64,
    rest: u64,
    has_booted: bool,
}

pub struct World {
    pub view: View,
    pub now: u64,
    pub new_machines_work: bool,
    pub launches: usize,
    pub faults: usize,
    rng: Rng,
    events: BTreeMap<(u64, u64), Event>,
    serial: u64,
    fault_every: u64,
    work: Vec<Work>,
}

pub fn old_group(name: &str, size: usize, surge: usize, unavailable: usize) -> GroupView {
    let machines = " o".repeat(size);
    group_view(&format!("{name} {size} {surge}/{unavailable}{machines}"))
}

pub fn serving(group: &GroupView) -> usize {
    let serves =
        |machine: &&Machine| machine.health != Health::Down && machine.stage < Stage::Cordoned;
    group.machines.iter().filter(serves).count()
}

fn members(group: &GroupView) -> impl Iterator<Item = usize> {
    (0..group.machines.len())
        .filter(|&index| group.machines[index].membership == Membership::Member)
}

impl World {
    pub fn new(
        seed: u64,
        etcd_members: usize,
        workers: Vec<GroupView>,
        parallel_groups: usize,
    ) -> Self {
        let member = |index: usize| old_group(&format!("cp{index}"), 1, 0, 1);
        let mut groups = vec![old_group("bastions", 1, 1, 0)];
        groups.extend((0..etcd_members).map(member).chain(workers));
        Self {
            work: vec![Work::default(); groups.len()],
            view: View {
                groups,
                etcd_members,
                parallel_groups,
                critical_pods_are_up: true,
            },
            now: 0,
            new_machines_work: true,
            launches: 0,
            faults: 0,
            rng: Rng::with_seed(seed),
            events: BTreeMap::new(),
            serial: 0,
            fault_every: 0,
        }
    }

    pub fn with_a_fault_every(mut self, seconds: u64) -> Self {
        self.fault_every = seconds;
        self.after(seconds, Event::Fault);
        self
    }

    /// Returns whether the roll finished, as opposed to waiting for ever.
    pub fn run(&mut self) -> bool {
        let mut last_action = 0;
        while self.now < last_action + 100_000 {
            let decision = decide(&self.view);
            let steps = decision.steps.iter();
            let steps = Vec::from_iter(steps.map(|step| (step.machine.id.clone(), step.action)));
            let active = decision.active;
            if active.is_empty() {
                return true;
            }
            assert!(active.len() <= self.view.parallel_groups);
            for (index, group) in self.view.groups.iter_mut().enumerate() {
                group.has_turn = active.contains(&index);
            }
            let next_change = match self.events.first_key_value() {
                _ if !steps.is_empty() => self.now + 1,
                Some(((time, _), _)) => *time,
                None => return false,
            };
            for (id, action) in steps {
                let has_it = |group: &GroupView| group.machines.iter().any(|it| it.id == id);
                let index = active.iter().find(|it| has_it(&self.view.groups[**it]));
                self.act(*index.expect("it is not this group's turn"), &id, action);
                last_action = self.now;
            }
            self.now = next_change.next_multiple_of(LOOK_SECONDS);
            while let Some(due) = self.events.first_entry()
                && due.key().0 <= self.now
            {
                let event = due.remove();
                self.happen(event);
            }
        }
        false
    }

    /// No schedule can beat this: a canary goes alone, then every boot and drain takes one of
    /// `surge + unavailable` places, and only so many groups roll at once.
    pub fn lower_bound(&self) -> f64 {
        let times = |workers: bool| {
            let groups = self.view.groups.iter().zip(&self.work);
            groups
                .filter(move |(group, _)| (group.role == Role::Node) == workers)
                .map(|(group, work)| {
                    let places = group.limits.surge + group.limits.unavailable;
                    work.canary as f64 + work.rest as f64 / places as f64
                })
        };
        let shared = times(true).sum::<f64>() / self.view.parallel_groups as f64;
        times(false).sum::<f64>() + times(true).fold(shared, f64::max)
    }

    fn act(&mut self, index: usize, id: &str, action: Action) {
        let (earlier, rest) = self.view.groups.split_at_mut(index);
        let group = &mut rest[0];
        let position = group.machines.iter().position(|it| it.id == id).unwrap();
        let before = group.machines[position].clone();
        assert!(before.old, "{id} is up to date");
        if action != Action::Taint {
            let mut ahead = earlier.iter().filter(|other| other.role < group.role);
            let is_in_turn = ahead.all(|other| other.old().next().is_none());
            assert!(is_in_turn, "{id} went out of turn");
        }
        let proven = (group.machines.iter()).any(|it| !it.old && it.health == Health::Ready);
        match action {
            Action::Taint => group.machines[position].stage = Stage::Tainted,
            Action::Detach => {
                assert_eq!(before.membership, Membership::Member);
                group.machines[position].membership = Membership::Detached;
                let launched = self.scale(index);
                let group = &self.view.groups[index];
                let most = group.desired + group.limits.surge;
                assert!(group.machines.len() <= most, "{id} surged too far");
                let new = group.machines.iter().filter(|machine| !machine.old).count();
                assert!(proven || new == launched, "{id} started a second canary");
            }
            Action::Drain => {
                group.machines[position].stage = Stage::Draining;
                if before.health != Health::Down && before.stage < Stage::Cordoned {
                    let allowed = match proven {
                        true => group.limits.unavailable,
                        false => usize::from(group.limits.surge == 0),
                    };
                    let is_spare = serving(group) + allowed >= group.desired;
                    assert!(is_spare, "{id} was not spare");
                }
                let seconds = self.rng.u64(DRAIN_SECONDS);
                self.count_work(index, seconds);
                self.after(seconds, Event::Drained(index, id.to_owned()));
            }
            Action::Terminate => {
                assert_eq!(before.stage, Stage::Drained, "{id} was not drained");
                group.machines.remove(position);
                if group.role == Role::ControlPlane {
                    self.check_control_plane(index);
                }
                self.scale(index);
            }
        }
    }

    fn check_control_plane(&self, replaced: usize) {
        let groups = self.view.groups.iter().enumerate();
        let others =
            groups.filter(|(index, group)| group.role == Role::ControlPlane && *index != replaced);
        let others: Vec<&Machine> = others.flat_map(|(_, group)| &group.machines).collect();
        let voters = others.iter().filter(|other| other.runs_etcd).count();
        let has_quorum = others.is_empty() || 2 * voters > self.view.etcd_members;
        assert!(has_quorum, "etcd lost its quorum");
        let is_one_away = others
            .iter()
            .any(|it| !it.old && it.health != Health::Ready);
        assert!(!is_one_away, "two members were away at once");
    }

    /// What the auto scaling group does. Returns how many it launched.
    fn scale(&mut self, index: usize) -> usize {
        let group = &mut self.view.groups[index];
        while members(group).count() > group.desired {
            let unlucky = self.rng.choice(Vec::from_iter(members(group))).unwrap();
            group.machines.remove(unlucky);
        }
        let missing = group.desired - members(group).count();
        for _ in 0..missing {
            self.launches += 1;
            let id = format!("new-{}", self.launches);
            let booting = machine(id.clone(), "n!");
            self.view.groups[index].machines.push(booting);
            let seconds = self.rng.u64(BOOT_SECONDS);
            self.count_work(index, seconds);
            self.work[index].has_booted = true;
            if self.new_machines_work {
                self.after(seconds, Event::Healthy(index, id));
            }
        }
        missing
    }

    fn count_work(&mut self, index: usize, seconds: u64) {
        match &mut self.work[index] {
            work if work.has_booted => work.rest += seconds,
            work => work.canary += seconds,
        }
    }

    fn after(&mut self, seconds: u64, event: Event) {
        self.serial += 1;
        self.events.insert((self.now + seconds, self.serial), event);
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Healthy(index, id) => {
                let group = &mut self.view.groups[index];
                if let Some(machine) = group.machines.iter_mut().find(|machine| machine.id == id) {
                    machine.health = Health::Ready;
                    machine.runs_etcd = group.role == Role::ControlPlane;
                }
            }
            Event::Drained(index, id) => {
                let mut machines = self.view.groups[index].machines.iter_mut();
                if let Some(machine) = machines.find(|machine| machine.id == id) {
                    machine.stage = Stage::Drained;
                }
            }
            Event::PodsRecovered => self.view.critical_pods_are_up = true,
            Event::Fault => {
                self.fault();
                self.faults += 1;
                let seconds = self.rng.u64(1..2 * self.fault_every);
                self.after(seconds, Event::Fault);
            }
        }
    }

    fn fault(&mut self) {
        let groups = &mut self.view.groups;
        // Half of the faults hit a group that is being rolled.
        let anywhere = self.rng.bool();
        let exposed = (0..groups.len()).filter(|&index| anywhere || groups[index].has_turn);
        let index = self.rng.choice(Vec::from_iter(exposed)).unwrap_or(0);
        let group = &mut groups[index];
        let victim = self.rng.choice(0..group.machines.len());
        let outage = self.rng.u64(30..400);
        match (self.rng.u8(0..5), victim) {
            (0, _) => self.kill_the_roll(),
            (1, Some(victim)) if group.machines[victim].health == Health::Ready => {
                let machine = &mut group.machines[victim];
                let partly = group.role == Role::ControlPlane && self.rng.bool();
                machine.health = match partly {
                    true => Health::Degraded,
                    false => Health::Down,
                };
                machine.runs_etcd = partly && self.rng.bool();
                let id = machine.id.clone();
                self.after(outage, Event::Healthy(index, id));
            }
            (2, Some(victim)) => drop(group.machines.remove(victim)),
            (3, _) if group.role == Role::Node => {
                group.desired = group.desired.saturating_add_signed(self.rng.isize(-3..=3));
            }
            _ => {
                self.view.critical_pods_are_up = false;
                self.after(outage / 8, Event::PodsRecovered);
            }
        }
        self.scale(index);
    }

    /// Only what is recorded in AWS and Kubernetes reaches the next run.
    fn kill_the_roll(&mut self) {
        self.events
            .retain(|_, event| !matches!(event, Event::Drained(..)));
        for group in &mut self.view.groups {
            group.has_turn = false;
            for machine in &mut group.machines {
                machine.stage = machine.stage.min(Stage::Cordoned);
                machine.predates_run = true;
            }
        }
    }
}
