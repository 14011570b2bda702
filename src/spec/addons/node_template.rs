//! The tags that tell the cluster autoscaler what an empty group's nodes would be like.

use std::collections::BTreeMap;

use crate::spec::{ClusterSpec, InstanceGroupSpec};

const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template";
const LONGEST_KEY: usize = 128;
/// Of a group's 50 tags, those that its name, owner, role and add-ons leave free.
const ROOM: usize = 37;

#[derive(Debug, Default)]
pub struct NodeTemplate {
    pub tags: BTreeMap<String, String>,
    /// The keys of the labels and taints that did not fit.
    pub left_out: Vec<String>,
}

impl NodeTemplate {
    pub fn new(
        cluster: &ClusterSpec,
        group: &InstanceGroupSpec,
        labels: &BTreeMap<String, String>,
    ) -> Self {
        let room = ROOM.saturating_sub(cluster.cloud_labels.len() + group.cloud_labels.len());
        let taints = group.parsed_taints().into_iter();
        let taints = taints.map(|it| ("taint", it.key, format!("{}:{}", it.value, it.effect)));
        let mut labels: Vec<_> = labels.iter().collect();
        labels.sort_by_key(|(key, _)| !group.node_labels.contains_key(*key));
        let labels = labels
            .into_iter()
            .map(|(key, value)| ("label", key.clone(), value.clone()));

        // Taints first: without one, it would add nodes that the waiting pods cannot use.
        let mut template = Self::default();
        for (kind, key, value) in taints.chain(labels) {
            let tag = format!("{PREFIX}/{kind}/{key}");
            if tag.len() <= LONGEST_KEY && template.tags.len() < room {
                template.tags.insert(tag, value);
            } else {
                template.left_out.push(key);
            }
        }
        template
    }
}
