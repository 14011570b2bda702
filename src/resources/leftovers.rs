//! What Kubernetes made for the cluster. An update never reads these; a teardown sweeps them.
//!
//! They carry only the cluster's name, which another cluster may share, so they must also be in its VPC.

use std::rc::Rc;

use aws_sdk_ec2::types as ec2;
use futures::future::try_join;

use super::in_vpc::{Balancer, balancers, vpc_groups, vpc_ids, vpc_interfaces};
use super::load_balancer::{delete_balancer, tags_of};
use super::route_table::{delete_route, our_route_tables};
use super::volume::{self, Volume};
use super::{
    Any, Cx, Fields, Found, Lookup, Ownership, Reader, Ref, Resource, Tags, rules, security_group,
    target_group,
};
use crate::aws::{self, Listing};
use crate::error::Result;
use crate::names::{self, ID_TAG, LEGACY_CLUSTER_TAG, NAME_TAG};

const BALANCER_CONTROLLER_TAG: &str = "elbv2.k8s.aws/cluster";
const VPC_CNI_TAG: &str = "cluster.k8s.amazonaws.com/name";

fn swept(
    reader: &Reader<'_>,
    id: &str,
    tags: &Tags,
    name: &str,
    resource: impl Into<Any>,
) -> Option<Found> {
    let names_us = |key: &str| tags.get(key).is_some_and(|name| name == reader.cluster);
    let is_its = match tags.get(&names::cluster_tag(reader.cluster)) {
        Some(value) => value == "owned",
        None => [BALANCER_CONTROLLER_TAG, VPC_CNI_TAG]
            .into_iter()
            .any(names_us),
    };
    let is_anothers = tags
        .get(LEGACY_CLUSTER_TAG)
        .is_some_and(|name| name != reader.cluster);
    (is_its && !is_anothers && !tags.contains_key(ID_TAG) && !reader.borrowed.contains(id))
        .then(|| Found::ours(name, id, resource))
}

#[derive(Debug, Clone)]
pub struct ServiceBalancer;

impl Resource for ServiceBalancer {
    const LOOKUP: Lookup = Lookup::Swept;

    fn fields(&self, _fields: &mut Fields) {}

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let (balancers, groups) = try_join(balancers(reader), target_groups(reader)).await?;
        let found = |it: &Balancer| {
            let targets = groups
                .iter()
                .filter(|(_, balancers)| balancers.contains(&it.id))
                .map(|(group, _)| &group.id);
            Some(
                swept(reader, &it.id, &it.tags, &it.name, Self)?
                    .using(it.uses.iter().chain(targets)),
            )
        };
        Ok(balancers.iter().filter_map(found).collect())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        if cx.id.starts_with("arn:") {
            return delete_balancer(cx).await;
        }
        cx.remove("elasticloadbalancing:DeleteLoadBalancer", || {
            cx.aws
                .classic_elb()
                .delete_load_balancer()
                .load_balancer_name(&cx.id)
                .send()
        })
        .await
    }
}

/// Kubernetes's target groups, each with the load balancers that use it.
async fn target_groups(reader: &Reader<'_>) -> Result<Rc<Vec<(Found, Vec<String>)>>> {
    reader
        .shared("target groups", async {
            let request = reader.aws.elb().describe_target_groups().page_size(400);
            let all = request.all();
            let (mut all, vpcs) = try_join(all, vpc_ids(reader)).await?;
            all.retain(|it| vpcs.contains(&aws::string(it.vpc_id())));
            let tags = tags_of(
                reader,
                &all.iter()
                    .map(|it| aws::string(it.target_group_arn()))
                    .collect::<Vec<_>>(),
            )
            .await?;
            let found = all.iter().filter_map(|it| {
                let arn = it.target_group_arn()?;
                let found = swept(
                    reader,
                    arn,
                    tags.get(arn)?,
                    it.target_group_name()?,
                    ServiceTargetGroup,
                )?;
                // While the VPC exists, a rerun can still find it.
                Some((found.using(it.vpc_id()), it.load_balancer_arns().to_vec()))
            });
            Ok(found.collect())
        })
        .await
}

#[derive(Debug, Clone)]
pub struct ServiceTargetGroup;

impl Resource for ServiceTargetGroup {
    const LOOKUP: Lookup = Lookup::Swept;

    fn fields(&self, _fields: &mut Fields) {}

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        Ok(target_groups(reader)
            .await?
            .iter()
            .map(|(found, _)| found.clone())
            .collect())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        target_group::delete_target_group(cx).await
    }
}

#[derive(Debug, Clone)]
pub struct ServiceSecurityGroup {
    vpc: Ref,
}

impl Resource for ServiceSecurityGroup {
    const LOOKUP: Lookup = Lookup::Swept;

