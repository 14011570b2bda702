//! The plan that deletes a cluster.

use super::{Kept, Plan, Removal, Why};
use crate::cluster::Role;
use crate::resources::compute::instances::{Instances, has_role};
use crate::resources::swept::leftovers;
use crate::resources::{Found, Holder, Inventory, Kind, Lookup};

/// What Kubernetes and AWS make, and rules, since Kubernetes adds to those of our security groups.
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
    /// While a control plane runs, it would make its load balancers again, and it needs the cluster's data.
    /// Only the gateways and addresses that nothing needs then go, since they cost money.
    pub fn keep_for_survivors(&mut self, survivors: &[&Found]) {
        let runs = |found: &&Found| {
            let mut instances = found.get::<Instances>().into_iter().flat_map(|all| &all.0);
            found.is_control_plane() || instances.any(|it| has_role(it, Role::ControlPlane))
        };
        if survivors.iter().any(runs) {
            self.changes
                .retain(|it| matches!(it.key().kind, Kind::NatGateway | Kind::Address));
        }
    }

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
