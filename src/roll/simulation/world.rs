//! A cluster in simulated time. It checks every action against the limits before it takes effect.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::cluster::Role;
use crate::cluster::instance::Membership;
use crate::ops::rolling::driver::LONGEST_PAUSE;
use crate::roll::decide::{Action, Health, Limits, Machine, Pool, Stage, View, decide};

const BOOT_SECONDS: std::ops::RangeInclusive<u64> = 90..=150;
const DRAIN_SECONDS: std::ops::RangeInclusive<u64> = 20..=60;
/// The roll sees each change this late at worst, its own too.
const LOOK_SECONDS: u64 = LONGEST_PAUSE.as_secs();

enum Event {
    Healthy(usize, String),
    Drained(usize, String),
    Calm,
    Fault,
}

/// How long a pool's boots and drains took.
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

pub fn pool(name: &str, role: Role, size: usize, surge: usize, unavailable: usize) -> Pool {
    let machine = |index| Machine {
        id: format!("{name}-{index}"),
        membership: Membership::Member,
        old: true,
        inherited: true,
        health: Health::Ready,
        runs_etcd: role == Role::ControlPlane,
        stage: Stage::Unmarked,
    };
    Pool {
        name: name.to_owned(),
        role,
        desired: size,
        limits: Limits {
            surge,
            unavailable,
            drain_and_terminate: true,
        },
        engaged: false,
        machines: (0..size).map(machine).collect(),
    }
}

pub fn serving(pool: &Pool) -> usize {
    let serves =
        |machine: &&Machine| machine.health != Health::Down && machine.stage < Stage::Cordoned;
    pool.machines.iter().filter(serves).count()
}

fn members(pool: &Pool) -> impl Iterator<Item = usize> {
    (0..pool.machines.len()).filter(|&index| pool.machines[index].membership == Membership::Member)
}

