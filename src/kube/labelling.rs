//! Gives a live Node its group's new labels and taints.

use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

use super::{Kube, Node, marks};
use crate::cluster::instance::Instance;
use crate::cluster::labelling::{PATCHED_TAG, Patched, Relabelling};
use crate::error::Result;

pub const LOST: &str = "has lost the labels and taints that it was patched with";

/// The digest of the node configuration whose labels and taints the Node was last given.
pub fn config_of<'a>(instance: &'a Instance, node: &'a Node) -> Option<&'a str> {
    let patched = node.annotations.get(PATCHED_TAG).map(String::as_str);
    patched.or(instance.config_digest())
}

/// A Node that registers anew has what its instance was launched with, and a restored one what it had then.
pub fn is_lost(instance: &Instance, node: &Node) -> bool {
    matches!(Patched::of(instance), Some(Patched::To(to)) if config_of(instance, node) != Some(to))
}

pub async fn patch(kube: &Kube, node: &Node, change: &Relabelling) -> Result<()> {
    marks::change(kube, node, |node| Some(patch_for(node, change))).await
}

/// Touches only what the spec has changed, and removes only what still has the spec's old value.
fn patch_for(node: &Node, change: &Relabelling) -> Value {
    let mut patch = json!({"metadata": {"annotations": {PATCHED_TAG: change.to}}});
    for label in change.labels() {
        if label.new.is_some() || node.labels.get(label.key) == label.old {
            patch["metadata"]["labels"][label.key] = json!(label.new);
        }
    }
    let mut taints = node.taints.clone();
    for taint in change.taints() {
        let (key, effect) = taint.key;
        taints.retain(|it| {
            let is_as_we_set = Some(&it.value.clone().unwrap_or_default()) == taint.old;
            !(it.key == *key && it.effect == *effect && (taint.new.is_some() || is_as_we_set))
        });
        taints.extend(taint.new.map(|value| Taint {
            key: key.clone(),
            effect: effect.clone(),
            value: (!value.is_empty()).then(|| value.clone()),
            ..Taint::default()
        }));
    }
    if taints != node.taints {
        patch["spec"]["taints"] = json!(taints);
    }
    patch
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::cluster::labelling::Labelling;
    use crate::cluster::names::CONFIG_TAG;

    fn pairs(text: &str) -> BTreeMap<String, String> {
        let pairs = text.split_whitespace().filter_map(|it| it.split_once('='));
        pairs.map(|(k, v)| (k.to_owned(), v.to_owned())).collect()
    }

    /// Each pair is both a label and a taint.
    fn labelling(text: &str) -> Labelling {
        let taint = |(key, value)| ((key, "NoSchedule".to_owned()), value);
        Labelling {
            labels: pairs(text),
            taints: pairs(text).into_iter().map(taint).collect(),
        }
    }

    #[test]
    fn only_what_the_spec_changes_is_touched() {
        let has = "dropped=1 taken=theirs changed=1 edited=theirs own=theirs";
        let taint = |(key, value)| Taint {
            key,
            value: Some(value),
            effect: "NoSchedule".to_owned(),
            ..Taint::default()
        };
        let node = Node {
            labels: pairs(has),
            taints: pairs(has).into_iter().map(taint).collect(),
            ..Node::default()
        };
        let change = Relabelling {
            old: labelling("dropped=1 taken=1 changed=1 edited=1 lifted=1"),
            new: labelling("changed=2 edited=1 lifted=1 added="),
            ..Relabelling::default()
        };
        let patch = patch_for(&node, &change);
        assert_eq!(
            patch["metadata"]["labels"],
            json!({"dropped": null, "changed": "2", "added": ""})
        );
        let taints = patch["spec"]["taints"].as_array().unwrap().iter();
        let taints = Value::from_iter(taints.map(|it| json!([it["key"], it["value"]])));
        assert_eq!(
            taints.to_string().replace('"', ""),
            "[[edited,theirs],[own,theirs],[taken,theirs],[changed,2],[added,null]]"
        );
    }

    #[test]
    fn a_patch_is_lost_if_the_node_does_not_say_what_its_instance_does() {
        for (tag, annotation, expected) in [
            (None, None, false),
            (Some("b"), Some("b"), false),
            (Some("a"), None, false),
            (Some("b"), None, true),
            (Some("a"), Some("b"), true),
        ] {
            let mark = |value: &str| (PATCHED_TAG.to_owned(), value.to_owned());
            let mut instance = Instance::default();
            instance.tags.insert(CONFIG_TAG.to_owned(), "a".to_owned());
            instance.tags.extend(tag.map(mark));
            let mut node = Node::default();
            node.annotations.extend(annotation.map(mark));
            assert_eq!(
                is_lost(&instance, &node),
                expected,
                "{tag:?} {annotation:?}"
            );
        }
    }
}
