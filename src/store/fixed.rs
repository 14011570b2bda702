//! Fields that AWS or Kubernetes cannot change once they are applied, so that an edit to one fails at once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cluster::pins::Pins;
use crate::error::{Error, Result};
use crate::spec::Manifest;

const BORROWED_VPC: &str = "networkID";
const ENCRYPTION: &str = "encryptedVolume of etcd member";
const OWN_VPC: &str = "networkCIDR";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FixedFields(BTreeMap<String, String>);

impl FixedFields {
    pub fn of(manifest: &Manifest, pins: &Pins) -> Self {
        let cluster = &manifest.cluster;
        let mut fields = BTreeMap::from([
            ("region".to_owned(), manifest.region().to_owned()),
            (
                "serviceClusterIPRange".to_owned(),
                cluster.service_range().to_string(),
            ),
        ]);
        if !cluster.networking.pods_use_vpc_addresses() {
            fields.insert("podCIDR".to_owned(), cluster.pod_range().to_string());
        }
        match (&cluster.network_id, cluster.network_cidr) {
            (Some(id), _) => fields.insert(BORROWED_VPC.to_owned(), id.clone()),
            (None, Some(range)) => fields.insert(OWN_VPC.to_owned(), range.to_string()),
            (None, None) => None,
        };
        for subnet in cluster.subnets.iter().filter(|subnet| subnet.id.is_none()) {
            let name = &subnet.name;
            fields.insert(format!("zone of subnet {name}"), subnet.zone.clone());
            if let Some(range) = subnet.cidr.as_ref().or(pins.subnet_cidrs.get(name)) {
                fields.insert(format!("cidr of subnet {name}"), range.to_string());
            }
        }
        let members = cluster.etcd_members().iter();
        for member in members.filter(|it| pins.etcd_volumes.contains_key(&it.name)) {
            let encrypted = member.disk().encrypted.to_string();
            fields.insert(format!("{ENCRYPTION} {}", member.name), encrypted);
        }
        Self(fields)
    }

    pub fn allow(&self, wanted: &Self) -> Result<()> {
        let changes: Vec<String> = self
            .0
            .iter()
            .filter_map(|(field, applied)| {
                // The account may have encrypted it all the same, which the plan can tell.
                if field.starts_with(ENCRYPTION) && applied == "false" {
                    return None;
                }
                let value = match wanted.0.get(field) {
                    Some(value) => value.as_str(),
                    None if field == BORROWED_VPC => "none",
                    None => return None,
                };
                (value != applied).then(|| format!("\n  {field}: {applied} -> {value}"))
            })
            .collect();
        if changes.is_empty() {
            return Ok(());
        }
        let hint = if changes.iter().all(|change| change.contains(" of subnet ")) {
            "add a subnet with a new name, move the groups to it, then remove the old one"
        } else if changes.iter().all(|change| change.contains(ENCRYPTION)) {
            "put the old value back: the volume holds etcd's data, and AWS cannot decrypt it"
        } else {
            "a cluster cannot move to another region, network or address range: create a new one"
        };
        Err(Error::new(format!(
            "these fields cannot change once the cluster is applied:{}",
            changes.concat()
        ))
        .hint(hint))
    }
}
