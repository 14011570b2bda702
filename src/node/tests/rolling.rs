//! Which nodes a change makes stale.

use super::*;

#[test]
fn a_change_rolls_only_its_groups_and_is_named() {
    let before = ["masters", "workers"].map(|group| rendered(group, json!({}), json!({})));
    let only_workers = |part| [None, Some(part)];
    let only_masters = |part| [Some(part), None];
    for (cluster, workers, expected) in [
        (
            json!({"kubelet": {"maxPods": 50}}),
            json!({}),
            only_workers("kubelet"),
        ),
        (
            json!({"masterKubelet": {"maxPods": 50}}),
            json!({}),
            only_masters("kubelet"),
        ),
        (
            json!({"kubeAPIServer": {"eventTTL": "2h"}}),
            json!({}),
            only_masters("kubeAPIServer"),
        ),
        (
            json!({"kubeProxy": {"proxyMode": "ipvs"}}),
            json!({}),
            only_masters("kubeProxy"),
        ),
        (
            json!({"additionalSans": ["k8s.test"]}),
            json!({}),
            only_masters("apiNames"),
        ),
        (
            json!({"fileAssets": [{"name": "a", "roles": ["Node"]}]}),
            json!({}),
            only_workers("fileAssets"),
        ),
        (
            json!({"containerd": {"logLevel": "warn"}}),
            json!({}),
            [Some("containerd"); 2],
        ),
        (
            json!({"packages": ["nfs-common"]}),
            json!({}),
            [Some("packages"); 2],
        ),
        (json!({"warmPool": {}}), json!({}), only_workers("warmPool")),
        (
            json!({}),
            json!({"nodeLabels": {"team": "a"}}),
            only_workers("nodeLabels"),
        ),
        (
            json!({}),
            json!({"taints": ["a=b:NoSchedule"]}),
            only_workers("taints"),
        ),
        (
            json!({"cloudConfig": {"useIPBasedNodeNames": true}}),
            json!({"maxSize": 9}),
            [None; 2],
        ),
    ] {
        for ((group, before), expected) in ["masters", "workers"].iter().zip(&before).zip(expected)
        {
            let after = rendered(group, cluster.clone(), workers.clone());
            let changed = after
                .parts
                .iter()
                .filter(|(name, value)| before.parts.get(*name) != Some(value));
            let changed: Vec<_> = changed.map(|(name, _)| name.as_str()).collect();
            assert_eq!(
                changed,
                Vec::from_iter(expected),
                "{group} {cluster} {workers}"
            );
            assert_eq!(
                after.key != before.key,
                expected.is_some(),
                "{group} {cluster} {workers}"
            );
        }
    }
}
