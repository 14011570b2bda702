//! The pod network, add-ons and workload identity.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AddonFields {
    /// Publishes the keys that verify service account tokens.
    pub service_account_issuer_discovery: Option<IssuerDiscovery>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct IssuerDiscovery {
    /// An `s3://` prefix that anyone can read. Its HTTPS address is the tokens' issuer.
    pub discovery_store: Option<String>,
    /// Registers the issuer with IAM, so that service accounts can assume roles.
    #[serde(rename = "enableAWSOIDCProvider")]
    pub enable_aws_oidc_provider: bool,
    /// Audiences for the IAM provider beside `amazonaws.com`.
    pub additional_audiences: Vec<String>,
}

/// One of these. Default: `cilium`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Networking {
    /// Pods on a bridge, with a VPC route to each node. Needs a single route table.
    pub kubenet: Option<NoSettings>,
    /// No pod network: install your own.
    pub cni: Option<NoSettings>,
    /// Cilium.
    pub cilium: Option<Cilium>,
    /// Calico.
    pub calico: Option<Calico>,
    /// The Amazon VPC CNI.
    pub amazonvpc: Option<AmazonVpc>,
}

impl Networking {
    pub fn pods_use_vpc_addresses(&self) -> bool {
        self.amazonvpc.is_some()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NoSettings {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Cilium {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Calico {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AmazonVpc {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EbsCsiDriver {
    /// Default: true.
    pub enabled: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Iam {
    /// Lets nodes pull from ECR.
    pub allow_container_registry: bool,
    /// The ARN of a permissions boundary for every role that the cluster makes.
    pub permissions_boundary: Option<String>,
}
