//! What the installer reports.

use std::collections::BTreeMap;

use super::cloud_controller;
use crate::cluster::protocol::{ADDON_FAILED, ADDON_INSTALLED};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub addon: String,
    pub message: String,
}

/// The add-ons that are not in place, from the data of the installer's ConfigMap.
pub fn failures(data: &BTreeMap<String, String>) -> Vec<Failure> {
    if data.is_empty() {
        return vec![Failure {
            addon: cloud_controller::NAME.to_owned(),
            message: "the control plane has not started to install add-ons".to_owned(),
        }];
    }
    data.iter()
        .filter(|(key, status)| !key.contains('.') && !status.starts_with(ADDON_INSTALLED))
        .map(|(addon, status)| Failure {
            addon: addon.clone(),
            message: match status.strip_prefix(ADDON_FAILED) {
                Some(cause) => format!("failed: {}", cause.trim()),
                None => "is being changed".to_owned(),
            },
        })
        .collect()
}
