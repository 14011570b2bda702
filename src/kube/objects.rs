//! The few fields that we read of Kubernetes objects. Whole pods of a large cluster would fill memory.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/pods";
pub const BUDGETS: &str = "/apis/policy/v1/poddisruptionbudgets";
pub const SYSTEM_NAMESPACE: &str = "kube-system";

pub fn pods_in(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

pub fn node_path(name: &str) -> String {
    format!("{NODES}/{name}")
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<Owner>,
}

impl Metadata {
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Owner {
    pub kind: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub message: String,
}

fn condition<'a>(conditions: &'a [Condition], kind: &str, status: &str) -> Option<&'a Condition> {
    conditions
        .iter()
        .find(|condition| condition.kind == kind && condition.status == status)
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

/// Whole, since a patch writes the list back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(flatten)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeStatus {
    pub conditions: Vec<Condition>,
    pub node_info: NodeInfo,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeInfo {
    pub kubelet_version: String,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == key)
    }

    pub fn is_ready(&self) -> bool {
        condition(&self.status.conditions, "Ready", "True").is_some()
    }

    /// Why it cannot take pods yet, to follow "node X".
    pub fn problem(&self) -> Option<String> {
        let conditions = &self.status.conditions;
        if !self.is_ready() {
            let ready = conditions.iter().find(|found| found.kind == "Ready");
            Some(match ready.map_or("", |ready| &ready.message) {
                "" => "is not ready".to_owned(),
                why => format!("is not ready: {why}"),
            })
        } else if self.has_taint("node.cloudprovider.kubernetes.io/uninitialized") {
            Some("has not been initialised by the cloud controller".to_owned())
        } else if self.has_taint("node.kubernetes.io/not-ready") {
            Some("is still tainted as not ready".to_owned())
        } else {
            condition(conditions, "NetworkUnavailable", "True")
                .map(|network| format!("has no pod network: {}", network.message))
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub node_name: String,
    pub priority_class_name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodStatus {
    pub phase: String,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ContainerStatus {
    pub name: String,
    pub state: ContainerState,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<Waiting>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: String,
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        condition(&self.status.conditions, "Ready", "True").is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn is_critical(&self) -> bool {
        matches!(
            self.spec.priority_class_name.as_str(),
            "system-cluster-critical" | "system-node-critical"
        )
    }

    pub fn is_static(&self) -> bool {
        let annotations = &self.metadata.annotations;
        annotations.contains_key("kubernetes.io/config.mirror")
    }

    /// Static pods and those of DaemonSets cannot move, so a drain leaves them.
    pub fn belongs_to_its_node(&self) -> bool {
        let mut owners = self.metadata.owner_references.iter();
        self.is_static() || owners.any(|owner| owner.kind == "DaemonSet")
    }

    /// Why it is not ready, to follow "pod X".
    pub fn problem(&self) -> Option<String> {
        if self.is_ready() {
            return None;
        }
        let status = &self.status;
        if let Some(scheduling) = condition(&status.conditions, "PodScheduled", "False") {
            return Some(format!("is pending: {}", scheduling.message));
        }
        let containers = status.init_container_statuses.iter();
        let waiting = containers
            .chain(&status.container_statuses)
            .find_map(|container| Some((&container.name, container.state.waiting.as_ref()?)));
        Some(match waiting {
            Some((name, waiting)) => format!("is not ready ({name}: {})", waiting.reason),
            None if status.phase == "Pending" => "is pending".to_owned(),
            None => "is not ready".to_owned(),
        })
    }
}

/// A PodDisruptionBudget.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub metadata: Metadata,
    pub spec: BudgetSpec,
    pub status: BudgetStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetSpec {
    pub selector: Option<Selector>,
    pub unhealthy_pod_eviction_policy: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetStatus {
    pub disruptions_allowed: i32,
    pub current_healthy: i32,
    pub desired_healthy: i32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Selector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Selector {
    fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let is_met = |requirement: &Requirement| {
            let value = labels.get(&requirement.key);
            let listed = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator.as_str() {
                "In" => listed,
                "NotIn" => !listed,
                "Exists" => value.is_some(),
                _ => value.is_none(),
            }
        };
        let mut wanted = self.match_labels.iter();
        wanted.all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(is_met)
    }
}

impl Budget {
    /// An empty selector covers the whole namespace; a missing one covers nothing.
    pub fn covers(&self, pod: &Pod) -> bool {
        let selector = self.spec.selector.as_ref();
        self.metadata.namespace == pod.metadata.namespace
            && selector.is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }

    /// Whether the API would refuse to evict this pod now.
    pub fn blocks(&self, pod: &Pod) -> bool {
        let status = &self.status;
        let unready_may_go = self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            || (status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy);
        status.disruptions_allowed <= 0
            && self.covers(pod)
            && pod.status.phase == "Running"
            && !pod.is_terminating()
            && (pod.is_ready() || !unready_may_go)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    pub data: BTreeMap<String, String>,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn pod(ready: &str) -> Pod {
        let conditions = json!([{"type": "Ready", "status": ready}]);
        from_value(json!({
            "metadata": {"namespace": "shop", "labels": {"app": "web"}},
            "status": {"phase": "Running", "conditions": conditions},
        }))
        .unwrap()
    }

    fn exhausted(namespace: &str, spec: &Value) -> Budget {
        let status = json!({"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1});
        from_value(json!({"metadata": {"namespace": namespace}, "spec": spec, "status": status}))
            .unwrap()
    }

    #[test]
    fn a_budget_blocks_only_the_pods_that_it_selects() {
        let expression = |operator: &str, key: &str| json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["web"]}]});
        for (selector, blocks) in [
            (json!(null), false),
            (json!({}), true),
            (json!({"matchLabels": {"app": "web"}}), true),
            (json!({"matchLabels": {"app": "db"}}), false),
            (expression("In", "app"), true),
            (expression("NotIn", "app"), false),
            (expression("NotIn", "tier"), true),
            (expression("Exists", "tier"), false),
            (expression("DoesNotExist", "tier"), true),
        ] {
            let spec = json!({"selector": selector});
            assert_eq!(
                exhausted("shop", &spec).blocks(&pod("True")),
                blocks,
                "{spec}"
            );
            assert!(!exhausted("other", &spec).blocks(&pod("True")));
        }
    }

    #[test]
    fn an_unready_pod_may_go_while_its_budget_is_met() {
        let mut budget = exhausted("shop", &json!({"selector": {}}));
        assert!(!budget.blocks(&pod("False")));
        budget.status.current_healthy = 0;
        assert!(budget.blocks(&pod("False")));
    }
}
