//! The roll's whole policy, as a pure function from what was observed to what to do now.

use super::limits::Limits;
use crate::cluster::Role;
use crate::cluster::fleet::has_quorum;
use crate::cluster::instance::Membership;

#[derive(Debug, Clone)]
pub struct View {
    /// By role, then by name.
    pub groups: Vec<GroupView>,
    pub etcd_members: usize,
    pub parallel_groups: usize,
    /// Of those that could run anywhere.
    pub critical_pods_are_up: bool,
}

#[derive(Debug, Clone)]
pub struct GroupView {
    pub name: String,
    pub role: Role,
    pub desired: usize,
    pub limits: Limits,
    /// It was active in the last decision, so it keeps its turn until its replacements are ready.
    pub has_turn: bool,
    pub machines: Vec<Machine>,
}

/// An instance, as far as the decision cares.
#[derive(Debug, Clone)]
pub struct Machine {
    pub id: String,
    pub membership: Membership,
    /// It is to be replaced.
    pub old: bool,
    pub predates_run: bool,
    pub health: Health,
    pub runs_etcd: bool,
    pub stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// It runs no pods.
    Down,
    /// Good enough to keep while it is old, but not to count as a replacement.
    Degraded,
    Ready,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Unmarked,
    Tainted,
    /// By a run that ended before the drain did.
    Cordoned,
    Draining,
    Drained,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Taint,
    /// Surge: the group launches a replacement while this one still serves.
    Detach,
    Drain,
    Terminate,
}

#[derive(Debug, Clone, Copy)]
pub struct Step<'a> {
    pub machine: &'a Machine,
    pub action: Action,
}

#[derive(Debug, Default)]
pub struct Decision<'a> {
    /// The groups whose turn it is. None means that the roll is over.
    pub active: Vec<usize>,
    pub steps: Vec<Step<'a>>,
}

pub fn decide(view: &View) -> Decision<'_> {
    let mut due: Vec<usize> = (0..view.groups.len())
        .filter(|&index| !view.groups[index].is_finished())
        .collect();
    let Some(role) = due.first().map(|&index| view.groups[index].role) else {
        return Decision::default();
    };
    due.retain(|&index| view.groups[index].role == role);
    if role == Role::ControlPlane {
        return roll_control_plane(view, &due);
    }

    let room = match role {
        Role::Node => view.parallel_groups,
        _ => 1,
    };
    // Those that have their turn keep it, and those that an earlier run began come next.
    due.sort_by_cached_key(|&index| {
        let group = &view.groups[index];
        (!group.has_turn, !(group.has_turn || group.was_begun()))
    });
    due.truncate(room);
    // A bastion may be the only way in to mend a cluster, so it waits for nothing.
    let is_bastion = role == Role::Bastion;
    let may_start = is_bastion || view.control_plane().all(GroupView::is_healthy);
    let mut steps = Vec::new();
    for &index in &due {
        let group = &view.groups[index];
        steps.extend(carry_on(group));
        let is_clearing_warm_pool = group.old().any(|it| it.is(Membership::Warm));
        if may_start && !is_clearing_warm_pool {
            steps.extend(start(group, view.critical_pods_are_up || is_bastion));
        }
    }
    Decision { active: due, steps }
}

/// Takes further what has already been taken out of service.
fn carry_on(group: &GroupView) -> Vec<Step<'_>> {
    let next = |machine: &Machine| match machine.stage {
        _ if machine.is(Membership::Warm) => Some(Action::Terminate),
        _ if !group.limits.drain_and_terminate => None,
        Stage::Cordoned => Some(Action::Drain),
        Stage::Drained => Some(Action::Terminate),
        _ => None,
    };
    (group.old().filter_map(|it| Some(it.step(next(it)?)))).collect()
}

