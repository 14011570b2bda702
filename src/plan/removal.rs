//! Which of the unwanted resources may go, and why the others stay.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;

use crate::resources::compute::auto_scaling_group::AutoScalingGroup;
use crate::resources::compute::instances::Instances;
use crate::resources::network::subnet_tags::SubnetTags;
use crate::resources::{Found, Holder, Inventory, Ownership};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Why {
    Released,
    /// This resource of the cluster's stays, and needs it.
    NeededBy(String),
    /// A group's old instances use it until they are rolled.
    UntilRolled(String),
    /// These things, which are not the cluster's, are in the way.
    Blocked(Vec<String>),
    /// Something that is blocked needs it.
    BehindBlocked(String),
    Data,
    /// It has the cluster's name, and for this reason is not taken for the cluster's.
    Unproven(String),
    /// A tag that we put on a borrowed subnet, and that another cluster there needs.
    Lent,
}

impl Why {
    pub fn is_blocked(&self) -> bool {
        matches!(self, Self::Blocked(_) | Self::BehindBlocked(_))
    }
}

#[derive(Debug, Clone)]
pub struct Kept {
    pub found: Found,
    pub why: Why,
}

impl Kept {
    pub fn new(found: &Found, why: Why) -> Self {
        let found = found.clone();
        Self { found, why }
    }

    pub fn reason(&self) -> String {
        let facts = || self.found.resource.fields().values().join(", ");
        match &self.why {
            Why::Released => "it is tagged shared, or borrowed by id".to_owned(),
            Why::NeededBy(user) | Why::BehindBlocked(user) => format!("{user} needs it"),
            Why::UntilRolled(group) => {
                format!("instances of {group} use it: roll them, then update again")
            }
            Why::Blocked(holders) => format!("in use by {}", holders.join(", ")),
            Why::Data => format!("it holds data ({}); --delete-volumes deletes it", facts()),
            Why::Unproven(doubt) if self.found.key.kind.traits().holds_data => {
                format!("it holds data ({}), and {doubt}", facts())
            }
            Why::Unproven(doubt) => doubt.clone(),
            Why::Lent => "another cluster on the subnet needs it".to_owned(),
        }
    }
}

/// Lines that name each blocker once, with all that it holds. `blocked` has each resource with its blockers.
pub fn by_blocker<'a>(blocked: impl Iterator<Item = (String, &'a [String])>) -> Vec<String> {
    let mut held: IndexMap<&str, Vec<String>> = IndexMap::new();
    for (resource, blockers) in blocked {
        for blocker in blockers {
            held.entry(blocker).or_default().push(resource.clone());
        }
    }
    let mut lines: IndexMap<Vec<String>, Vec<&str>> = IndexMap::new();
    for (blocker, resources) in held {
        lines.entry(resources).or_default().push(blocker);
    }
    let line = |(resources, blockers): (Vec<String>, Vec<&str>)| {
        format!(
            "{}: in use by {}",
            resources.join(", "),
            blockers.join(", ")
        )
    };
    lines.into_iter().map(line).collect()
}

#[derive(Debug, Default)]
pub struct Removal {
    pub deleted: Vec<Found>,
    pub kept: Vec<Kept>,
}

struct Sorter<'a> {
    live: &'a Inventory,
    /// What goes unless there is a reason to keep it, by id.
    candidates: HashMap<&'a str, Vec<&'a Found>>,
    kept: Vec<Kept>,
    /// What costs money, and nothing that stays sends through. A route alone is no reason to pay for it.
    idle: HashSet<&'a str>,
}

impl<'a> Sorter<'a> {
    /// Keeps the candidates with this id, and returns them.
    fn take(&mut self, id: &str, why: &Why) -> Vec<&'a Found> {
        let taken = self.candidates.remove(id).unwrap_or_default();
        self.kept
            .extend(taken.iter().map(|found| Kept::new(found, why.clone())));
        taken
    }

    /// Keeps the candidates with this id, and all that they need.
    fn keep(&mut self, id: &str, why: &Why) {
        for found in self.take(id, why) {
            let onward = match why {
                Why::UntilRolled(_) => why.clone(),
                _ if why.is_blocked() => Why::BehindBlocked(found.key.to_string()),
                _ => Why::NeededBy(found.key.to_string()),
            };
            self.keep_needs(found, &onward);
        }
    }

    fn keep_needs(&mut self, of: &Found, why: &Why) {
        let live = self.live;
        let parts = live.iter().filter(|it| it.part_of.as_ref() == Some(&of.id));
        let implied = live.iter().filter(|other| of.resource.keeps(of, other));
        let others = parts.chain(implied).map(|other| &other.id);
        // A NAT gateway that stays keeps its address, even if nothing sends through it.
        let keeps_idle = of.key.kind.traits().bills_when_idle;
        for id in of.needs().iter().chain(others) {
            if keeps_idle || !self.idle.contains(id.as_str()) {
                self.keep(id, why);
            }
        }
    }
}

