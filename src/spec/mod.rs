//! What users write: the types, and how files become them. No clock, network or SDK here.

mod addons;
mod allocate;
mod classes;
mod cluster;
mod components;
mod decode;
mod defaults;
mod document;
mod format;
mod full;
mod instance_group;
mod load;
mod network;
mod problems;
mod reference;
mod report;
mod rules;
mod schema;
pub mod secrets;
mod set;
mod shape;
mod suggest;
#[cfg(test)]
pub mod tests;
mod units;
pub mod yaml;

pub use addons::*;
pub use cluster::*;
pub use components::*;
pub use instance_group::*;
pub use network::*;

pub use allocate::{allocate_subnets, overlap};
pub use classes::NoEffect;
pub use defaults::{Disk, Taint};
pub use document::{API_VERSION, CLUSTER_LABEL, Document, File, join};
pub use load::{Loaded, check, load, load_stored, merge, split};
pub use problems::Problems;
pub use reference::reference;
pub use rules::{Rules, cluster_name};
pub use schema::json_schema;
pub use units::{SUPPORTED_MINORS, duration, parse_version, quantity};

/// A whole cluster as its user described it, validated.
#[derive(Debug, Clone)]
pub struct Manifest {
    pub name: String,
    pub cluster: ClusterSpec,
    /// By name.
    pub groups: Vec<InstanceGroup>,
    /// The public key of the `SSHCredential`, in OpenSSH's form.
    pub ssh_public_key: Option<String>,
    /// Plain Kubernetes objects, which the control plane applies.
    pub objects: Vec<serde_json::Value>,
}

impl Manifest {
    pub fn region(&self) -> &str {
        let first_zone = self
            .cluster
            .subnets
            .first()
            .map_or("", |subnet| &subnet.zone);
        crate::cluster::region::region_of_zone(first_zone).unwrap_or_default()
    }

    pub fn group(&self, name: &str) -> Option<&InstanceGroup> {
        self.groups.iter().find(|group| group.name == name)
    }
}
