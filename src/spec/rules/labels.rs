//! Node labels and taints. A kubelet does not start with one that is malformed.

use std::collections::HashSet;

use super::names::{NAME_RULE, is_name};
use crate::spec::format::is_dns_name;
use crate::spec::problems::{Problems, quoted};
use crate::spec::{InstanceGroupSpec, Taint, suggest};

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub(super) fn check(group: &InstanceGroupSpec, problems: &mut Problems) {
    for (key, value) in &group.node_labels {
        pair(&format!("spec.nodeLabels.{key}"), key, value, problems);
    }
    let mut seen = HashSet::new();
    for (index, text) in group.taints.iter().enumerate() {
        let path = format!("spec.taints[{index}]");
        let Some(Taint { key, value, effect }) = Taint::parse(text) else {
            problems
                .error(path, format!("{} has no effect after it", quoted(text)))
                .hint("write it like `dedicated=batch:NoSchedule`");
            continue;
        };
        pair(&path, &key, &value, problems);
        if !EFFECTS.contains(&effect.as_str()) {
            problems
                .error(path, format!("{} is not a taint's effect", quoted(&effect)))
                .hint(suggest::choice(&effect, &EFFECTS));
        } else if !seen.insert((key, effect)) {
            problems
                .error(path, "an earlier taint has the same key and effect")
                .hint("keep one of the two");
        }
    }
}

fn pair(path: &str, key: &str, value: &str, problems: &mut Problems) {
    let is_valid = match key.split_once('/') {
        Some((domain, name)) => is_dns_name(domain) && is_name(name),
        None => is_name(key),
    };
    if !is_valid {
        let message = format!("Kubernetes does not allow the key {}", quoted(key));
        let hint = format!("use {NAME_RULE}, after an optional lower-case `domain/`");
        problems.error(path, message).hint(hint);
    }
    if !value.is_empty() && !is_name(value) {
        let message = format!("Kubernetes does not allow the value {}", quoted(value));
        let hint = format!("use {NAME_RULE}");
        problems.error(path, message).hint(hint);
    }
}
