//! The plan that deletes a cluster.

use super::{Kept, Plan, Removal, Why};
use crate::resources::{Found, Holder, Inventory, Kind, Lookup, leftovers};

/// What Kubernetes makes, and rules, since it adds to those of our security groups.
pub fn is_listed_twice(kind: Kind) -> bool {
    kind.lookup() == Lookup::Swept || kind == Kind::Rules
}

pub fn teardown_plan(live: &Inventory, holders: &[Holder], delete_volumes: bool) -> Plan {
    let has_files = live.iter().any(|found| found.key.kind == Kind::NodeFiles);
    let is_unwanted = |found: &Found| match found.key.kind {
        Kind::DataVolume => delete_volumes,
        // They go with the rest of their prefix.
        Kind::ClusterKeys | Kind::Object | Kind::NodeConfig => !has_files,
        _ => true,
    };
    let mut plan = Plan {
        ids: live.ids(),
        ..Plan::default()
    };
    plan.remove(Removal::new(live, is_unwanted, holders));
    plan.kept.extend(live.iter().filter_map(|found| {
        let is_spared = found.key.kind == Kind::DataVolume && !delete_volumes;
        let unproven = leftovers::doubt(&found.resource).map(Why::Unproven);
        Some(Kept {
            why: unproven.or(is_spared.then_some(Why::Data))?,
            found: found.clone(),
        })
    }));
    plan
}

impl Plan {
    /// What a preview took for another cluster's stays, even if the doubt has since gone.
    pub fn spare_unproven(&mut self, previewed: &[Kept]) {
        let unproven = previewed
            .iter()
            .filter(|it| matches!(it.why, Why::Unproven(_)));
        let ids = Vec::from_iter(unproven.map(|kept| &kept.found.id));
        self.changes.retain(|change| {
            let whole = change
                .found()
                .map(|it| it.part_of.as_ref().unwrap_or(&it.id));
            !whole.is_some_and(|id| ids.contains(&id))
        });
    }
}
