//! How an instance is named.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum HostnameType {
    ResourceName,
    IpName,
}

impl HostnameType {
    /// From EC2's spelling.
    pub fn of(text: &str) -> Self {
        if text == Self::ResourceName.as_str() {
            Self::ResourceName
        } else {
            Self::IpName
        }
    }

    /// The spelling of both the spec and EC2.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ResourceName => "resource-name",
            Self::IpName => "ip-name",
        }
    }
}
