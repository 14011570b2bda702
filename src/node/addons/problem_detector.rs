//! The node problem detector. Upstream has no chart for it.

use serde_json::json;

use super::addon::{Addon, SYSTEM_NAMESPACE, without_unset};
use super::context::Context;

const NAME: &str = "node-problem-detector";
/// Its entry point watches the kernel's log, with rules that are in the image.
const IMAGE: &str = "registry.k8s.io/node-problem-detector/node-problem-detector:v1.35.2";

pub fn addon(cx: &Context) -> Option<Addon> {
    let settings = &cx.cluster.addons.node_problem_detector;
    if !settings.enabled {
        return None;
    }
    let metadata = json!({"name": NAME, "namespace": SYSTEM_NAMESPACE});
    let labels = json!({"app": NAME});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": NAME},
        // Every cluster has this role.
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:node-problem-detector"},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": SYSTEM_NAMESPACE}],
    });
    let container = json!({
        "name": NAME,
        "image": cx.image(settings.image.as_deref().unwrap_or(IMAGE)),
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "resources": {
            "requests": {
                "cpu": settings.cpu_request.as_deref().unwrap_or("20m"),
                "memory": settings.memory_request.as_ref().or(settings.memory_limit.as_ref()).map_or("100Mi", String::as_str),
            },
            "limits": {"cpu": settings.cpu_limit, "memory": settings.memory_limit},
        },
        "securityContext": {"privileged": true},
        "volumeMounts": [{"name": "kernel-log", "mountPath": "/dev/kmsg", "readOnly": true}],
    });
    let daemon_set = json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": metadata,
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": NAME,
                    "priorityClassName": "system-node-critical",
                    "nodeSelector": {"kubernetes.io/os": "linux"},
                    "tolerations": [{"operator": "Exists"}],
                    "containers": [without_unset(container)],
                    "volumes": [{"name": "kernel-log", "hostPath": {"path": "/dev/kmsg"}}],
                },
            },
        },
    });
    Some(Addon::of_objects(NAME, vec![account, binding, daemon_set]))
}
