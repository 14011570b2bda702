//! The roll's whole policy, as a pure function from what was observed to what to do now.

use crate::cluster::Role;
use crate::cluster::fleet::has_quorum;
use crate::cluster::instance::Membership;

#[derive(Debug, Clone)]
pub struct View {
    /// By role, then by name.
    pub pools: Vec<Pool>,
    pub etcd_members: usize,
    pub parallel_groups: usize,
    /// No critical pod that could run anywhere is down.
    pub calm: bool,
}

/// An instance group.
#[derive(Debug, Clone)]
pub struct Pool {
    pub name: String,
    pub role: Role,
    pub desired: usize,
    pub limits: Limits,
    /// It was active in the last decision, so it keeps its turn until its rememberships are ready.
    pub engaged: bool,
    pub machines: Vec<Machine>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub surge: usize,
    pub unavailable: usize,
    pub drain_and_terminate: bool,
}

#[derive(Debug, Clone)]
pub struct Machine {
    pub id: String,
    pub membership: Membership,
    /// It is to be replaced.
    pub old: bool,
    /// It was there before this run began.
    pub inherited: bool,
    pub health: Health,
    pub runs_etcd: bool,
    pub stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// It runs no pods.
    Down,
    /// Good enough to keep while it is old, but not to count as a remembership.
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
    /// Surge: the group launches a remembership while this one still serves.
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
    /// The pools whose turn it is. None means that the roll is over.
    pub active: Vec<usize>,
    pub steps: Vec<Step<'a>>,
}

type Moves<'a> = Vec<(&'a Machine, Action)>;

pub fn decide(view: &View) -> Decision<'_> {
    let mut due: Vec<usize> = (0..view.pools.len())
        .filter(|&index| !view.pools[index].is_finished())
        .collect();
    let Some(role) = due.first().map(|&index| view.pools[index].role) else {
        return Decision::default();
    };
    due.retain(|&index| view.pools[index].role == role);
    if role == Role::ControlPlane {
        return roll_control_plane(view, &due);
    }

    let room = if role == Role::Node {
        view.parallel_groups
    } else {
        1
    };
    let (mut active, mut others): (Vec<_>, Vec<_>) = due
        .into_iter()
        .partition(|&index| view.pools[index].engaged);
    if active.len() < room {
        others.sort_by_cached_key(|&index| !view.pools[index].was_begun());
        active.extend(others.into_iter().take(room - active.len()));
    }
    // A bastion may be the only way in to mend a cluster, so it waits for nothing.
    let is_bastion = role == Role::Bastion;
    let may_start = is_bastion || view.control_plane().all(Pool::is_whole);
    let mut steps = Vec::new();
    for &index in &active {
        let pool = &view.pools[index];
        let mut moves = carry_on(pool);
        let clearing_warm_pool = moves
            .iter()
            .any(|(machine, _)| machine.is(Membership::Warm));
        if may_start && !clearing_warm_pool {
            moves.extend(start(pool, view.calm || is_bastion));
        }
        steps.extend(
            moves
                .into_iter()
                .map(|(machine, action)| Step { machine, action }),
        );
    }
    Decision { active, steps }
}

/// Takes further what has already been taken out of service.
fn carry_on(pool: &Pool) -> Moves<'_> {
    let next = |machine: &Machine| match machine.stage {
        _ if machine.is(Membership::Warm) => Some(Action::Terminate),
        _ if !pool.limits.drain_and_terminate => None,
        Stage::Cordoned => Some(Action::Drain),
        Stage::Drained => Some(Action::Terminate),
        _ => None,
    };
    pool.old()
        .filter_map(|machine| Some((machine, next(machine)?)))
        .collect()
}

