//! A whole cluster as its user described it.

use super::{ClusterSpec, InstanceGroup};
use crate::cluster::region::region_of_zone;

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
        let first = self.cluster.subnets.first();
        let region = first.and_then(|subnet| region_of_zone(&subnet.zone));
        region.unwrap_or_default()
    }

    pub fn group(&self, name: &str) -> Option<&InstanceGroup> {
        self.groups.iter().find(|group| group.name == name)
    }
}
