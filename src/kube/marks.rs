//! The marks that a roll leaves on a Node. They record its progress, and tell ours from other people's.

use serde_json::{Value, json};

use super::{CONFLICT, Kube, Node, if_present};
use crate::error::Result;

pub const NEEDS_UPDATE: &str = "kops.k8s.io/needs-update";
const TAINT: &str = "kops.k8s.io/scheduled-for-update";
const EXCLUSION: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// Set with a cordon. Its value lists what we changed, leaving out what was so already.
const DRAINING: &str = "kedger.io/draining";
const CORDONED: &str = "cordoned";
const EXCLUDED: &str = "excluded";
/// The node was to go without a replacement, and so with no regard for a roll's limits.
const RETIRING: &str = "retiring";
/// The whole cluster was being stopped.
const STOPPING: &str = "stopping";

pub fn is_tainted(node: &Node) -> bool {
    node.taints.iter().any(|taint| taint.key == TAINT)
}

pub fn is_cordoned_by_us(node: &Node) -> bool {
    node.annotations.contains_key(DRAINING)
}

pub fn is_retiring(node: &Node) -> bool {
    we_made(node, RETIRING)
}

pub fn is_stopping(node: &Node) -> bool {
    we_made(node, STOPPING)
}

/// Asks the scheduler to prefer other nodes, so that a pod moves only once.
pub async fn taint(kube: &Kube, node: &Node) -> Result<()> {
    change(kube, node, |node| {
        let mut taints: Vec<Value> = node.taints.iter().map(|taint| json!(taint)).collect();
        taints.push(json!({"key": TAINT, "effect": "PreferNoSchedule"}));
        (!is_tainted(node)).then(|| json!({"spec": {"taints": taints}}))
    })
    .await
}

/// Keeps new pods away, and takes the node out of the load balancers of Services.
pub async fn cordon(kube: &Kube, node: &Node) -> Result<()> {
    change(kube, node, |node| {
        Some(cordoning(node, is_retiring(node).then_some(RETIRING)))
    })
    .await
}

pub async fn cordon_for_good(kube: &Kube, node: &Node) -> Result<()> {
    change(kube, node, |node| Some(cordoning(node, Some(RETIRING)))).await
}

pub async fn cordon_for_stop(kube: &Kube, node: &Node) -> Result<()> {
    change(kube, node, |node| Some(cordoning(node, Some(STOPPING)))).await
}

fn cordoning(node: &Node, purpose: Option<&'static str>) -> Value {
    let mut patch = json!({"spec": {"unschedulable": true}});
    let excluded = node.labels.contains_key(EXCLUSION);
    if !excluded {
        patch["metadata"]["labels"][EXCLUSION] = "".into();
    }
    let ours = [(CORDONED, node.unschedulable), (EXCLUDED, excluded)]
        .into_iter()
        .filter(|(mark, was_so)| !was_so || we_made(node, mark))
        .map(|(mark, _)| mark)
        .chain(purpose);
    patch["metadata"]["annotations"][DRAINING] = Vec::from_iter(ours).join(",").into();
    patch
}

/// Removes our marks, and nobody else's.
pub async fn clear(kube: &Kube, node: &Node) -> Result<()> {
    change(kube, node, |node| {
        let others = Vec::from_iter(node.taints.iter().filter(|taint| taint.key != TAINT));
        let mut patch =
            json!({"metadata": {"annotations": {DRAINING: null}}, "spec": {"taints": others}});
        if we_made(node, CORDONED) {
            patch["spec"]["unschedulable"] = Value::Null;
        }
        if we_made(node, EXCLUDED) {
            patch["metadata"]["labels"][EXCLUSION] = Value::Null;
        }
        Some(patch)
    })
    .await
}

fn we_made(node: &Node, mark: &str) -> bool {
    let record = node.annotations.get(DRAINING);
    record.is_some_and(|record| record.split(',').any(|made| made == mark))
}

/// Patches the Node as it was read, and reads it again if someone else got there first.
pub(super) async fn change(
    kube: &Kube,
    node: &Node,
    patch_for: impl Fn(&Node) -> Option<Value>,
) -> Result<()> {
    let mut current = node.clone();
    let mut conflicts = 0;
    while let Some(mut patch) = patch_for(&current) {
        patch["metadata"]["resourceVersion"] = current.resource_version.as_str().into();
        match if_present(kube.patch(node, &patch).await) {
            Err(error) if error.has_code(CONFLICT) && conflicts < 10 => conflicts += 1,
            outcome => return outcome.map(drop),
        }
        let Some(newer) = kube.read_again(node).await? else {
            break;
        };
        current = newer;
    }
    Ok(())
}