/// Starts on as many more machines as the limits allow.
fn start(pool: &Pool, calm: bool) -> Moves<'_> {
    let limits = pool.limits;
    let (leaving, mut waiting): (Vec<_>, Vec<_>) = pool
        .old()
        .partition(|machine| machine.stage >= Stage::Cordoned);
    // Terminating a detached machine makes room for the next surge, so those go first.
    waiting.sort_by_key(|machine| !machine.is(Membership::Detached));

    let new_ready = pool
        .new_members()
        .filter(|new| new.health == Health::Ready)
        .count();
    let proven = new_ready > 0;
    let unready = || pool.new_members().filter(|new| new.health != Health::Ready);
    let launches_owed = pool.desired.saturating_sub(pool.members().count())
        + leaving
            .iter()
            .filter(|machine| machine.is(Membership::Member))
            .count();
    let at_once = if proven {
        limits.surge + limits.unavailable
    } else {
        1
    };

    let is_down = |machine: &&Machine| machine.health == Health::Down;
    if limits.drain_and_terminate && waiting.iter().any(is_down) {
        let under_way = launches_owed + unready().filter(|new| !new.inherited).count();
        let (detached, members): (Vec<_>, Vec<_>) = waiting
            .into_iter()
            .filter(is_down)
            .partition(|machine| machine.is(Membership::Detached));
        let members = members.into_iter().take(at_once.saturating_sub(under_way));
        let broken = detached.into_iter().chain(members);
        return broken.map(|machine| (machine, Action::Drain)).collect();
    }
    if !proven && launches_owed + unready().count() > 0 {
        return Vec::new();
    }

    // Until the canary is ready, an old machine is given up only if there is no other way.
    let may_lose = match (proven, limits.surge) {
        (true, _) => limits.unavailable,
        (false, 0) => 1,
        (false, _) => 0,
    };
    let spare = (new_ready + waiting.len() + may_lose).saturating_sub(pool.desired);
    let drains = match calm && limits.drain_and_terminate {
        true => spare
            .min(at_once.saturating_sub(leaving.len()))
            .min(waiting.len()),
        false => 0,
    };
    let (drained, staying) = waiting.split_at(drains);
    let mut moves: Moves = drained
        .iter()
        .map(|&machine| (machine, Action::Drain))
        .collect();

    let detached = pool
        .old()
        .filter(|machine| machine.is(Membership::Detached))
        .count();
    let detaches = match proven {
        true => limits.surge.saturating_sub(detached),
        false => usize::from(limits.surge > detached && drains == 0),
    };
    let members = staying
        .iter()
        .filter(|machine| machine.is(Membership::Member));
    let members = members.filter(|machine| machine.health != Health::Down);
    moves.extend(
        members
            .take(detaches)
            .map(|&machine| (machine, Action::Detach)),
    );

    if proven || !limits.drain_and_terminate {
        let unmarked = staying
            .iter()
            .filter(|machine| machine.stage == Stage::Unmarked);
        // Taints go on before the drains begin, so that evicted pods land on new nodes.
        moves.splice(0..0, unmarked.map(|&machine| (machine, Action::Taint)));
    }
    moves
}

fn roll_control_plane<'a>(view: &'a View, due: &[usize]) -> Decision<'a> {
    let pools = || due.iter().map(|&index| (index, &view.pools[index]));
    let next = pools()
        .flat_map(|(index, pool)| pool.old().map(move |machine| (index, machine)))
        .min_by_key(|(_, machine)| {
            let is_well = machine.health == Health::Ready;
            (machine.runs_etcd, is_well, machine.stage < Stage::Cordoned)
        });
    let returning = pools().find(|(_, pool)| pool.old().next().is_none());
    let (Some((index, machine)), None) = (next, returning) else {
        return Decision {
            active: Vec::from_iter(returning.map(|(index, _)| index)),
            steps: Vec::new(),
        };
    };

    let pool = &view.pools[index];
    let others = || view.control_plane().filter(|other| other.name != pool.name);
    let is_sick = machine.health != Health::Ready;
    let others_are_well =
        others().all(|other| other.is_whole() || (is_sick && other.old().next().is_some()));
    let voters = others().filter(|other| other.members().any(|member| member.runs_etcd));
    let keeps_quorum = has_quorum(voters.count(), view.etcd_members);
    let action = match machine.stage {
        _ if !pool.limits.drain_and_terminate => Some(Action::Taint),
        _ if !(others_are_well && keeps_quorum) => None,
        Stage::Unmarked | Stage::Tainted => (view.calm || is_sick).then_some(Action::Drain),
        Stage::Cordoned => Some(Action::Drain),
        Stage::Draining => None,
        Stage::Drained => Some(Action::Terminate),
    };
    Decision {
        active: vec![index],
        steps: Vec::from_iter(action.map(|action| Step { machine, action })),
    }
}

impl View {
    fn control_plane(&self) -> impl Iterator<Item = &Pool> {
        self.pools
            .iter()
            .filter(|pool| pool.role == Role::ControlPlane)
    }
}

impl Machine {
    fn is(&self, membership: Membership) -> bool {
        self.membership == membership
    }
}

impl Pool {
    pub fn old(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.old)
    }

    fn members(&self) -> impl Iterator<Item = &Machine> {
        self.machines
            .iter()
            .filter(|machine| machine.is(Membership::Member))
    }

    fn new_members(&self) -> impl Iterator<Item = &Machine> {
        self.members().filter(|machine| !machine.old)
    }

    fn is_whole(&self) -> bool {
        self.members()
            .filter(|member| member.health == Health::Ready)
            .count()
            >= self.desired
    }

    fn was_begun(&self) -> bool {
        self.old()
            .any(|machine| machine.is(Membership::Detached) || machine.stage >= Stage::Cordoned)
    }

    fn is_finished(&self) -> bool {
        let all_done = if self.limits.drain_and_terminate {
            self.old().next().is_none()
        } else {
            let detached = self
                .old()
                .filter(|machine| machine.is(Membership::Detached))
                .count();
            let could_surge = |machine: &Machine| {
                machine.is(Membership::Member)
                    && machine.health != Health::Down
                    && machine.stage < Stage::Cordoned
            };
            self.old()
                .all(|machine| machine.stage > Stage::Unmarked && !machine.is(Membership::Warm))
                && (detached >= self.limits.surge || !self.old().any(could_surge))
        };
        let is_settled = |member: &&Machine| member.inherited || member.health == Health::Ready;
        all_done && (!self.engaged || self.members().filter(is_settled).count() >= self.desired)
    }
}
