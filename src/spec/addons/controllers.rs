//! The settings of each controller.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::format;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CloudController {
    /// The image. Default: the release for the cluster's minor version.
    #[schemars(with = "Option<format::ContainerImage>")]
    pub image: Option<String>,
    /// The log verbosity. Default: 2.
    pub log_level: Option<u8>,
    /// The CPU request. Default: 100m.
    #[schemars(with = "Option<format::Quantity>")]
    pub cpu_request: Option<String>,
    /// The controllers to run: `*` is the usual ones, and `-name` leaves one out.
    pub controllers: Vec<String>,
    /// Keeps a VPC route to each node's pods. It is true for `kubenet`, and false otherwise.
    pub configure_cloud_routes: Option<bool>,
    /// How many nodes are initialised at once.
    pub concurrent_node_syncs: Option<u16>,
    /// How often node addresses are refreshed.
    #[schemars(with = "Option<format::Duration>")]
    pub node_status_update_frequency: Option<String>,
    /// Runs each controller under a service account of its own.
    pub use_service_account_credentials: Option<bool>,
    /// Any other flags, by name without the dashes.
    pub extra_args: BTreeMap<String, String>,
}

/// The part of `cloudConfig` that add-ons read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CloudConfigAddonFields {
    /// Makes the default storage class. Default: true.
    pub manage_storage_classes: Option<bool>,
    /// Keeps the cloud controller from opening nodes to its load balancers.
    pub disable_security_group_ingress: Option<bool>,
    /// An existing security group for all of the cloud controller's Classic load balancers.
    #[schemars(with = "Option<format::SecurityGroupId>")]
    pub elb_security_group: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EbsCsiDriver {
    /// Default: true.
    pub enabled: Option<bool>,
    /// If false, grants the permissions but leaves installing to you. Default: true.
    pub managed: Option<bool>,
    /// The tag of the driver's image.
    #[schemars(with = "Option<format::ImageTag>")]
    pub version: Option<String>,
    /// Puts the node plugin on the host network, where it can count attachments from instance metadata.
    pub host_network: bool,
    /// The most volumes on one node. Default: by instance type.
    pub volume_attach_limit: Option<u16>,
    /// Annotations for the driver's pods.
    pub pod_annotations: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SnapshotController {
    /// Runs the controller, and lets the EBS driver take snapshots.
    pub enabled: bool,
    /// Makes a default `VolumeSnapshotClass` for EBS.
    pub install_default_class: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterAutoscaler {
    /// Sizes every worker group that does not set `autoscale: false`.
    pub enabled: bool,
    /// How a group is chosen: `random`, the default, `least-waste`, `least-nodes`, `most-pods` or `priority`; commas chain them.
    pub expander: Option<String>,
    /// Patterns of auto scaling group names by priority, in place of each group's `autoscalePriority`.
    pub custom_priority_expander_config: BTreeMap<String, Vec<String>>,
    /// If false, you keep the `priority` expander's ConfigMap yourself. Default: true.
    pub create_priority_expander_config: Option<bool>,
    /// Keeps alike groups at the same size.
    pub balance_similar_node_groups: Option<bool>,
    /// Serves metrics for each group.
    pub emit_per_nodegroup_metrics: Option<bool>,
    /// Uses the built-in list of instance types, not EC2's.
    pub aws_use_static_instance_list: Option<bool>,
    /// Leaves DaemonSets out of a node's utilisation.
    pub ignore_daemon_sets_utilization: Option<bool>,
    /// The utilisation, from 0 to 1, under which a node may go. Default: 0.5.
    pub scale_down_utilization_threshold: Option<String>,
    /// Keeps nodes with pods of custom controllers. Default: true.
    pub skip_nodes_with_custom_controller_pods: Option<bool>,
    /// Keeps nodes with pods of `kube-system`. Default: true.
    pub skip_nodes_with_system_pods: Option<bool>,
    /// Keeps nodes with pods that use local storage. Default: true.
    pub skip_nodes_with_local_storage: Option<bool>,
    /// Cordons a node before it is terminated. Default: true.
    pub cordon_node_before_terminating: Option<bool>,
    /// How old a pending pod must be to add a node. Default: 0s.
    #[schemars(with = "Option<format::Duration>")]
    pub new_pod_scale_up_delay: Option<String>,
    /// How long after adding a node none is removed. Default: 10m.
    #[schemars(with = "Option<format::Duration>")]
    pub scale_down_delay_after_add: Option<String>,
    /// How long a node must be unneeded. Default: 10m.
    #[schemars(with = "Option<format::Duration>")]
    pub scale_down_unneeded_time: Option<String>,
    /// How long an unready node must be unneeded. Default: 20m.
    #[schemars(with = "Option<format::Duration>")]
    pub scale_down_unready_time: Option<String>,
    /// How long to wait for a new node. Default: 15m.
    #[schemars(with = "Option<format::Duration>")]
    pub max_node_provision_time: Option<String>,
    /// The image. Default: the release for the cluster's minor version.
    #[schemars(with = "Option<format::ContainerImage>")]
    pub image: Option<String>,
    /// The CPU request.
    #[schemars(with = "Option<format::Quantity>")]
    pub cpu_request: Option<String>,
    /// The memory request.
    #[schemars(with = "Option<format::Quantity>")]
    pub memory_request: Option<String>,
    /// Annotations for its pods.
    pub pod_annotations: BTreeMap<String, String>,
}

impl ClusterAutoscaler {
    pub fn expanders(&self) -> impl Iterator<Item = &str> {
        self.expander.as_deref().unwrap_or("random").split(',')
    }

    pub fn uses_priorities(&self) -> bool {
        self.expanders().any(|expander| expander == "priority")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TerminationHandler {
    /// Default: true.
    pub enabled: Option<bool>,
    /// Reads events from a queue; if false, each node watches its instance metadata. Default: true.
    #[serde(rename = "enableSQSTerminationDraining")]
    pub enable_sqs_termination_draining: Option<bool>,
    /// Drains on a spot interruption notice. Default: true.
    pub enable_spot_interruption_draining: Option<bool>,
    /// Drains before scheduled maintenance. Default: true.
    pub enable_scheduled_event_draining: Option<bool>,
    /// Cordons on a rebalance recommendation. Not with a queue.
    pub enable_rebalance_monitoring: bool,
    /// Drains on a rebalance recommendation.
    pub enable_rebalance_draining: bool,
    /// Taints a drained node as out of service, which frees its volumes.
    pub enable_out_of_service_taint: Option<bool>,
    /// Taints a node when its event arrives.
    pub taint_node: Option<bool>,
    /// Takes a node out of load balancers before the drain. Default: true.
    pub exclude_from_load_balancers: Option<bool>,
    /// The seconds that each pod gets to stop. Default: the pod's own.
    pub pod_termination_grace_period: Option<i32>,
    /// With a queue, the tag that marks the instances to drain. Default: the cluster's tag.
    #[serde(rename = "managedASGTag")]
    pub managed_asg_tag: Option<String>,
    /// With a queue, drops events about instances that have no Node.
    #[serde(rename = "deleteSQSMsgIfNodeNotFound")]
    pub delete_sqs_msg_if_node_not_found: Option<bool>,
    /// Serves metrics on port 9092.
    pub prometheus_enable: Option<bool>,
    /// The tag of the handler's image.
    #[schemars(with = "Option<format::ImageTag>")]
    pub version: Option<String>,
    /// The CPU request.
    #[schemars(with = "Option<format::Quantity>")]
    pub cpu_request: Option<String>,
    /// The memory request.
    #[schemars(with = "Option<format::Quantity>")]
    pub memory_request: Option<String>,
    /// The memory limit.
    #[schemars(with = "Option<format::Quantity>")]
    pub memory_limit: Option<String>,
}

impl TerminationHandler {
    pub fn uses_queue(&self) -> bool {
        self.enable_sqs_termination_draining != Some(false)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LoadBalancerController {
    /// Runs the controller.
    pub enabled: bool,
    /// Lets it attach WAF Classic web ACLs.
    #[serde(rename = "enableWAF")]
    pub enable_waf: bool,
    /// Lets it attach WAF web ACLs.
    #[serde(rename = "enableWAFv2")]
    pub enable_wafv2: bool,
    /// Lets it turn on Shield Advanced.
    pub enable_shield: bool,
    /// The CPU request.
    #[schemars(with = "Option<format::Quantity>")]
    pub cpu_request: Option<String>,
    /// The CPU limit.
    #[schemars(with = "Option<format::Quantity>")]
    pub cpu_limit: Option<String>,
    /// The memory request.
    #[schemars(with = "Option<format::Quantity>")]
    pub memory_request: Option<String>,
    /// The memory limit.
    #[schemars(with = "Option<format::Quantity>")]
    pub memory_limit: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MetricsServer {
    /// Runs it.
    pub enabled: bool,
    /// The image.
    #[schemars(with = "Option<format::ContainerImage>")]
    pub image: Option<String>,
    /// Does not verify the certificates of kubelets.
    pub insecure: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CertManager {
    /// Runs it, and lets other add-ons use it.
    pub enabled: bool,
    /// If false, you install it yourself. Default: true.
    pub managed: Option<bool>,
    /// The `ClusterIssuer` for Ingresses that name none.
    pub default_issuer: Option<String>,
    /// Name servers for its pod, in place of the cluster's.
    #[schemars(with = "Vec<format::IpAddress>")]
    pub nameservers: Vec<String>,
    /// Route 53 zones in which it may answer DNS challenges. Needs `enableAWSOIDCProvider`.
    #[serde(rename = "hostedZoneIDs")]
    #[schemars(with = "Vec<format::ZoneId>")]
    pub hosted_zone_ids: Vec<String>,
    /// The controller's feature gates.
    pub feature_gates: BTreeMap<String, bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ExternalDns {
    /// `external-dns` runs it in the cluster's hosted zone. Default: `none`.
    #[schemars(extend("enum" = ["external-dns", "none"]))]
    pub provider: Option<String>,
    /// The same as the provider `none`.
    pub disable: bool,
    /// Makes records for the hosts of Ingresses. Default: true.
    pub watch_ingress: Option<bool>,
    /// The one namespace to watch. Default: all.
    #[schemars(with = "Option<format::DnsLabel>")]
    pub watch_namespace: Option<String>,
    /// Its pod's priority class. Default: `system-cluster-critical`.
    #[schemars(with = "Option<format::DnsName>")]
    pub priority_class_name: Option<String>,
}

impl ExternalDns {
    pub fn is_enabled(&self) -> bool {
        !self.disable && self.provider.as_deref() == Some("external-dns")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ProblemDetector {
    /// Runs it on every node.
    pub enabled: bool,
    /// The image.
    #[schemars(with = "Option<format::ContainerImage>")]
    pub image: Option<String>,
    /// The CPU request. Default: 20m.
    #[schemars(with = "Option<format::Quantity>")]
    pub cpu_request: Option<String>,
    /// The CPU limit.
    #[schemars(with = "Option<format::Quantity>")]
    pub cpu_limit: Option<String>,
    /// The memory request. Default: the limit, or 100Mi.
    #[schemars(with = "Option<format::Quantity>")]
    pub memory_request: Option<String>,
    /// The memory limit.
    #[schemars(with = "Option<format::Quantity>")]
    pub memory_limit: Option<String>,
}