impl World {
    pub fn new(seed: u64, etcd_members: usize, workers: Vec<Pool>, parallel_groups: usize) -> Self {
        let member = |index| {
            pool(
                &format!("control-plane-{index}"),
                Role::ControlPlane,
                1,
                0,
                1,
            )
        };
        let mut pools = vec![pool("bastions", Role::Bastion, 1, 1, 0)];
        pools.extend((0..etcd_members).map(member).chain(workers));
        Self {
            work: vec![Work::default(); pools.len()],
            view: View {
                pools,
                etcd_members,
                parallel_groups,
                calm: true,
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
            let steps: Vec<_> = steps
                .map(|step| (step.machine.id.clone(), step.action))
                .collect();
            let active = decision.active;
            if active.is_empty() {
                return true;
            }
            assert!(active.len() <= self.view.parallel_groups);
            for (index, pool) in self.view.pools.iter_mut().enumerate() {
                pool.engaged = active.contains(&index);
            }
            let next_change = match self.events.first_key_value() {
                _ if !steps.is_empty() => self.now + 1,
                Some(((time, _), _)) => *time,
                None => return false,
            };
            for (id, action) in steps {
                let has_it = |index: &&usize| {
                    self.view.pools[**index]
                        .machines
                        .iter()
                        .any(|machine| machine.id == id)
                };
                self.act(
                    *active
                        .iter()
                        .find(has_it)
                        .expect("it is not this group's turn"),
                    &id,
                    action,
                );
                last_action = self.now;
            }
            self.now = next_change.next_multiple_of(LOOK_SECONDS);
            while let Some(due) = self
                .events
                .first_entry()
                .filter(|due| due.key().0 <= self.now)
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
            let pools = self.view.pools.iter().zip(&self.work);
            pools
                .filter(move |(pool, _)| (pool.role == Role::Node) == workers)
                .map(|(pool, work)| {
                    let places = pool.limits.surge + pool.limits.unavailable;
                    work.canary as f64 + work.rest as f64 / places as f64
                })
        };
        let shared = times(true).sum::<f64>() / self.view.parallel_groups as f64;
        times(false).sum::<f64>() + times(true).fold(shared, f64::max)
    }

    fn act(&mut self, index: usize, id: &str, action: Action) {
        let (earlier, rest) = self.view.pools.split_at_mut(index);
        let pool = &mut rest[0];
        let position = pool
            .machines
            .iter()
            .position(|machine| machine.id == id)
            .unwrap();
        let before = pool.machines[position].clone();
        assert!(before.old, "{id} is up to date");
        if action != Action::Taint {
            let mut ahead = earlier.iter().filter(|other| other.role < pool.role);
            assert!(
                ahead.all(|other| other.old().next().is_none()),
                "{id} went out of turn"
            );
        }
        let proven = pool
            .machines
            .iter()
            .any(|other| !other.old && other.health == Health::Ready);
        match action {
            Action::Taint => pool.machines[position].stage = Stage::Tainted,
            Action::Detach => {
                assert_eq!(before.membership, Membership::Member);
                pool.machines[position].membership = Membership::Detached;
                let launched = self.scale(index);
                let pool = &self.view.pools[index];
                assert!(
                    pool.machines.len() <= pool.desired + pool.limits.surge,
                    "{id} surged too far"
                );
                let new = pool.machines.iter().filter(|machine| !machine.old).count();
                assert!(proven || new == launched, "{id} started a second canary");
            }
            Action::Drain => {
                pool.machines[position].stage = Stage::Draining;
                if before.health != Health::Down && before.stage < Stage::Cordoned {
                    let allowed = match proven {
                        true => pool.limits.unavailable,
                        false => usize::from(pool.limits.surge == 0),
                    };
                    assert!(
                        serving(pool) + allowed >= pool.desired,
                        "{id} was not spare"
                    );
                }
                let seconds = self.rng.u64(DRAIN_SECONDS);
                self.count_work(index, seconds);
                self.after(seconds, Event::Drained(index, id.to_owned()));
            }
            Action::Terminate => {
                assert_eq!(before.stage, Stage::Drained, "{id} was not drained");
                pool.machines.remove(position);
                if pool.role == Role::ControlPlane {
                    self.check_control_plane(index);
                }
                self.scale(index);
            }
        }
    }

    fn check_control_plane(&self, replaced: usize) {
        let pools = self.view.pools.iter().enumerate();
        let others =
            pools.filter(|(index, pool)| pool.role == Role::ControlPlane && *index != replaced);
        let others: Vec<&Machine> = others.flat_map(|(_, pool)| &pool.machines).collect();
        let voters = others.iter().filter(|other| other.runs_etcd).count();
        assert!(
            others.is_empty() || 2 * voters > self.view.etcd_members,
            "etcd lost its quorum"
        );
        let returning = |other: &&Machine| !other.old && other.health != Health::Ready;
        assert!(
            !others.iter().any(returning),
            "two members were away at once"
        );
    }

    /// What the auto scaling group does. Returns how many it launched.
    fn scale(&mut self, index: usize) -> usize {
        let pool = &mut self.view.pools[index];
        while members(pool).count() > pool.desired {
            let unlucky = self.rng.choice(Vec::from_iter(members(pool))).unwrap();
            pool.machines.remove(unlucky);
        }
        let missing = pool.desired - members(pool).count();
        for _ in 0..missing {
            self.launches += 1;
            let id = format!("new-{}", self.launches);
            self.view.pools[index].machines.push(Machine {
                id: id.clone(),
                membership: Membership::Member,
                old: false,
                inherited: false,
                health: Health::Down,
                runs_etcd: false,
                stage: Stage::Unmarked,
            });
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
                let pool = &mut self.view.pools[index];
                if let Some(machine) = pool.machines.iter_mut().find(|machine| machine.id == id) {
                    machine.health = Health::Ready;
                    machine.runs_etcd = pool.role == Role::ControlPlane;
                }
            }
            Event::Drained(index, id) => {
                let mut machines = self.view.pools[index].machines.iter_mut();
                if let Some(machine) = machines.find(|machine| machine.id == id) {
                    machine.stage = Stage::Drained;
                }
            }
            Event::Calm => self.view.calm = true,
            Event::Fault => {
                self.fault();
                self.faults += 1;
                let seconds = self.rng.u64(1..2 * self.fault_every);
                self.after(seconds, Event::Fault);
            }
        }
    }

    fn fault(&mut self) {
        let pools = &mut self.view.pools;
        // Half of the faults hit a group that is being rolled.
        let anywhere = self.rng.bool();
        let exposed = (0..pools.len()).filter(|&index| anywhere || pools[index].engaged);
        let index = self.rng.choice(Vec::from_iter(exposed)).unwrap_or(0);
        let pool = &mut pools[index];
        let victim = self.rng.choice(0..pool.machines.len());
        let outage = self.rng.u64(30..400);
        match (self.rng.u8(0..5), victim) {
            (0, _) => self.kill_the_roll(),
            (1, Some(victim)) if pool.machines[victim].health == Health::Ready => {
                let machine = &mut pool.machines[victim];
                let partly = pool.role == Role::ControlPlane && self.rng.bool();
                machine.health = if partly {
                    Health::Degraded
                } else {
                    Health::Down
                };
                machine.runs_etcd = partly && self.rng.bool();
                let id = machine.id.clone();
                self.after(outage, Event::Healthy(index, id));
            }
            (2, Some(victim)) => drop(pool.machines.remove(victim)),
            (3, _) if pool.role == Role::Node => {
                pool.desired = pool.desired.saturating_add_signed(self.rng.isize(-3..=3));
            }
            _ => {
                self.view.calm = false;
                self.after(outage / 8, Event::Calm);
            }
        }
        self.scale(index);
    }

    /// Only what is recorded in AWS and Kubernetes reaches the next run.
    fn kill_the_roll(&mut self) {
        self.events
            .retain(|_, event| !matches!(event, Event::Drained(..)));
        for pool in &mut self.view.pools {
            pool.engaged = false;
            for machine in &mut pool.machines {
                machine.stage = machine.stage.min(Stage::Cordoned);
                machine.inherited = true;
            }
        }
    }
}
