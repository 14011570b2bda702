//! Moves the pods off a node through the Eviction API, which honours disruption budgets.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};

use super::{CONFLICT, Kube, NOT_FOUND, Node, Pod, TOO_MANY_REQUESTS};
use crate::error::Result;

const EVICTIONS_AT_ONCE: usize = 10;

/// Evicts what is still on a cordoned node. Returns those pods, each with the reason if it was refused.
/// `first_seen` keeps the uids of the first round, since a pod that tolerates the cordon can return for ever.
pub async fn evict_pods(
    kube: &Kube,
    node: &Node,
    first_seen: &mut Option<BTreeSet<String>>,
) -> Result<BTreeMap<String, Option<String>>> {
    let mut pods = kube.pods_on(node).await?;
    // Once the machine is gone, pods under its name are orphans, or belong to its successor.
    let Some(node) = kube.read_again(node).await? else {
        return Ok(BTreeMap::new());
    };
    let uids = first_seen.get_or_insert_with(|| pods.iter().map(|it| it.uid.clone()).collect());
    pods.retain(|pod| uids.contains(&pod.uid) && !pod.belongs_to_its_node && !pod.is_finished());
    // A dead kubelet never confirms that a pod has ended.
    pods.retain(|pod| node.is_ready || !pod.is_terminating);
    futures::stream::iter(pods)
        .map(|pod| async move { Ok((pod.full_name(), evict(kube, &pod).await?)) })
        .buffer_unordered(EVICTIONS_AT_ONCE)
        .try_collect()
        .await
}

async fn evict(kube: &Kube, pod: &Pod) -> Result<Option<String>> {
    if pod.is_terminating {
        return Ok(None);
    }
    let error = match kube.evict(pod).await {
        Err(error) if !error.has_code(NOT_FOUND) && !error.has_code(CONFLICT) => error,
        _ => return Ok(None),
    };
    let name = pod.full_name();
    if error.has_code(TOO_MANY_REQUESTS) {
        let budgets = kube.budgets(Some(&pod.namespace)).await?;
        if let Some(budget) = budgets.iter().find(|budget| budget.covers(pod)) {
            return Ok(Some(format!("pod {name} is held by {}", budget.describe())));
        }
    }
    // Webhooks, a namespace being deleted and overlapping budgets all refuse; each may yet relent.
    Ok(Some(format!("pod {name} cannot be evicted: {error}")))
}
