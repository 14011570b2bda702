//! Which changes wait for which.

use std::collections::HashMap;

use super::{Change, Step};
use crate::resources::{Found, Key, Kind};

/// For each change, the indices of those that it waits for. A delete waits for the deletes of what needs it.
pub fn prerequisites(changes: &[&Change]) -> Vec<Vec<usize>> {
    let mut made: HashMap<&Key, usize> = HashMap::new();
    let mut deleted: HashMap<&str, Vec<(usize, Kind)>> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        match &change.step {
            Step::Delete(found) => deleted
                .entry(&found.id)
                .or_default()
                .push((index, found.key.kind)),
            _ => drop(made.insert(change.key(), index)),
        }
    }
    let gateways: Vec<usize> = deleted
        .values()
        .flatten()
        .filter(|(_, kind)| *kind == Kind::InternetGateway)
        .map(|(index, _)| *index)
        .collect();
    let mut prerequisites = vec![Vec::new(); changes.len()];
    for (index, change) in changes.iter().enumerate() {
        match &change.step {
            Step::Create(wanted) | Step::Update(wanted, _) => prerequisites[index].extend(
                wanted
                    .prerequisites()
                    .iter()
                    .filter_map(|before| made.get(before.key()?)),
            ),
            Step::Delete(found) => {
                let needs = found.needs();
                let needed = needs
                    .iter()
                    .filter_map(|id| deleted.get(id.as_str()))
                    .flatten()
                    .filter(|(other, kind)| *other != index && must_outlive(*kind, found));
                for other in needed
                    .map(|(other, _)| other)
                    .chain(gateways.iter().filter(|_| has_public_address(found)))
                {
                    prerequisites[*other].push(index);
                }
            }
        }
    }
    prerequisites
}

/// A route does not hold its gateway, and a NAT gateway takes minutes to go, so it starts early.
fn must_outlive(needed: Kind, user: &Found) -> bool {
    !(user.key.kind == Kind::RouteTable
        && matches!(needed, Kind::NatGateway | Kind::InternetGateway))
}

/// An internet gateway will not detach while any of these is in its VPC.
fn has_public_address(found: &Found) -> bool {
    matches!(
        found.key.kind,
        Kind::NatGateway | Kind::LoadBalancer | Kind::ServiceBalancer | Kind::Instances
    )
}