    fn fields(&self, fields: &mut Fields) {
        fields.refs("vpc", [&self.vpc]);
    }

    /// With their rules, since such groups can refer to each other and to ours.
    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let found = |group: &ec2::SecurityGroup| {
            swept(
                reader,
                group.group_id()?,
                &aws::ec2_tags(group.tags()),
                group.group_name()?,
                Self {
                    vpc: Ref::found(group.vpc_id()),
                },
            )
        };
        let groups: Vec<Found> = vpc_groups(reader).await?.iter().filter_map(found).collect();
        Ok([rules::rules_of(reader, &groups).await?, groups].concat())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        security_group::delete_group(cx).await
    }
}

#[derive(Debug, Clone)]
pub struct PodInterface;

impl Resource for PodInterface {
    const LOOKUP: Lookup = Lookup::Swept;

    fn fields(&self, _fields: &mut Fields) {}

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let found = |interface: &ec2::NetworkInterface| {
            let id = interface.network_interface_id()?;
            let goes_by_itself = interface
                .attachment()
                .is_some_and(|it| it.delete_on_termination() == Some(true))
                || interface.requester_managed() == Some(true);
            let uses = interface
                .groups()
                .iter()
                .filter_map(|group| group.group_id())
                .chain(interface.subnet_id());
            Some(
                swept(reader, id, &aws::ec2_tags(interface.tag_set()), id, Self)
                    .filter(|_| !goes_by_itself)?
                    .using(uses),
            )
        };
        Ok(vpc_interfaces(reader)
            .await?
            .iter()
            .filter_map(found)
            .collect())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        cx.remove("ec2:DeleteNetworkInterface", || {
            cx.aws
                .ec2()
                .delete_network_interface()
                .network_interface_id(&cx.id)
                .send()
        })
        .await
    }
}

/// The cloud controller's route to one node's pods. It matters when its table outlives the cluster.
#[derive(Debug, Clone)]
pub struct PodRoute {
    table: String,
    destination: String,
}

impl Resource for PodRoute {
    const LOOKUP: Lookup = Lookup::Swept;

    fn fields(&self, _fields: &mut Fields) {}

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let Some(pod_range) = reader.routed_pod_range else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        for table in our_route_tables(reader).await?.iter() {
            let id = aws::string(table.route_table_id());
            let is_ours = reader.ownership(&id, &aws::ec2_tags(table.tags())) == Ownership::Ours;
            let to_nodes = table.routes().iter().filter(|route| {
                is_ours
                    && route
                        .instance_id()
                        .or(route.network_interface_id())
                        .is_some()
            });
            for destination in to_nodes.filter_map(|route| route.destination_cidr_block()) {
                if pod_range.contains(&destination.parse::<ipnet::Ipv4Net>()?) {
                    let name = format!("{destination} in {id}");
                    found.push(
                        Found::ours(
                            &name,
                            &name,
                            Self {
                                table: id.clone(),
                                destination: destination.to_owned(),
                            },
                        )
                        .using([&id]),
                    );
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
#[derive(Debug, Clone)]
pub struct DataVolume {
    size: i32,
    claim: Option<String>,
}

impl Resource for DataVolume {
    const LOOKUP: Lookup = Lookup::Swept;

    fn fields(&self, fields: &mut Fields) {
        fields
            .text("size", format_args!("{} GiB", self.size))
            .optional("claim", self.claim.as_ref());
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let owned = aws::filter(
            format!("tag:{}", names::cluster_tag(reader.cluster)),
            ["owned"],
        );
        let volumes = reader
            .aws
            .ec2()
            .describe_volumes()
            .filters(owned)
            .all()
            .await?;
        let found = |volume: &ec2::Volume| {
            let tags = aws::ec2_tags(volume.tags());
            let is_etcd = tags
                .get(NAME_TAG)
                .is_some_and(|name| name.contains(Volume::INFIX))
                || tags.keys().any(|key| key.starts_with("k8s.io/etcd/"));
            let is_anothers = tags.get(ID_TAG).is_some_and(|id| id != reader.cluster_id);
            let goes_by_itself = volume
                .attachments()
                .iter()
                .any(|it| it.delete_on_termination() == Some(true));
            let claim = |part: &str| tags.get(&format!("kubernetes.io/created-for/pvc/{part}"));
            let have = Self {
                size: volume.size()?,
                claim: claim("namespace")
                    .zip(claim("name"))
                    .map(|(namespace, name)| format!("{namespace}/{name}")),
            };
            (volume::is_alive(volume) && !is_etcd && !is_anothers && !goes_by_itself)
                .then_some(Found::ours(volume.volume_id()?, volume.volume_id()?, have))
        };
        Ok(volumes.iter().filter_map(found).collect())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        volume::delete_volume(cx).await
    }
}