/// What bills when idle, and to which no chain of needs leads from any of `senders`.
pub(super) fn idle(live: &Inventory, mut senders: Vec<String>) -> HashSet<&str> {
    let mut unreached = by_id(live.iter());
    while let Some(id) = senders.pop() {
        let reached = unreached.remove(id.as_str()).unwrap_or_default();
        senders.extend(reached.into_iter().flat_map(Found::needs));
    }
    let unreached = unreached.into_values().flatten();
    let billed = unreached.filter(|found| found.key.kind.traits().bills_when_idle);
    billed.map(|found| found.id.as_str()).collect()
}

fn by_id<'a>(all: impl Iterator<Item = &'a Found>) -> HashMap<&'a str, Vec<&'a Found>> {
    let mut by_id: HashMap<&str, Vec<&Found>> = HashMap::new();
    for found in all {
        by_id.entry(&found.id).or_default().push(found);
    }
    by_id
}

impl Removal {
    /// Sorts what `is_unwanted` picks. `holders` is what uses the cluster's resources, ours or not.
    pub fn new(live: &Inventory, is_unwanted: impl Fn(&Found) -> bool, holders: &[Holder]) -> Self {
        let with = |ownership| live.iter().filter(move |it| it.ownership == ownership);
        let released = || with(Ownership::Released);
        let running = || {
            let groups = live.of::<Instances>().map(|(found, _)| found);
            groups.filter(|found| !is_unwanted(found))
        };
        let held = blockers(live, holders.iter().filter(|it| it.may_send)).into_keys();
        let senders = held.chain(released().chain(running()).map(|it| it.id.as_str()));
        let unwanted = with(Ownership::Ours).chain(released());
        let mut sorter = Sorter {
            live,
            candidates: by_id(unwanted.filter(|found| is_unwanted(found))),
            kept: Vec::new(),
            idle: idle(live, senders.map(str::to_owned).collect()),
        };
        // All that stay for a reason of their own come first, so that none is said to stay for another's sake.
        for found in released() {
            sorter.take(&found.id, &Why::Released);
        }
        for found in released() {
            sorter.keep_needs(found, &Why::NeededBy(found.key.to_string()));
        }
        for found in running() {
            let why = Why::UntilRolled(found.key.name.clone());
            found.needs().iter().for_each(|id| sorter.keep(id, &why));
        }
        let blockers = blockers(live, holders.iter());
        let blocked = live.iter().filter_map(|found| {
            let holders = blockers.get(found.id.as_str())?.iter().cloned();
            Some(sorter.take(&found.id, &Why::Blocked(holders.collect())))
        });
        for found in Vec::from_iter(blocked.flatten()) {
            sorter.keep_needs(found, &Why::BehindBlocked(found.key.to_string()));
        }
        let place = |found: &Found| (found.key.clone(), found.id.clone());
        let mut deleted = Vec::from_iter(sorter.candidates.into_values().flatten().cloned());
        deleted.sort_by_cached_key(place);
        let mut kept = sorter.kept;
        kept.sort_by_cached_key(|kept| place(&kept.found));
        kept.extend(deleted.iter_mut().flat_map(take_lent_tags));
        Self { deleted, kept }
    }
}

/// Leaves in a subnet's tags only those that come off.
fn take_lent_tags(found: &mut Found) -> Vec<Kept> {
    let Some((going, lent)) = found.get().map(SubnetTags::split) else {
        return Vec::new();
    };
    found.resource = going.into();
    let kept = |tag| Kept {
        found: found.clone().named(format!("{tag} on {}", found.key.name)),
        why: Why::Lent,
    };
    lent.into_iter().map(kept).collect()
}

/// What strangers hold, by id. Whether the cluster's own holders stay is known from the inventory.
pub(super) fn blockers<'a>(
    live: &'a Inventory,
    holders: impl Iterator<Item = &'a Holder>,
) -> HashMap<&'a str, BTreeSet<String>> {
    let instances = live.of::<Instances>().flat_map(|(_, all)| all.ids());
    let ours = live.iter().filter(|it| it.is_ours()).map(|it| &*it.id);
    let known: HashSet<&str> = ours.chain(instances).collect();
    let is_known = |holder: &Holder| holder.goes_with.iter().any(|id| known.contains(&**id));
    let mut blockers: HashMap<&str, BTreeSet<String>> = HashMap::new();
    for holder in holders.filter(|holder| !is_known(holder)) {
        for id in &holder.holds {
            let description = holder.description.clone();
            blockers.entry(id).or_default().insert(description);
        }
    }
    // Deleting a group terminates all its members.
    for (found, group) in live.of::<AutoScalingGroup>() {
        let is_released = |id: &&String| {
            live.named::<Instances>(id)
                .is_some_and(|(member, _)| member.ownership == Ownership::Released)
        };
        for id in group.members.keys().filter(is_released) {
            blockers.entry(&found.id).or_default().insert(format!(
                "instance {id}, which is tagged shared and not detached"
            ));
        }
    }
    blockers
}
