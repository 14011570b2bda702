//! One thing that uses the cluster's resources, and how it is named.

use aws_sdk_ec2::types::{self as ec2, VpcEndpointType};

use crate::aws;
use crate::resources::Found;

#[derive(Debug, Clone)]
pub struct Holder {
    /// Such as `instance web (i-0def)`. All that one thing holds has the same description.
    pub description: String,
    /// It lets go when any of these is deleted.
    pub goes_with: Vec<String>,
    pub holds: Vec<String>,
    /// False if it surely opens no connections, and so needs no NAT gateway.
    pub may_send: bool,
}

impl Holder {
    /// For what a delete has tried to remove, and could not.
    pub fn of_survivor(found: &Found) -> Self {
        let id = found.id.as_str();
        Self {
            goes_with: Vec::new(),
            ..holder(&found.key.kind.to_string(), Some(id), None, [id])
        }
    }
}

pub(super) fn name_in(tags: &[ec2::Tag]) -> Option<&str> {
    tags.iter().find(|tag| tag.key() == Some("Name"))?.value()
}

pub(super) fn holder<'a>(
    what: &str,
    id: Option<&str>,
    name: Option<&str>,
    holds: impl IntoIterator<Item = &'a str>,
) -> Holder {
    let id = aws::string(id);
    Holder {
        description: match name.filter(|name| !name.is_empty() && *name != id) {
            Some(name) => format!("{what} {name} ({id})"),
            None => format!("{what} {id}"),
        },
        goes_with: vec![id],
        holds: holds.into_iter().map(str::to_owned).collect(),
        may_send: true,
    }
}

/// An EC2 resource, under the name in its tags.
pub(super) fn tagged<'a>(
    what: &str,
    id: Option<&str>,
    tags: &[ec2::Tag],
    holds: impl IntoIterator<Item = &'a str>,
) -> Holder {
    holder(what, id, name_in(tags), holds)
}

pub(super) fn of_endpoint<'a>(
    endpoint: &ec2::VpcEndpoint,
    holds: impl IntoIterator<Item = &'a str>,
) -> Holder {
    let name = name_in(endpoint.tags()).or(endpoint.service_name());
    Holder {
        // Other types carry traffic on, or connect to resources.
        may_send: endpoint.vpc_endpoint_type() != Some(&VpcEndpointType::Interface),
        ..holder("VPC endpoint", endpoint.vpc_endpoint_id(), name, holds)
    }
}
