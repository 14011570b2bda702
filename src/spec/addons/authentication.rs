//! Logins with IAM identities.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::{PodResources, format};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Authentication {
    /// Lets IAM users and roles log in, through aws-iam-authenticator.
    pub aws: Option<AwsAuthentication>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AwsAuthentication {
    /// Who may log in, and as whom. A change rolls no node.
    pub identity_mappings: Vec<IdentityMapping>,
    /// Where else to look for mappings, with commas between: `CRD`, `EKSConfigMap` or `MountedFile`.
    pub backend_mode: Option<String>,
    /// What a token is signed for, so that no other cluster takes it. Default: the cluster's name.
    #[serde(rename = "clusterID")]
    pub cluster_id: Option<String>,
    /// The authenticator's image.
    #[schemars(with = "Option<format::ContainerImage>")]
    pub image: Option<String>,
    #[serde(flatten)]
    pub resources: PodResources,
}

impl AwsAuthentication {
    /// IAMIdentityMapping objects.
    pub const CRD: &str = "CRD";
    /// The ConfigMap `aws-auth`.
    pub const EKS_CONFIG_MAP: &str = "EKSConfigMap";
    /// A whole configuration of the user's, in a ConfigMap.
    pub const MOUNTED_FILE: &str = "MountedFile";

    pub fn backends(&self) -> Vec<&str> {
        let modes = self.backend_mode.iter().flat_map(|text| text.split(','));
        modes.map(str::trim).filter(|it| !it.is_empty()).collect()
    }

    pub fn audience<'a>(&'a self, cluster: &'a str) -> &'a str {
        self.cluster_id.as_deref().unwrap_or(cluster)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IdentityMapping {
    /// An IAM user or role.
    #[schemars(with = "format::PrincipalArn")]
    pub arn: String,
    /// Its name in Kubernetes. `{{SessionName}}`, `{{SessionNameRaw}}`, `{{AccountID}}` and `{{AccessKeyID}}` are filled in.
    pub username: String,
    /// Its groups in Kubernetes, in which the same are filled in.
    #[serde(default)]
    pub groups: Vec<String>,
}

impl IdentityMapping {
    pub fn is_role(&self) -> bool {
        self.role().is_some()
    }

    /// The ARN that a login arrives with. STS leaves a role's path out, but not a user's.
    pub fn caller(&self) -> String {
        match self.role() {
            Some((account, name)) => format!("{account}:role/{name}"),
            None => self.arn.clone(),
        }
    }

    /// The ARN up to the account, and the role's name.
    fn role(&self) -> Option<(&str, &str)> {
        let (account, path) = self.arn.split_once(":role/")?;
        Some((account, path.rsplit('/').next()?))
    }
}
