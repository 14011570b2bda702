//! IAM settings, and roles for service accounts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::spec::format;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Iam {
    /// Lets nodes pull from ECR.
    pub allow_container_registry: bool,
    /// The ARN of a permissions boundary for every role that the cluster makes.
    #[schemars(with = "Option<format::PolicyArn>")]
    pub permissions_boundary: Option<String>,
    /// Gives each add-on a role of its own, in place of the control plane's.
    pub use_service_account_external_permissions: bool,
    /// Roles for your own service accounts.
    pub service_account_external_permissions: Vec<ServiceAccountPermissions>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceAccountPermissions {
    /// The service account's name.
    pub name: String,
    /// Its namespace, in which `*` is a wildcard.
    pub namespace: String,
    /// What its role may do.
    pub aws: AwsPermissions,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AwsPermissions {
    /// Managed policies to attach.
    #[serde(rename = "policyARNs")]
    #[schemars(with = "Vec<format::PolicyArn>")]
    pub policy_arns: Vec<String>,
    /// Policy statements, as a JSON list.
    pub inline_policy: Option<String>,
}

impl AwsPermissions {
    pub fn statements(&self) -> serde_json::Result<Vec<serde_json::Map<String, Value>>> {
        serde_json::from_str(self.inline_policy.as_deref().unwrap_or("[]"))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct IssuerDiscovery {
    /// An `s3://` prefix in the cluster's region that anyone can read. Its HTTPS address is the tokens' issuer.
    #[schemars(with = "Option<format::S3Url>")]
    pub discovery_store: Option<String>,
    /// Registers the issuer with IAM, so that service accounts can assume roles.
    #[serde(rename = "enableAWSOIDCProvider")]
    pub enable_aws_oidc_provider: bool,
    /// Audiences for the IAM provider beside `amazonaws.com`.
    pub additional_audiences: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PodIdentityWebhook {
    /// Runs the webhook. Needs `certManager`.
    pub enabled: bool,
    /// How many copies run. Default: 2.
    #[schemars(range(min = 1))]
    pub replicas: Option<u16>,
}
