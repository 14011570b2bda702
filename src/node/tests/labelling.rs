//! What counts as a change of labels and taints alone.

use super::*;
use crate::cluster::labelling::Labelling;

fn split(workers: Value) -> (Labelling, String) {
    split_labelling(&rendered("workers", json!({}), workers).body).unwrap()
}

#[test]
fn labels_and_taints_come_out_whole_and_leave_the_same_rest() {
    let (labelling, rest) = split(json!({
        "nodeLabels": {"on": "yes", "node-role.kubernetes.io/web": ""},
        "taints": ["spot=no:NoSchedule", "gpu:NoExecute"],
    }));
    assert_eq!(rest, split(json!({})).1);
    assert_eq!(labelling.labels["on"], "yes");
    assert_eq!(labelling.labels["node-role.kubernetes.io/web"], "");
    let taints = labelling.taints.iter();
    let taints = taints.map(|((key, effect), value)| format!("{key}={value}:{effect}"));
    assert_eq!(
        Vec::from_iter(taints),
        ["gpu=:NoExecute", "spot=no:NoSchedule"]
    );
}

#[test]
fn the_control_plane_keeps_its_own_taint_and_the_same_rest() {
    let mut manifest = manifest(json!({}));
    let plain = split_labelling(&try_render(&manifest, "masters").unwrap().body).unwrap();
    for group in &mut manifest.groups {
        (group.spec.node_labels).insert("team".to_owned(), "a".to_owned());
    }
    let labelled = split_labelling(&try_render(&manifest, "masters").unwrap().body).unwrap();
    assert_eq!(labelled.1, plain.1);
    assert_eq!(labelled.0.labels["team"], "a");
    assert_eq!(labelled.0.taints.len(), 1);
}

#[test]
fn users_text_that_looks_like_a_labelling_is_part_of_the_rest() {
    let file = |line: &str| json!({"fileAssets": [{"name": "a", "content": format!("{line}\n")}]});
    let flag = |labels: &str| json!({"kubelet": {"extraArgs": {"node-labels": labels}}});
    for (one, other) in [
        (file("LABELS=1"), file("LABELS=2")),
        (file("# labels: {}"), file("# labels: []")),
        (flag("a=1"), flag("a=2")),
        (json!({}), json!({"kubelet": {"maxPods": 50}})),
    ] {
        let (one, other) = (split(one), split(other));
        assert_eq!(one.0, other.0);
        assert_ne!(one.1, other.1);
    }
    assert_eq!(split_labelling("#!/bin/bash\n"), None);
}

#[test]
fn user_data_differs_apart_from_its_configuration_only_in_the_users_parts() {
    let user_data = |label: &str, script: &str| {
        let part = json!({"name": "a.sh", "type": "text/x-shellscript", "content": script});
        let workers = json!({"nodeLabels": {"team": label}, "additionalUserData": [part]});
        let config = rendered("workers", json!({}), workers);
        let digest = config.key.rsplit('/').next().unwrap();
        user_data_without(digest, str::from_utf8(&config.user_data).unwrap())
    };
    assert_eq!(user_data("a", "true"), user_data("b", "true"));
    assert_ne!(user_data("a", "true"), user_data("a", "false"));
}
