//! What an apply decided or made that neither the spec nor AWS can tell later.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::names::NodeStore;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pins {
    /// Where the cluster was first applied. Other credentials would find it absent.
    pub account: Option<String>,
    pub region: Option<String>,
    pub node_store: Option<NodeStore>,
    /// The version of the last apply, which limits the next.
    pub kubernetes_version: Option<Version>,
    /// Image ids, by group.
    pub images: BTreeMap<String, PinnedImage>,
    /// SHA-256 digests that were fetched from their publisher, by file URL.
    pub checksums: BTreeMap<String, String>,
    /// Ranges chosen for subnets that name none, by subnet.
    pub subnet_cidrs: BTreeMap<String, Ipv4Net>,
    /// The volume of each etcd member that has had one, by member.
    pub etcd_volumes: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PinnedImage {
    /// What the spec asked for. A different request is resolved anew.
    pub requested: String,
    pub id: String,
    pub architecture: String,
    pub root_device: String,
}
