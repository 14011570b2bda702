//! Turns a survey into what the decision needs, with the little that a run remembers.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::decide::{GroupView, Health, Machine, Stage, View};
use super::limits::Limits;
use super::request::Request;
use super::targets::Targets;
use crate::cluster::Role;
use crate::cluster::fleet::{Fleet, Group};
use crate::cluster::instance::{Instance, Membership};
use crate::kube::health::{self, Finding};
use crate::kube::{Survey, marks};
use crate::spec::Manifest;

/// The time between two of the looks that `--validate-count` counts.
pub const CONFIRMING_PAUSE: Duration = Duration::from_secs(2);
/// Between two looks while nothing happens.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Losing all of it costs a rerun some repeated work, and nothing else.
#[derive(Default)]
pub struct Memory {
    pub targets: Targets,
    pub active_groups: HashSet<String>,
    /// Drains of this run, by instance id.
    pub stages: HashMap<String, Stage>,
    /// AWS may show these as they were for a while.
    pub detached: HashSet<String>,
    pub terminated: HashSet<String>,
    /// Names of instances and pods that the user chose not to wait for.
    pub waived: HashSet<String>,
    /// Without the API: the control-plane instances that have got least far, and so go first.
    pub lagging: BTreeSet<String>,
    present_at_start: HashSet<String>,
    /// For each new instance that has been healthy at every look: how long into the run that must last.
    trusted_from: HashMap<String, Duration>,
}

impl Memory {
    pub fn new(survey: &Survey, targets: Targets) -> Self {
        let present = (survey.fleet.instances()).filter(|(_, it)| !it.is(Membership::Warm));
        Self {
            targets,
            present_at_start: present.map(|(_, instance)| instance.id.clone()).collect(),
            ..Self::default()
        }
    }

    pub fn correct(&self, fleet: &mut Fleet) {
        for Group { instances, .. } in &mut fleet.groups {
            instances.retain(|instance| !self.terminated.contains(&instance.id));
            for instance in instances {
                if self.detached.contains(&instance.id) {
                    instance.lifecycle_state = None;
                }
            }
        }
    }

    /// `now` is the time since the run began.
    pub fn view(
        &mut self,
        manifest: &Manifest,
        request: &Request,
        survey: &Survey,
        now: Duration,
    ) -> View {
        let trial = CONFIRMING_PAUSE * request.checks.validate_count.saturating_sub(1);
        let mut groups = Vec::new();
        for group in &survey.fleet.groups {
            let machine = |instance| self.machine(survey, group, instance, now, trial);
            groups.push(GroupView {
                machines: group.instances.iter().filter_map(machine).collect(),
                name: group.name.clone(),
                role: group.role,
                desired: group.desired_capacity as usize,
                limits: Limits::of(group, manifest, request),
                has_turn: self.active_groups.contains(&group.name),
            });
        }
        groups.sort_by(|a, b| (a.role, &a.name).cmp(&(b.role, &b.name)));
        let troubles = health::cluster_problems(survey);
        View {
            groups,
            etcd_members: manifest.cluster.etcd_members().len(),
            parallel_groups: request.pace.parallel_groups.map_or(1, usize::from),
            critical_pods_are_up: troubles.iter().all(|pod| self.waived.contains(&pod.name)),
        }
    }

    fn machine(
        &mut self,
        survey: &Survey,
        group: &Group,
        instance: &Instance,
        now: Duration,
        trial: Duration,
    ) -> Option<Machine> {
        let id = &instance.id;
        let old = self.targets.contains_key(id);
        let predates_run = self.present_at_start.contains(id);
        if instance.is_standby_or_terminating() || !(old || instance.is(Membership::Member)) {
            return None;
        }
        let seen = health_of(survey, group, instance);
        if seen == Health::Ready && !predates_run {
            self.trusted_from.entry(id.clone()).or_insert(now + trial);
        } else {
            self.trusted_from.remove(id);
        }
        let is_on_trial = self.trusted_from.get(id).is_some_and(|end| now < *end);
        let health = match seen {
            _ if self.waived.contains(id) => Health::Ready,
            Health::Ready if is_on_trial || self.lagging.contains(id) => Health::Degraded,
            seen => seen,
        };
        let marked = match survey.node(instance) {
            Some(node) if marks::is_cordoned_by_us(node) => Stage::Cordoned,
            Some(node) if !marks::is_tainted(node) => Stage::Unmarked,
            _ => Stage::Tainted,
        };
        Some(Machine {
            id: id.clone(),
            membership: instance.membership(),
            old,
            predates_run,
            health,
            runs_etcd: match survey.has_api {
                true => health::runs_etcd(survey, instance),
                false => seen == Health::Ready,
            },
            stage: self.stages.get(id).copied().unwrap_or(marked),
        })
    }

    /// Whether some replacement looks healthy and needs only to be seen so again.
    pub fn is_confirming(&self, now: Duration) -> bool {
        self.trusted_from.values().any(|end| now < *end)
    }

