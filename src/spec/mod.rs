//! What users write: the types, and how files become them. No clock, network or SDK here.

mod addons;
mod cluster;
mod components;
mod instance_group;
mod network;

pub use addons::*;
pub use cluster::*;
pub use components::*;
pub use instance_group::*;
pub use network::*;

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
        crate::region::region_of_zone(first_zone).unwrap_or_default()
    }

    pub fn group(&self, name: &str) -> Option<&InstanceGroup> {
        self.groups.iter().find(|group| group.name == name)
    }
}