/// Starts on as many more machines as the limits allow.
fn start(group: &GroupView, may_drain: bool) -> Vec<Step<'_>> {
    let limits = group.limits;
    let (leaving, mut waiting): (Vec<_>, Vec<_>) = group.old().partition(|it| it.is_leaving());
    // Terminating a detached machine makes room for the next surge, so those go first.
    waiting.sort_by_key(|machine| !machine.is(Membership::Detached));

    let new = group.members().filter(|machine| !machine.old);
    let (ready, unready): (Vec<_>, Vec<_>) = new.partition(|it| it.health == Health::Ready);
    let canary_passed = !ready.is_empty();
    let leaving_members = leaving.iter().filter(|it| it.is(Membership::Member));
    let launches_owed =
        group.desired.saturating_sub(group.members().count()) + leaving_members.count();
    let at_once = match canary_passed {
        true => limits.surge + limits.unavailable,
        false => 1,
    };

    let is_down = |machine: &&Machine| machine.health == Health::Down;
    if limits.drain_and_terminate && waiting.iter().any(is_down) {
        let under_way = launches_owed + unready.iter().filter(|it| !it.predates_run).count();
        waiting.retain(is_down);
        let detached = waiting.iter().filter(|it| it.is(Membership::Detached));
        waiting.truncate(detached.count() + at_once.saturating_sub(under_way));
        return waiting.iter().map(|it| it.step(Action::Drain)).collect();
    }
    if !canary_passed && launches_owed + unready.len() > 0 {
        return Vec::new();
    }

    // Until the canary is ready, an old machine is given up only if there is no other way.
    let may_lose = match canary_passed {
        true => limits.unavailable,
        false => usize::from(limits.surge == 0),
    };
    let spare = (ready.len() + waiting.len() + may_lose).saturating_sub(group.desired);
    let drains = match may_drain && limits.drain_and_terminate {
        true => spare.min(at_once.saturating_sub(leaving.len())),
        false => 0,
    };
    let (drained, staying) = waiting.split_at(drains.min(waiting.len()));
    let detaches = match canary_passed {
        true => group.surge_left(),
        false => usize::from(group.surge_left() > 0 && drained.is_empty()),
    };

    let mut steps = Vec::new();
    // Taints go on before the drains begin, so that evicted pods land on new nodes.
    if canary_passed || !limits.drain_and_terminate {
        let unmarked = staying.iter().filter(|it| it.stage == Stage::Unmarked);
        steps.extend(unmarked.map(|it| it.step(Action::Taint)));
    }
    steps.extend(drained.iter().map(|it| it.step(Action::Drain)));
    let detached = staying.iter().filter(|it| it.can_surge()).take(detaches);
    steps.extend(detached.map(|it| it.step(Action::Detach)));
    steps
}

fn roll_control_plane<'a>(view: &'a View, due: &[usize]) -> Decision<'a> {
    let groups = || due.iter().map(|&index| (index, &view.groups[index]));
    let next = groups()
        .flat_map(|(index, group)| group.old().map(move |machine| (index, machine)))
        .min_by_key(|(_, machine)| {
            let is_well = machine.health == Health::Ready;
            (machine.runs_etcd, is_well, !machine.is_leaving())
        });
    let returning = groups().find(|(_, group)| group.old().next().is_none());
    let (Some((index, machine)), None) = (next, returning) else {
        return Decision {
            active: Vec::from_iter(returning.map(|(index, _)| index)),
            steps: Vec::new(),
        };
    };

    let group = &view.groups[index];
    let others = || {
        view.control_plane()
            .filter(|other| other.name != group.name)
    };
    let is_sick = machine.health != Health::Ready;
    let others_are_well =
        others().all(|other| other.is_healthy() || (is_sick && other.old().next().is_some()));
    let voters = others().filter(|other| other.members().any(|member| member.runs_etcd));
    let keeps_quorum = has_quorum(voters.count(), view.etcd_members);
    let action = match machine.stage {
        _ if !group.limits.drain_and_terminate => Some(Action::Taint),
        _ if !(others_are_well && keeps_quorum) => None,
        Stage::Unmarked | Stage::Tainted => {
            (view.critical_pods_are_up || is_sick).then_some(Action::Drain)
        }
        Stage::Cordoned => Some(Action::Drain),
        Stage::Draining => None,
        Stage::Drained => Some(Action::Terminate),
    };
    Decision {
        active: vec![index],
        steps: Vec::from_iter(action.map(|action| machine.step(action))),
    }
}

impl View {
    fn control_plane(&self) -> impl Iterator<Item = &GroupView> {
        (self.groups.iter()).filter(|group| group.role == Role::ControlPlane)
    }
}

impl Machine {
    fn is(&self, membership: Membership) -> bool {
        self.membership == membership
    }

    fn is_leaving(&self) -> bool {
        self.stage >= Stage::Cordoned
    }

    /// Whether it would go on serving while its replacement starts.
    fn can_surge(&self) -> bool {
        self.is(Membership::Member) && self.health != Health::Down && !self.is_leaving()
    }

    fn step(&self, action: Action) -> Step<'_> {
        let machine = self;
        Step { machine, action }
    }
}

impl GroupView {
    pub fn old(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.old)
    }

    fn members(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|it| it.is(Membership::Member))
    }

    fn is_healthy(&self) -> bool {
        let ready = self.members().filter(|it| it.health == Health::Ready);
        ready.count() >= self.desired
    }

    fn surge_left(&self) -> usize {
        let detached = self.old().filter(|it| it.is(Membership::Detached));
        self.limits.surge.saturating_sub(detached.count())
    }

    fn was_begun(&self) -> bool {
        (self.old()).any(|it| it.is(Membership::Detached) || it.is_leaving())
    }

    fn is_finished(&self) -> bool {
        let has_work = |machine: &Machine| {
            self.limits.drain_and_terminate
                || machine.stage == Stage::Unmarked
                || machine.is(Membership::Warm)
                || (machine.can_surge() && self.surge_left() > 0)
        };
        let is_settled = |member: &&Machine| member.predates_run || member.health == Health::Ready;
        !self.old().any(has_work)
            && (!self.has_turn || self.members().filter(is_settled).count() >= self.desired)
    }
}

#[cfg(test)]
mod tests;
