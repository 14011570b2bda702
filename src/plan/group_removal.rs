//! The plan that deletes one instance group.

use super::{Plan, Removal, handover, nodes};
use crate::cluster::Role;
use crate::error::{Context, Error, Result};
use crate::resources::{Found, Inventory};
use crate::spec::{self, Document, Manifest};

/// The documents without the group's, if they are valid so.
pub fn documents_without(
    removed: &Document,
    documents: &[Document],
    manifest: &Manifest,
) -> Result<Vec<Document>> {
    let group = &removed.name;
    let needed = format!("the cluster cannot do without {group}");
    if manifest.group(group).map(|it| it.spec.role) == Some(Role::ControlPlane) {
        let error = Error::new(format!("{needed}, which runs a member of etcd"));
        return Err(error.hint("`kedger delete member` shrinks the control plane"));
    }
    let rest = Vec::from_iter(documents.iter().filter(|it| *it != removed).cloned());
    spec::load_stored(&rest).context(needed)?;
    Ok(rest)
}

pub fn group_removal(group: &str, live: &Inventory, cloud_only: bool) -> Result<Plan> {
    let is_its = |found: &Found| found.group.as_deref() == Some(group);
    if live.iter().any(|it| is_its(it) && it.is_control_plane()) {
        let error = Error::new(format!("in AWS, {group} is still a control-plane group"));
        return Err(error.hint("apply the spec first, with `kedger update cluster --yes`"));
    }
    let mut plan = Plan::without_changes(live);
    plan.remove(Removal::new(live, is_its, &[]));
    plan.nodes = nodes::removal_effects(&plan, live, cloud_only)?;
    handover::hand_over(&mut plan, live);
    Ok(plan)
}
