//! A cluster's running machines, and why each would be replaced.

use std::collections::BTreeMap;

use jiff::Timestamp;
use semver::Version;
use serde::Serialize;

use super::{HostnameType, Role};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Fleet {
    /// Every auto scaling group of ours, also those that have left the spec, by name.
    pub groups: Vec<Group>,
}

impl Fleet {
    /// What each instance of this role runs.
    pub fn versions(&self, role: Role) -> Vec<Version> {
        let instances = self.instances().filter(|(group, _)| group.role == role);
        instances
            .filter_map(|(_, instance)| instance.kubernetes_version.clone())
            .collect()
    }

    /// The version that worker groups launch and that of the control plane's, while they differ.
    pub fn unfinished_upgrade(&self) -> Option<(&Version, &Version)> {
        let oldest = |role| {
            let groups = self.groups.iter().filter(|group| group.role == role);
            groups.filter_map(|group| group.launches.as_ref()).min()
        };
        let both = oldest(Role::Node).zip(oldest(Role::ControlPlane));
        both.filter(|(workers, control_plane)| workers < control_plane)
    }

    pub fn instances(&self) -> impl Iterator<Item = (&Group, &Instance)> {
        self.groups.iter().flat_map(|group| {
            group
                .instances
                .iter()
                .map(move |instance| (group, instance))
        })
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    /// The instance group's name in the spec.
    pub name: String,
    pub role: Role,
    /// The Kubernetes version of its launch template, if updates keep that current.
    #[serde(skip)]
    pub launches: Option<Version>,
    pub auto_scaling_group: String,
    pub min_size: u32,
    pub max_size: u32,
    pub desired_capacity: u32,
    pub target_group_arns: Vec<String>,
    pub classic_load_balancers: Vec<String>,
    pub suspended_processes: Vec<String>,
    /// Members, and those detached by a roll, oldest first. None is terminated or shutting down.
    pub instances: Vec<Instance>,
}

impl Group {
    pub fn can_launch(&self) -> bool {
        !self.suspended_processes.iter().any(|name| name == "Launch")
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub id: String,
    pub zone: String,
    pub subnet_id: String,
    pub private_ip: String,
    pub public_ip: Option<String>,
    pub instance_type: String,
    pub hostname_type: HostnameType,
    /// The name that its Node has, or will have.
    pub node_name: String,
    /// EC2's state, such as `pending` or `running`.
    pub state: String,
    /// The group's state for it, such as `InService` or `Warmed:Stopped`; none once detached.
    pub lifecycle_state: Option<String>,
    pub launched_at: Timestamp,
    pub kubernetes_version: Option<Version>,
    pub tags: BTreeMap<String, String>,
    /// How it differs from what its group launches now, such as `machineType m5.large -> m6i.xlarge`.
    pub stale: Vec<String>,
}

/// Where an instance stands with its auto scaling group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Member,
    Detached,
    Warm,
    /// On standby or on its way out: not counted, and not ours to replace.
    Aside,
}

impl Placement {
    pub fn of(instance: &Instance) -> Self {
        Self::in_state(instance.lifecycle_state.as_deref())
    }

    pub fn in_state(lifecycle_state: Option<&str>) -> Self {
        match lifecycle_state {
            None | Some("Detaching" | "Detached") => Self::Detached,
            Some(state) if Self::is_ending(state) || state.contains("Standby") => Self::Aside,
            Some(state) if state.starts_with("Warmed") => Self::Warm,
            Some(_) => Self::Member,
        }
    }

    pub fn is_ending(lifecycle_state: &str) -> bool {
        lifecycle_state.contains("Terminat")
    }
}

/// A lone member has no quorum to keep: its data waits on its volume.
pub fn has_quorum(voters: usize, members: usize) -> bool {
    members == 1 || voters > members / 2
}
