//! What several pods take alike.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::format;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PodResources {
    /// The pod's CPU request.
    #[schemars(with = "Option<format::Quantity>")]
    pub cpu_request: Option<String>,
    /// The pod's CPU limit.
    #[schemars(with = "Option<format::Quantity>")]
    pub cpu_limit: Option<String>,
    /// The pod's memory request.
    #[schemars(with = "Option<format::Quantity>")]
    pub memory_request: Option<String>,
    /// The pod's memory limit.
    #[schemars(with = "Option<format::Quantity>")]
    pub memory_limit: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EnvironmentVariable {
    /// The variable's name.
    pub name: String,
    /// Its value.
    #[serde(default)]
    pub value: String,
}