    /// What keeps a group's roll from going on, each with the name under which it can be waived.
    pub fn obstacles(
        &self,
        survey: &Survey,
        rolling: &GroupView,
    ) -> Vec<(Option<String>, Finding)> {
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
                if !is_to_go && health_of(survey, group, instance) != Health::Ready {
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

fn health_of(survey: &Survey, group: &Group, instance: &Instance) -> Health {
    let has_node = survey.has_api && group.role != Role::Bastion;
    let state = instance.lifecycle_state.as_deref().unwrap_or_default();
    if !instance.is_running() || (has_node && !survey.has_ready_node(instance)) {
        Health::Down
    } else if state.starts_with("Pending")
        || (has_node && !health::instance_problems(survey, group, instance).is_empty())
    {
        Health::Degraded
    } else {
        Health::Ready
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roll::examples::*;

    fn seen(memory: &mut Memory, survey: &Survey, seconds: u64) -> Vec<String> {
        let (now, mut request) = (Duration::from_secs(seconds), request());
        request.checks.validate_count = 3;
        let view = memory.view(&manifest("{}"), &request, survey, now);
        let machines = view.groups[0].machines.iter();
        machines
            .map(|it| format!("{} {:?} {:?}", it.id, it.health, it.stage))
            .collect()
    }

    fn targets(ids: &[&str]) -> Targets {
        ids.iter().map(|id| (id.to_string(), Vec::new())).collect()
    }

    #[test]
    fn a_new_instance_is_ready_once_it_has_stayed_healthy() {
        let mut memory = Memory::new(&survey(Vec::new(), Vec::new()), Targets::new());
        let up = survey(vec![workers(&["a"])], vec![node("a")]);
        let down = survey(vec![workers(&["a"])], Vec::new());
        for (seconds, survey, expected, is_confirming) in [
            (10, &up, "a Degraded Unmarked", true),
            (11, &down, "a Down Tainted", false),
            (12, &up, "a Degraded Unmarked", true),
            (15, &up, "a Degraded Unmarked", true),
            (16, &up, "a Ready Unmarked", false),
        ] {
            assert_eq!(seen(&mut memory, survey, seconds), [expected], "{seconds}");
            let now = Duration::from_secs(seconds);
            assert_eq!(memory.is_confirming(now), is_confirming);
        }
    }

    #[test]
    fn the_view_has_members_and_targets_with_their_health() {
        let ids = [
            "a", "hooked", "bare", "stopped", "standby", "stray", "surged",
        ];
        let mut group = workers(&ids);
        group.instances[1].lifecycle_state = Some("Pending:Wait".to_owned());
        group.instances[3].state = "stopped".to_owned();
        group.instances[4].lifecycle_state = Some("Standby".to_owned());
        group.instances[5].lifecycle_state = None;
        surge(&mut group.instances[6]);
        let mut nodes = ids.map(node);
        nodes[2].labels.clear();
        nodes[6] = cordoned("surged");
        let survey = survey(vec![group], nodes.into());
        let mut memory = Memory::new(&survey, targets(&["standby", "surged"]));
        assert_eq!(
            seen(&mut memory, &survey, 0),
            [
                "a Ready Unmarked",
                "hooked Degraded Unmarked",
                "bare Degraded Unmarked",
                "stopped Down Unmarked",
                "surged Ready Cordoned"
            ]
        );
        memory.lagging.insert("a".to_owned());
        memory.waived.insert("stopped".to_owned());
        memory.stages.insert("surged".to_owned(), Stage::Drained);
        let lines = seen(&mut memory, &survey, 0);
        assert_eq!(lines[0], "a Degraded Unmarked");
        assert_eq!(lines[3], "stopped Ready Unmarked");
        assert_eq!(lines[4], "surged Ready Drained");
    }

    #[test]
    fn what_the_run_did_counts_before_aws_shows_it() {
        let mut fleet = survey(vec![workers(&["a", "b", "c"])], Vec::new()).fleet;
        let mut memory = Memory::default();
        memory.terminated.insert("a".to_owned());
        memory.detached.insert("b".to_owned());
        memory.correct(&mut fleet);
        let left = Vec::from_iter(fleet.instances().map(|(_, it)| (&*it.id, it.membership())));
        let expected = [("b", Membership::Detached), ("c", Membership::Member)];
        assert_eq!(left, expected);
    }

    #[test]
    fn where_there_is_no_node_to_ask_a_running_instance_is_well() {
        for (role, has_api, state, expected) in [
            (Role::Bastion, true, "running", (Health::Ready, false)),
            (Role::ControlPlane, true, "running", (Health::Down, false)),
            (Role::ControlPlane, false, "running", (Health::Ready, true)),
            (Role::ControlPlane, false, "stopped", (Health::Down, false)),
        ] {
            let mut survey = survey(vec![group("g", role, &["a"])], Vec::new());
            survey.has_api = has_api;
            survey.fleet.groups[0].instances[0].state = state.to_owned();
            let mut memory = Memory::new(&survey, Targets::new());
            let view = memory.view(&manifest("{}"), &request(), &survey, Duration::ZERO);
            let machine = &view.groups[0].machines[0];
            assert_eq!((machine.health, machine.runs_etcd), expected, "{role:?}");
        }
    }

    #[test]
    fn a_group_waits_for_its_own_replacements_and_for_the_control_plane() {
        let groups = vec![
            group("bastions", Role::Bastion, &["b"]),
            masters(&["m"]),
            group("others", Role::Node, &["o"]),
            workers(&["old", "new", "well"]),
        ];
        let survey = survey(groups, vec![node("well")]);
        let memory = Memory::new(&survey, targets(&["m", "old"]));
        for (rolling, expected) in [("workers 3 1/0", "m new"), ("bastions 1 1/0", "")] {
            let obstacles = memory.obstacles(&survey, &group_view(rolling));
            let names = Vec::from_iter(obstacles.into_iter().filter_map(|(name, _)| name));
            assert_eq!(names.join(" "), expected, "{rolling}");
        }
    }
}
