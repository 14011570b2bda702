//! What Kubernetes made for the cluster. An update never reads these; a teardown sweeps them.
//!
//! They carry only the cluster's name. One that may be another cluster's is found as foreign, with the reason.

use aws_sdk_ec2::types as ec2;
use futures::future::try_join;

use super::evidence::evidence;
use crate::cluster::names::{self, ID_TAG, NAME_TAG};
use crate::cluster::ownership::Doubt;
use crate::resources::network::in_vpc::{used_by, vpc_interfaces};
use crate::resources::network::route_table::{delete_route, our_route_tables};
use crate::resources::prelude::*;
use crate::resources::storage::volume::{self, Volume};

#[derive(Debug, Clone, Default)]
pub struct PodInterface;

impl Resource for PodInterface {
    const TRAITS: Traits = Traits::SWEPT;

    fn fields(&self, _fields: &mut Fields) {}

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let (interfaces, evidence) = try_join(vpc_interfaces(reader), evidence(reader)).await?;
        let found = |interface: &ec2::NetworkInterface| {
            let id = interface.network_interface_id()?;
            let goes_by_itself = interface
                .attachment()
                .is_some_and(|it| it.delete_on_termination() == Some(true))
                || interface.requester_managed() == Some(true);
            let uses = Vec::from_iter(used_by(interface).map(str::to_owned));
            let tags = aws::ec2_tags(interface.tag_set());
            let doubt = evidence.doubt(&tags, &uses, None);
            (reader.has_only_name(id, &tags) && !goes_by_itself)
                .then(|| Found::ours(id, id, Self).doubted(doubt).using(uses))
        };
        Ok(interfaces.iter().filter_map(found).collect())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        let request = cx
            .ec2()
            .delete_network_interface()
            .network_interface_id(&cx.id);
        remove!(cx, "ec2:DeleteNetworkInterface", request).await
    }
}

/// The cloud controller's route to one node's pods. It matters when its table outlives the cluster.
#[derive(Debug, Clone, Default)]
pub struct PodRoute {
    table: String,
    destination: String,
}

impl Resource for PodRoute {
    const TRAITS: Traits = Traits::SWEPT;

    fn fields(&self, _fields: &mut Fields) {}

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let Some(pod_range) = reader.routed_pod_range else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        for table in our_route_tables(reader).await?.iter() {
            let id = aws::string(table.route_table_id());
            if reader.ownership(&id, &aws::ec2_tags(table.tags())) != Ownership::Ours {
                continue;
            }
            let routes = table.routes().iter();
            let to_nodes =
                routes.filter(|it| it.instance_id().or(it.network_interface_id()).is_some());
            for destination in to_nodes.filter_map(|route| route.destination_cidr_block()) {
                if pod_range.contains(&destination.parse::<ipnet::Ipv4Net>()?) {
                    let name = format!("{destination} in {id}");
                    let (table, destination) = (id.clone(), destination.to_owned());
                    found.push(Found::ours(&name, &name, Self { table, destination }).using([&id]));
                }
            }
        }
        Ok(found)
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        delete_route(cx, &self.table, &self.destination).await
    }
}

/// A PersistentVolume's volume, or a node's that was told to outlive it.
///
/// Only the id makes it ours. An earlier cluster's can be attached to our nodes, and a namesake's be younger than they.
#[derive(Debug, Clone, Default)]
pub struct DataVolume {
    size: i32,
    claim: Option<String>,
}

impl Resource for DataVolume {
    const TRAITS: Traits = Traits {
        deletion: Deletion::OnRequest,
        holds_data: true,
        can_be_held: true,
        ..Traits::SWEPT
    };

    fn fields(&self, fields: &mut Fields) {
        fields
            .text("size", format_args!("{} GiB", self.size))
            .optional("claim", self.claim.as_ref());
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let tag = format!("tag:{}", names::cluster_tag(reader.cluster));
        let request = reader.ec2().describe_volumes();
        let volumes = request.filters(aws::filter(tag, ["owned"])).all().await?;
        let found = |volume: &ec2::Volume| {
            let tags = aws::ec2_tags(volume.tags());
            let name = tags.get(NAME_TAG);
            let is_etcd = name.is_some_and(|name| name.contains(Volume::INFIX))
                || tags.keys().any(|key| key.starts_with("k8s.io/etcd/"));
            let mut attachments = volume.attachments().iter();
            let goes_by_itself = attachments.any(|it| it.delete_on_termination() == Some(true));
            let claim = |part: &str| tags.get(&format!("kubernetes.io/created-for/pvc/{part}"));
            let have = Self {
                size: volume.size()?,
                claim: claim("namespace")
                    .zip(claim("name"))
                    .map(|(namespace, name)| format!("{namespace}/{name}")),
            };
            let id = volume.volume_id()?;
            let doubt = Doubt::by_tag(ID_TAG, &tags, reader.cluster_id);
            (volume::is_alive(volume) && !is_etcd && !goes_by_itself)
                .then(|| Found::ours(id, id, have).doubted(doubt))
        };
        Ok(volumes.iter().filter_map(found).collect())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        volume::delete_volume(cx).await
    }
}
