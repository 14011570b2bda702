//! The plan that deletes one instance group.

use super::{Plan, Removal};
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
    if manifest
        .group(group)
        .is_some_and(|it| it.spec.role == Role::ControlPlane)
    {
        let error = Error::new(format!(
            "the cluster cannot do without {group}, which runs a member of etcd"
        ));
        return Err(error.hint("a control plane can grow, but not shrink"));
    }
    let rest = Vec::from_iter(documents.iter().filter(|it| *it != removed).cloned());
    spec::load_stored(&rest).context(format_args!("the cluster cannot do without {group}"))?;
    Ok(rest)
}

pub fn group_removal(group: &str, live: &Inventory, cloud_only: bool) -> Result<Plan> {
    let is_its = |found: &Found| found.group.as_deref() == Some(group);
    if live.iter().any(|it| is_its(it) && it.is_control_plane()) {
        let error = Error::new(format!("in AWS, {group} is still a control-plane group"));
        return Err(error.hint("apply the spec first, with `kedger update cluster --yes`"));
    }
    let mut plan = Plan {
        ids: live.ids(),
        ..Plan::default()
    };
    plan.remove(Removal::new(live, is_its, &[]));
    plan.nodes = super::removal_effects(&plan, live, cloud_only)?;
    super::hand_over(&mut plan, live);
    Ok(plan)
}
