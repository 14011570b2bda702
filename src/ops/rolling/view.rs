//! Turns a survey into what the decision needs, with the little that a run remembers.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::Request;
use super::targets::Targets;
use crate::cluster::Role;
use crate::cluster::fleet::{Fleet, Group, Instance};
use crate::cluster::instance::Membership;
use crate::kube::health::{self, Finding};
use crate::kube::{Survey, marks};
use crate::roll::decide::{Health, Machine, Pool, Stage, View};
use crate::spec::Manifest;

/// The time between two of the looks that `--validate-count` counts.
pub(super) const CONFIRMING_PAUSE: Duration = Duration::from_secs(2);

fn is_short(healthy_since: Instant, needed: u32) -> bool {
    healthy_since.elapsed() < CONFIRMING_PAUSE * needed.saturating_sub(1)
}

/// Losing all of it costs a rerun some repeated work, and nothing else.
#[derive(Default)]
pub struct Memory {
    pub targets: Targets,
    pub engaged: HashSet<String>,
    /// Drains of this run, by instance id.
    pub stages: HashMap<String, Stage>,
    /// AWS may show these as they were for a while.
    pub detached: HashSet<String>,
    pub terminated: HashSet<String>,
    /// Names of instances and pods that the user chose not to wait for.
    pub waived: HashSet<String>,
    /// Without the API: the control-plane instances that have got least far, and so go first.
    pub lagging: HashSet<String>,
    inherited: HashSet<String>,
    /// Since when each new instance has been healthy at every look.
    healthy_since: HashMap<String, Instant>,
    /// Whether there is an API to say which nodes are healthy.
    has_api: bool,
}

impl Memory {
    pub fn new(survey: &Survey, targets: Targets, has_api: bool) -> Self {
        let instances = survey.fleet.instances();
        let inherited = instances.filter(|(_, instance)| !instance.is(Membership::Warm));
        Self {
            targets,
            inherited: inherited.map(|(_, instance)| instance.id.clone()).collect(),
            has_api,
            ..Self::default()
        }
    }

    pub fn correct(&self, fleet: &mut Fleet) {
        for group in &mut fleet.groups {
            group
                .instances
                .retain(|instance| !self.terminated.contains(&instance.id));
            for instance in &mut group.instances {
                if self.detached.contains(&instance.id) {
                    instance.lifecycle_state = None;
                }
            }
        }
    }

    pub fn view(&mut self, manifest: &Manifest, request: &Request, survey: &Survey) -> View {
        let mut pools = Vec::new();
        for group in &survey.fleet.groups {
            let machines = group.instances.iter();
            let needed = request.checks.validate_count;
            pools.push(Pool {
                name: group.name.clone(),
                role: group.role,
                desired: group.desired_capacity as usize,
                limits: request.limits(manifest, group),
                engaged: self.engaged.contains(&group.name),
                machines: machines
                    .filter_map(|instance| self.machine(survey, group, instance, needed))
                    .collect(),
            });
        }
        pools.sort_by(|a, b| (a.role, &a.name).cmp(&(b.role, &b.name)));
        let troubles = health::cluster_problems(survey);
        View {
            pools,
            etcd_members: manifest.cluster.etcd_members().len(),
            parallel_groups: request.pace.parallel_groups.map_or(1, usize::from),
            calm: troubles.iter().all(|pod| self.waived.contains(&pod.name)),
        }
    }

    fn machine(
        &mut self,
        survey: &Survey,
        group: &Group,
        instance: &Instance,
        needed: u32,
    ) -> Option<Machine> {
        let id = &instance.id;
        let (old, membership) = (self.targets.contains_key(id), instance.membership());
        if instance.is_standby_or_terminating() || (membership != Membership::Member && !old) {
            return None;
        }
        let inherited = self.inherited.contains(id);
        let seen = self.health(survey, group, instance);
        if seen == Health::Ready && !inherited {
            self.healthy_since
                .entry(id.clone())
                .or_insert_with(Instant::now);
        } else {
            self.healthy_since.remove(id);
        }
        let is_unproven = self
            .healthy_since
            .get(id)
            .is_some_and(|since| is_short(*since, needed));
        let health = match seen {
            _ if self.waived.contains(id) => Health::Ready,
            Health::Ready if is_unproven || self.lagging.contains(id) => Health::Degraded,
            seen => seen,
        };
        let marked = match survey.node(instance) {
            Some(node) if marks::is_cordoned_by_us(node) => Stage::Cordoned,
            Some(node) if !marks::is_tainted(node) => Stage::Unmarked,
            _ => Stage::Tainted,
        };
        Some(Machine {
            id: id.clone(),
            membership,
            old,
            inherited,
            health,
            runs_etcd: match self.has_api {
                true => health::runs_etcd(survey, instance),
                false => seen == Health::Ready,
            },
            stage: self.stages.get(id).copied().unwrap_or(marked),
        })
    }

    /// Whether some remembership looks healthy and needs only to be seen so again.
    pub fn is_confirming(&self, needed: u32) -> bool {
        self.healthy_since
            .values()
            .any(|since| is_short(*since, needed))
    }

    fn health(&self, survey: &Survey, group: &Group, instance: &Instance) -> Health {
        let has_node = self.has_api && group.role != Role::Bastion;
        let is_launching = instance
            .lifecycle_state
            .as_ref()
            .is_some_and(|state| state.starts_with("Pending"));
        if instance.state != "running"
            || (has_node && !survey.node(instance).is_some_and(|node| node.is_ready()))
        {
            Health::Down
        } else if is_launching
            || (has_node && !health::instance_problems(survey, group, instance).is_empty())
        {
            Health::Degraded
        } else {
            Health::Ready
        }
    }

    /// What keeps a group's roll from going on, each with the name under which it can be waived.
    pub fn obstacles(&self, survey: &Survey, rolling: &Pool) -> Vec<(Option<String>, Finding)> {
        let has_nodes = rolling.role != Role::Bastion;
        let mut obstacles = Vec::new();
        for group in &survey.fleet.groups {
            if group.name != rolling.name && !(has_nodes && group.role == Role::ControlPlane) {
                continue;
            }
            obstacles.extend(health::shortfall(group).map(|finding| (None, finding)));
            for instance in group.members() {
                let is_to_go =
                    group.name == rolling.name && self.targets.contains_key(&instance.id);
                if !is_to_go && self.health(survey, group, instance) != Health::Ready {
                    let problems = health::instance_problems(survey, group, instance).into_iter();
                    obstacles.extend(problems.map(|finding| (Some(instance.id.clone()), finding)));
                }
            }
        }
        if has_nodes {
            let pods = health::cluster_problems(survey).into_iter();
            obstacles.extend(pods.map(|finding| (Some(finding.name.clone()), finding)));
        }
        obstacles
    }
}
