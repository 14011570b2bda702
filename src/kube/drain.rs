//! Moves the pods off a node through the Eviction API, which honours disruption budgets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Budget, CONFLICT, Kube, NOT_FOUND, Node, PODS, Pod, TOO_MANY_REQUESTS, is_transient, node_path,
    pods_in,
};
use crate::error::{Error, Result};
use crate::ui;

const EVICTIONS_AT_ONCE: usize = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Returns once the pods that were on the node have left. It should be cordoned first.
pub async fn evict_all(kube: &Kube, node: &Node, timeout: Duration) -> Result<()> {
    let name = node.name();
    let started = Instant::now();
    let mut announced = BTreeSet::new();
    let mut first_seen = None;
    let mut pause = Duration::from_millis(100);
    loop {
        let obstacles = match evict_once(kube, node, &mut first_seen).await {
            Ok(obstacles) if obstacles.is_empty() => return Ok(()),
            Ok(obstacles) => obstacles,
            Err(error) if is_transient(&error) => {
                BTreeMap::from([(String::new(), Some(error.to_string()))])
            }
            Err(error) => return Err(error.prefixed(format_args!("draining {name}"))),
        };
        for (pod, refusal) in &obstacles {
            if let Some(refusal) = refusal
                && announced.insert(pod.clone())
            {
                ui::status(format_args!("{name}: drain blocked: {refusal}"));
            }
        }
        if started.elapsed() >= timeout {
            let lines: String = obstacles
                .into_iter()
                .map(|(pod, refusal)| refusal.unwrap_or(format!("pod {pod} is still terminating")))
                .map(|line| format!("\n  {line}"))
                .collect();
            let limit = humantime::format_duration(timeout);
            return Err(Error::new(format!(
                "{name} was not drained within {limit}; it is cordoned and still running:{lines}"
            ))
            .hint("add replicas or loosen the budget, then run this again"));
        }
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// The pods that are still there, each with the reason if its eviction was refused.
async fn evict_once(
    kube: &Kube,
    node: &Node,
    first_seen: &mut Option<BTreeSet<String>>,
) -> Result<BTreeMap<String, Option<String>>> {
    let on_node = format!("{PODS}?fieldSelector=spec.nodeName%3D{}", node.name());
    let mut pods: Vec<Pod> = kube.list(&on_node).await?;
    let alive = match kube.get::<Node>(&node_path(node.name())).await? {
        Some(current) if current.metadata.uid == node.metadata.uid => current.is_ready(),
        // The machine is gone. Pods under its name are orphans, or belong to its successor.
        _ => return Ok(BTreeMap::new()),
    };
    // A pod that tolerates the cordon can come back to the node for ever.
    let uids =
        first_seen.get_or_insert_with(|| pods.iter().map(|pod| pod.metadata.uid.clone()).collect());
    pods.retain(|pod| uids.contains(&pod.metadata.uid));
    // A dead kubelet never confirms that a pod has ended.
    pods.retain(|pod| {
        !pod.belongs_to_its_node() && !pod.is_finished() && (alive || !pod.is_terminating())
    });
    let mut evictions = futures::stream::iter(pods)
        .map(|pod| async move { (pod.metadata.full_name(), evict(kube, &pod).await) })
        .buffer_unordered(EVICTIONS_AT_ONCE);
    let mut remaining = BTreeMap::new();
    while let Some((pod, refusal)) = evictions.next().await {
        remaining.insert(pod, refusal?);
    }
    Ok(remaining)
}

async fn evict(kube: &Kube, pod: &Pod) -> Result<Option<String>> {
    if pod.is_terminating() {
        return Ok(None);
    }
    let (namespace, name) = (&pod.metadata.namespace, &pod.metadata.name);
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": namespace, "name": name},
        // A StatefulSet's pod may by now have come back elsewhere under the same name.
        "deleteOptions": {"preconditions": {"uid": pod.metadata.uid}},
    });
    let path = format!("{}/{name}/eviction", pods_in(namespace));
    let Err(error) = kube.post(&path, &eviction).await else {
        return Ok(None);
    };
    if error.has_code(NOT_FOUND) || error.has_code(CONFLICT) {
        return Ok(None);
    }
    if error.has_code(TOO_MANY_REQUESTS) {
        let in_namespace = format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets");
        let budgets: Vec<Budget> = kube.list(&in_namespace).await?;
        if let Some(budget) = budgets.iter().find(|budget| budget.covers(pod)) {
            return Ok(Some(format!(
                "pod {namespace}/{name} is held by {}",
                describe(budget)
            )));
        }
    }
    // Webhooks, a namespace being deleted and overlapping budgets all refuse; each may yet relent.
    Ok(Some(format!(
        "pod {namespace}/{name} cannot be evicted: {error}"
    )))
}

pub fn describe(budget: &Budget) -> String {
    format!(
        "PodDisruptionBudget {}, which needs {} healthy and has {}",
        budget.metadata.full_name(),
        budget.status.desired_healthy,
        budget.status.current_healthy
    )
}
