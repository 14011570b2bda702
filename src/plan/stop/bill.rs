//! What a stopped cluster still pays for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Request;
use crate::cluster::instance::Instance;
use crate::cluster::names::NAME_TAG;
use crate::resources::storage::volume::Volume;
use crate::resources::{Found, Inventory, Kind};
use crate::spec::Egress;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Billed {
    pub kind: Kind,
    pub name: String,
    pub id: Option<String>,
    pub reason: String,
}

/// `gateways` has why each NAT gateway stays that does, by id.
pub(super) fn remaining(
    request: &Request,
    live: &Inventory,
    gateways: &BTreeMap<String, String>,
    staying: &[&Instance],
) -> Vec<Billed> {
    let manifest = request.manifest;
    let reason = |found: &Found| {
        Some(match found.key.kind {
            Kind::Address => "kept, so that traffic leaves from the same address".to_owned(),
            Kind::NatGateway => gateways.get(&found.id)?.clone(),
            Kind::LoadBalancer | Kind::ServiceBalancer => {
                "kept, so that its DNS name stays the same".to_owned()
            }
            Kind::Volume => format!("{} GiB of etcd's data", found.get::<Volume>()?.size),
            Kind::DataVolume => found.resource.fields().values().join(", "),
            _ => return None,
        })
    };
    let mut billed = Vec::from_iter(live.iter().filter_map(|found| {
        Some(Billed {
            kind: found.key.kind,
            name: found.key.name.clone(),
            id: found.shown_id().map(str::to_owned),
            reason: reason(found)?,
        })
    }));

    let unlisted = |kind, name: &str, reason: &str| Billed {
        kind,
        name: name.to_owned(),
        id: None,
        reason: reason.to_owned(),
    };
    let borrowed = manifest
        .cluster
        .subnets
        .iter()
        .filter_map(|it| match it.egress() {
            Egress::Nat(id) => Some((Kind::NatGateway, id)),
            Egress::OwnWithAddress(id) => Some((Kind::Address, id)),
            _ => None,
        });
    for (kind, id) in BTreeSet::from_iter(borrowed) {
        if live.iter().all(|found| found.id != id) {
            billed.push(unlisted(kind, id, "it is borrowed by id"));
        }
    }
    if let Some(store) = &request.pins.node_store {
        let url = format!("s3://{}/{}", store.bucket, store.root);
        billed.push(unlisted(
            Kind::NodeFiles,
            &url,
            "keys, backups and node configuration",
        ));
    }
    billed.extend(staying.iter().map(|instance| Billed {
        id: Some(instance.id.clone()),
        ..unlisted(
            Kind::Instances,
            instance.tag(NAME_TAG).unwrap_or(&instance.id),
            "it is on standby, detached by hand or tagged shared, and so left alone",
        )
    }));
    billed.sort_by_key(|it| it.kind);
    billed
}
