//! The plan that deletes a cluster.

use super::{Kept, Plan, Removal, Why};
use crate::cluster::Role;
use crate::resources::compute::instances::Instances;
use crate::resources::{Deletion, Found, Holder, Inventory};

pub fn teardown_plan(live: &Inventory, holders: &[Holder], delete_volumes: bool) -> Plan {
    let is_spared =
        |found: &Found| found.key.kind.traits().deletion == Deletion::OnRequest && !delete_volumes;
    let exists = |kind| live.iter().any(|found| found.key.kind == kind);
    let goes_anyway = |found: &Found| found.key.kind.traits().contained_in.is_some_and(exists);
    let mut plan = Plan::without_changes(live);
    let is_unwanted = |found: &Found| !is_spared(found) && !goes_anyway(found);
    plan.remove(Removal::new(live, is_unwanted, holders));
    plan.kept.extend(live.iter().filter_map(|found| {
        let unproven = found.doubt.clone().map(Why::Unproven);
        let why = unproven.or(is_spared(found).then_some(Why::Data))?;
        Some(Kept::new(found, why))
    }));
    plan
}

impl Plan {
    /// While a control plane runs, it would make its load balancers again, and it needs the cluster's data.
    /// Only the gateways and addresses that nothing needs then go, since they cost money.
    pub fn keep_for_survivors(&mut self, survivors: &[&Found]) {
        let runs = |found: &&Found| {
            let mut instances = found.get().into_iter().flat_map(Instances::iter);
            found.is_control_plane() || instances.any(|it| it.has_role(Role::ControlPlane))
        };
        if survivors.iter().any(runs) {
            (self.changes).retain(|it| it.key().kind.traits().bills_when_idle);
        }
    }

    /// What a preview took for another cluster's stays, even if the doubt has since gone.
    pub fn spare_unproven(&mut self, previewed: &[Kept]) {
        let is_unproven = |found: &Found| {
            let whole = found.part_of.as_ref().unwrap_or(&found.id);
            let mut kept = previewed.iter();
            kept.any(|it| matches!(it.why, Why::Unproven(_)) && it.found.id == *whole)
        };
        (self.changes).retain(|it| !it.found().is_some_and(is_unproven));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::instance::Instance;
    use crate::cluster::names;
    use crate::resources::fixtures::{found, inventory, with};

    fn plan(lines: &[&str], delete_volumes: bool) -> Plan {
        teardown_plan(&inventory(lines), &[], delete_volumes)
    }

    fn goes(plan: &Plan) -> String {
        Vec::from_iter(plan.changes.iter().map(|it| &*it.key().name)).join(" ")
    }

    fn reasons(plan: &Plan) -> Vec<String> {
        plan.kept.iter().map(Kept::reason).collect()
    }

    #[test]
    fn volumes_go_only_on_request_and_what_is_in_doubt_never() {
        let live = [
            "etcd-volume etcd",
            "service-load-balancer b doubted",
            "data-volume ours",
            "data-volume theirs doubted",
        ];
        let doubts = [
            "it may be another's",
            "it holds data (0 GiB), and it may be another's",
        ];
        let spared = "it holds data (0 GiB); --delete-volumes deletes it";
        assert_eq!(goes(&plan(&live, false)), "etcd");
        assert_eq!(reasons(&plan(&live, false)), [doubts[0], spared, doubts[1]]);
        assert_eq!(goes(&plan(&live, true)), "etcd ours");
        assert_eq!(reasons(&plan(&live, true)), doubts);
    }

    #[test]
    fn the_nodes_files_go_in_one_step_or_stay_together() {
        let files = ["cluster-keys k", "object o", "node-config c"];
        let beside = |more: &[&str]| goes(&plan(&[&files, more].concat(), false));
        assert_eq!(beside(&[]), "k o c");
        assert_eq!(beside(&["node-files all"]), "all");
        assert_eq!(beside(&["node-files all", "etcd-volume e released"]), "");
    }

    #[test]
    fn while_a_control_plane_survives_only_what_bills_goes() {
        let beside = |survivor: Found| {
            let mut plan = plan(&["elastic-ip ip", "nat-gateway n", "etcd-volume e"], false);
            plan.keep_for_survivors(&[&survivor]);
            goes(&plan)
        };
        let instance = |role| {
            let instance = Instance {
                tags: names::tags_of_role(role),
                ..Instance::default()
            };
            with("instances i", Instances::new(vec![instance]))
        };
        let group = found("auto-scaling-group g tag:k8s.io/role/control-plane=1");
        assert_eq!(beside(group), "ip n");
        assert_eq!(beside(instance(Role::ControlPlane)), "ip n");
        assert_eq!(beside(instance(Role::Node)), "ip n e");
    }

    #[test]
    fn what_the_preview_doubted_stays_with_its_parts() {
        let previewed = ["service-security-group g doubted", "subnet s released"];
        let rules = "security-group-rules r part-of=g";
        let relisted = ["service-security-group g", rules, "subnet s", "queue q"];
        let (preview, mut second) = (plan(&previewed, false), plan(&relisted, false));
        second.spare_unproven(&preview.kept);
        assert_eq!(goes(&second), "s q");
    }
}
