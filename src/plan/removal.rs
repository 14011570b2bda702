//! Which of the unwanted resources may go, and why the others stay.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;

use crate::cluster::Role;
use crate::cluster::names::{self, GROUP_TAG};
use crate::resources::compute::auto_scaling_group::AutoScalingGroup;
use crate::resources::compute::instances::Instances;
use crate::resources::compute::launch_template::LaunchTemplate;
use crate::resources::network::subnet_tags::SubnetTags;
use crate::resources::storage::objects::split_key;
use crate::resources::{Found, Holder, Inventory, Key, Kind, Ownership, volumes_of};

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
    pub fn reason(&self) -> String {
        match &self.why {
            Why::Released => "it is tagged shared, or borrowed by id".to_owned(),
            Why::NeededBy(user) | Why::BehindBlocked(user) => format!("{user} needs it"),
            Why::UntilRolled(group) => {
                format!("instances of {group} use it: roll them, then update again")
            }
            Why::Blocked(holders) => format!("in use by {}", holders.join(", ")),
            Why::Data => {
                let facts = self.found.resource.fields().values().join(", ");
                format!("it holds data ({facts}); --delete-volumes deletes it")
            }
            Why::Unproven(doubt) if self.found.key.kind == Kind::DataVolume => {
                let facts = self.found.resource.fields().values().join(", ");
                format!("it holds data ({facts}), and {doubt}")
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
    /// By id. A group and its parts can share one.
    candidates: HashMap<&'a str, Vec<&'a Found>>,
    parts: HashMap<&'a str, Vec<&'a str>>,
    kept: BTreeMap<(&'a Key, &'a str), Kept>,
    /// NAT gateways that nothing which stays sends through. A route alone is no reason to pay for one.
    idle: HashSet<&'a str>,
}

impl<'a> Sorter<'a> {
    /// Keeps the resources with this id, and all that they need.
    fn keep(&mut self, id: &str, why: &Why) {
        for found in self.candidates.remove(id).unwrap_or_default() {
            self.kept.insert(
                (&found.key, &found.id),
                Kept {
                    found: found.clone(),
                    why: why.clone(),
                },
            );
            let onward = match why {
                Why::UntilRolled(_) => why.clone(),
                _ if why.is_blocked() => Why::BehindBlocked(found.key.to_string()),
                _ => Why::NeededBy(found.key.to_string()),
            };
            self.keep_needs(found, &onward);
        }
    }

    fn keep_needs(&mut self, of: &Found, why: &Why) {
        let parts = self.parts.get(of.id.as_str()).cloned().unwrap_or_default();
        let live = self.live;
        let implied = live
            .iter()
            .filter(|other| is_implied(of, other))
            .map(|other| other.id.as_str());
        for id in of
            .needs()
            .iter()
            .map(String::as_str)
            .chain(parts)
            .chain(implied)
        {
            if !self.idle.contains(id) {
                self.keep(id, why);
            }
        }
    }
}

/// The NAT gateways to which no chain of needs leads from any of `senders`.
fn idle_gateways(live: &Inventory, mut senders: Vec<String>) -> HashSet<&str> {
    let mut by_id: HashMap<&str, Vec<&Found>> = HashMap::new();
    for found in live.iter() {
        by_id.entry(&found.id).or_default().push(found);
    }
    while let Some(id) = senders.pop() {
        let reached = by_id.remove(id.as_str()).unwrap_or_default();
        senders.extend(reached.into_iter().flat_map(Found::needs));
    }
    let unreached = by_id.into_values().flatten();
    let gateways = unreached.filter(|found| found.key.kind == Kind::NatGateway);
    gateways.map(|found| found.id.as_str()).collect()
}

impl Removal {
    /// Sorts what `is_unwanted` picks. `holders` is what uses the cluster's resources, ours or not.
    pub fn new(live: &Inventory, is_unwanted: impl Fn(&Found) -> bool, holders: &[Holder]) -> Self {
        let blocked = blockers(live, holders.iter());
        let staying = live.iter().filter(|found| {
            found.ownership == Ownership::Released
                || (found.key.kind == Kind::Instances && !is_unwanted(found))
        });
        let held = blockers(live, holders.iter().filter(|it| it.may_send)).into_keys();
        let senders = held.chain(staying.map(|found| found.id.as_str()));
        let mut sorter = Sorter {
            live,
            idle: idle_gateways(live, senders.map(str::to_owned).collect()),
            candidates: HashMap::new(),
            parts: HashMap::new(),
            kept: BTreeMap::new(),
        };
        for found in live
            .iter()
            .filter(|found| found.ownership != Ownership::Foreign && is_unwanted(found))
        {
            sorter.candidates.entry(&found.id).or_default().push(found);
            if let Some(whole) = &found.part_of {
                sorter.parts.entry(whole).or_default().push(&found.id);
            }
        }
        let released = || {
            live.iter()
                .filter(|found| found.ownership == Ownership::Released)
        };
        // All of them first, so that none is said to stay for another's sake.
        for found in released() {
            if sorter.candidates.remove(found.id.as_str()).is_some() {
                sorter.kept.insert(
                    (&found.key, &found.id),
                    Kept {
                        found: found.clone(),
                        why: Why::Released,
                    },
                );
            }
        }
        for found in released() {
            let why = Why::NeededBy(found.key.to_string());
            sorter.keep_needs(found, &why);
        }
        for (found, _) in live
            .of::<Instances>()
            .filter(|(found, _)| !is_unwanted(found))
        {
            let why = Why::UntilRolled(found.key.name.clone());
            found.needs().iter().for_each(|id| sorter.keep(id, &why));
        }
        let is_blocked = |found: &&Found| blocked.contains_key(found.id.as_str());
        let direct: Vec<&Found> = live
            .iter()
            .filter(is_blocked)
            .filter(|found| sorter.candidates.remove(found.id.as_str()).is_some())
            .collect();
        for found in direct {
            let why = Why::Blocked(blocked[found.id.as_str()].iter().cloned().collect());
            sorter.kept.insert(
                (&found.key, &found.id),
                Kept {
                    found: found.clone(),
                    why,
                },
            );
            sorter.keep_needs(found, &Why::BehindBlocked(found.key.to_string()));
        }
        let mut deleted: Vec<Found> = sorter.candidates.into_values().flatten().cloned().collect();
        deleted.sort_by(|a, b| (&a.key, &a.id).cmp(&(&b.key, &b.id)));
        let mut kept: Vec<Kept> = sorter.kept.into_values().collect();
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

/// Whether `user` needs `other`, although AWS has no reference between them.
fn is_implied(user: &Found, other: &Found) -> bool {
    match (user.key.kind, other.key.kind) {
        // etcd's data is unreadable without the keys, and machines cannot boot without their configuration.
        (Kind::Volume | Kind::AutoScalingGroup | Kind::NodeBucket, Kind::NodeFiles) => true,
        (Kind::AutoScalingGroup, Kind::NodeConfig) => user
            .tags
            .get(GROUP_TAG)
            .is_some_and(|group| split_key(&other.key.name).1 == group),
        (Kind::AutoScalingGroup, Kind::Volume) => user
            .tags
            .contains_key(names::role_tags(Role::ControlPlane)[0]),
        (Kind::Instances, Kind::Volume | Kind::DataVolume) => user
            .get::<Instances>()
            .is_some_and(|all| all.0.iter().flat_map(volumes_of).any(|id| id == other.id)),
        (Kind::LaunchTemplate, Kind::KeyPair) => user
            .get::<LaunchTemplate>()
            .is_some_and(|template| template.ssh_key.as_ref() == Some(&other.key.name)),
        _ => false,
    }
}

/// What strangers hold, by id. Whether the cluster's own holders stay is known from the inventory.
fn blockers<'a>(
    live: &'a Inventory,
    holders: impl Iterator<Item = &'a Holder>,
) -> HashMap<&'a str, BTreeSet<String>> {
    let instances = live
        .of::<Instances>()
        .flat_map(|(_, instances)| instances.ids());
    let known: HashSet<&str> = live
        .iter()
        .filter(|found| found.ownership == Ownership::Ours)
        .map(|found| found.id.as_str())
        .chain(instances)
        .collect();
    let mut blockers: HashMap<&str, BTreeSet<String>> = HashMap::new();
    for holder in holders.filter(|holder| {
        !holder
            .goes_with
            .iter()
            .any(|id| known.contains(id.as_str()))
    }) {
        for id in &holder.holds {
            blockers
                .entry(id)
                .or_default()
                .insert(holder.description.clone());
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
