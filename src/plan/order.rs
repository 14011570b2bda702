//! Which changes wait for which.

use std::collections::HashMap;

use super::{Change, Step};

/// For each change, the indices of those that it waits for. A delete waits for the deletes of what needs it.
pub fn prerequisites(changes: &[&Change]) -> Vec<Vec<usize>> {
    let mut made = HashMap::new();
    let mut deleted_by_id: HashMap<_, Vec<usize>> = HashMap::new();
    let mut deleted_by_kind: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        if let Step::Delete(found) = &change.step {
            deleted_by_id.entry(&found.id).or_default().push(index);
            (deleted_by_kind.entry(found.key.kind).or_default()).push(index);
        } else {
            made.insert(change.key(), index);
        }
    }
    let mut prerequisites = vec![Vec::new(); changes.len()];
    for (index, change) in changes.iter().enumerate() {
        match &change.step {
            Step::Create(wanted) | Step::Update(wanted, _) => {
                let before = wanted.prerequisites();
                prerequisites[index].extend(before.iter().filter_map(|it| made.get(it.key()?)));
            }
            Step::Delete(found) => {
                let (needs, traits) = (found.needs(), found.key.kind.traits());
                let waits = |other: &&usize| {
                    **other != index && !traits.may_outlive.contains(&changes[**other].key().kind)
                };
                let needed = needs.iter().filter_map(|id| deleted_by_id.get(id));
                let blocked = traits.blocks.iter();
                let blocked = blocked.filter_map(|it| deleted_by_kind.get(it));
                for other in needed.chain(blocked).flatten().filter(waits) {
                    prerequisites[*other].push(index);
                }
            }
        }
    }
    prerequisites
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Plan;
    use crate::resources::fixtures::{desired, found};
    use crate::resources::{Ids, Inventory};

    /// Each wait, as `first<then`.
    fn waits(changes: &[Change]) -> String {
        let name = |index: usize| &changes[index].key().name;
        let all = prerequisites(&Vec::from_iter(changes));
        let pairs = all.iter().enumerate().flat_map(|(then, before)| {
            (before.iter()).map(move |first| format!("{}<{}", name(*first), name(then)))
        });
        Vec::from_iter(pairs).join(" ")
    }

    fn of_deletes(lines: &[&str]) -> String {
        let delete = |line: &&str| Change::delete(&found(line), &Ids::default());
        waits(&Vec::from_iter(lines.iter().map(delete)))
    }

    #[test]
    fn a_create_waits_for_what_it_needs() {
        let wanted = desired(&["vpc v", "subnet a needs=v", "queue q"]);
        let plan = Plan::converge(&wanted, &Inventory::default(), &[].into(), false);
        assert_eq!(waits(&plan.unwrap().changes), "v<a");
    }

    #[test]
    fn a_delete_waits_for_what_needs_it() {
        let lines = [
            "vpc v",
            "subnet a needs=v,kept",
            "instances n needs=a",
            "queue q",
        ];
        assert_eq!(of_deletes(&lines), "a<v n<a");
        assert_eq!(of_deletes(&["security-group g needs=g"]), "");
    }

    #[test]
    fn an_internet_gateway_waits_for_all_that_can_have_a_public_address() {
        for kind in [
            "nat-gateway",
            "load-balancer",
            "service-load-balancer",
            "instances",
        ] {
            let user = format!("{kind} x");
            assert_eq!(of_deletes(&["internet-gateway g", &user]), "x<g");
        }
        assert_eq!(of_deletes(&["internet-gateway g", "subnet x"]), "");
    }

    #[test]
    fn a_route_does_not_hold_its_gateway_back() {
        let table = "route-table t needs=v,g,n";
        let lines = ["vpc v", "internet-gateway g", "nat-gateway n", table];
        assert_eq!(of_deletes(&lines), "t<v n<g");
    }
}
