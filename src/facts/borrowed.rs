//! What the spec names by id. It is checked, and never changed.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::RouteState;
use ipnet::Ipv4Net;

use crate::aws::{self, Aws, During, Listing};
use crate::error::{Error, Result};
use crate::resources::Tags;
use crate::resources::compute::key_pair::KeyPair;
use crate::resources::network::subnet::Subnet;
use crate::resources::network::vpc;
use crate::spec::{Manifest, Source};

#[derive(Debug, Clone)]
pub struct BorrowedVpc {
    pub id: String,
    /// The primary range first.
    pub ranges: Vec<Ipv4Net>,
    pub resolves_hostnames: bool,
    pub internet_gateway: Option<String>,
    /// Everyone's.
    pub subnets: Vec<LiveSubnet>,
}

#[derive(Debug, Clone)]
pub struct LiveSubnet {
    pub id: String,
    pub settings: Subnet,
    pub tags: Tags,
}

/// Every id, ARN or name by which the spec refers to something that exists.
pub fn named_ids(manifest: &Manifest) -> BTreeSet<String> {
    let cluster = &manifest.cluster;
    let balancer = &cluster.api.load_balancer;
    let mut ids: Vec<&String> = Vec::new();
    ids.extend(
        cluster
            .network_id
            .iter()
            .chain(&cluster.iam.permissions_boundary)
            .chain(cluster.external_policies.values().flatten()),
    );
    ids.extend(
        cluster
            .iam
            .service_account_external_permissions
            .iter()
            .flat_map(|account| &account.aws.policy_arns),
    );
    for subnet in &cluster.subnets {
        ids.extend(
            subnet
                .id
                .iter()
                .chain(subnet.egress.iter().filter(|egress| egress.contains('-'))),
        );
        ids.extend(subnet.additional_routes.iter().map(|route| &route.target));
    }
    ids.extend(
        balancer
            .additional_security_groups
            .iter()
            .chain(&balancer.security_group_override),
    );
    ids.extend(
        balancer
            .subnets
            .iter()
            .filter_map(|subnet| subnet.allocation_id.as_ref()),
    );
    ids.extend(
        cluster
            .topology
            .bastion
            .iter()
            .flat_map(|bastion| &bastion.load_balancer.additional_security_groups),
    );
    let sources = [
        &cluster.kubernetes_api_access,
        &cluster.ssh_access,
        &cluster.node_port_access,
    ]
    .into_iter()
    .flatten();
    ids.extend(sources.filter_map(|source| {
        if let Source::PrefixList(id) = source {
            Some(id)
        } else {
            None
        }
    }));
    for group in manifest.groups.iter().map(|group| &group.spec) {
        ids.extend(
            group
                .additional_security_groups
                .iter()
                .chain(&group.security_group_override)
                .chain(&group.iam.profile),
        );
        ids.extend(
            group
                .external_load_balancers
                .iter()
                .filter_map(|balancer| balancer.target_group_arn.as_ref()),
        );
    }
    ids.into_iter()
        .cloned()
        .chain(cluster.ssh_key_name.as_deref().map(KeyPair::borrowed_as))
        .collect()
}

async fn read_vpc(aws: &Aws, manifest: &Manifest) -> Result<Option<BorrowedVpc>> {
    let Some(id) = &manifest.cluster.network_id else {
        return Ok(None);
    };
    let (ec2, by) = (aws.ec2(), |name: &str| aws::filter(name, [id]));
    let described = async {
        let vpcs = ec2.describe_vpcs().filters(by("vpc-id")).all().await?;
        let found = vpcs
            .into_iter()
            .next()
            .ok_or_else(|| missing(manifest, "VPC", id))?;
        Ok((vpc::describe(aws, &found).await?, found))
    };
    let subnets = ec2.describe_subnets().filters(by("vpc-id")).all();
    let gateways = ec2
        .describe_internet_gateways()
        .filters(by("attachment.vpc-id"))
        .all();
    let ((settings, found), subnets, gateways) = futures::try_join!(described, subnets, gateways)?;
    let mut ranges: Vec<Ipv4Net> = vpc::ranges(&found).map(|(_, range)| range).collect();
    ranges.sort_by_key(|range| (*range != settings.cidr, *range));
    let live = |subnet: &aws_sdk_ec2::types::Subnet| {
        Ok(LiveSubnet {
            id: aws::string(subnet.subnet_id()),
            settings: Subnet::from_aws(subnet)?,
            tags: aws::ec2_tags(subnet.tags()),
        })
    };
    Ok(Some(BorrowedVpc {
        id: id.clone(),
        ranges,
        resolves_hostnames: settings.dns_support && settings.dns_hostnames,
        internet_gateway: gateways
            .into_iter()
            .find_map(|gateway| gateway.internet_gateway_id),
        subnets: subnets.iter().map(live).collect::<Result<_>>()?,
    }))
}

fn missing(manifest: &Manifest, what: &str, id: &str) -> Error {
    Error::new(format!(
        "{} has no {what} {id} in this account",
        manifest.region()
    ))
    .hint("check that name in the spec, and that the credentials are for the right account")
}

/// Looks for each of `ids`. `list` gives those that exist, each with its VPC if it is in one.
async fn expect(
    manifest: &Manifest,
    what: &str,
    ids: Vec<String>,
    list: impl AsyncFn(Vec<String>) -> Result<Vec<(Option<String>, Option<String>)>>,
) -> Result<()> {
    for ids in ids.chunks(aws::FILTER_VALUES) {
        let found = list(ids.to_vec()).await?;
        for id in ids {
            let (_, vpc) = found
                .iter()
                .find(|(found, _)| found.as_ref() == Some(id))
                .ok_or_else(|| missing(manifest, what, id))?;
            if let (Some(vpc), Some(ours)) = (vpc, &manifest.cluster.network_id)
                && vpc != ours
            {
                return Err(Error::new(format!(
                    "{what} {id} is in {vpc}, and the cluster in {ours}"
                ))
                .hint("name one in the cluster's VPC"));
            }
        }
    }
    Ok(())
}

/// In a VPC that is shared through RAM, the owner's gateways show only as the targets of routes.
async fn nat_gateways(
    aws: &Aws,
    mut ids: Vec<String>,
) -> Result<Vec<(Option<String>, Option<String>)>> {
    let request = aws
        .ec2()
        .describe_nat_gateways()
        .filter(aws::filter("nat-gateway-id", &ids))
        .filter(aws::filter("state", ["pending", "available"]));
    let listed = request.all().await?.into_iter();
    let mut found = Vec::from_iter(listed.map(|it| (it.nat_gateway_id, it.vpc_id)));
    ids.retain(|id| found.iter().all(|(found, _)| found.as_ref() != Some(id)));
    if !ids.is_empty() {
        let request = aws.ec2().describe_route_tables();
        for table in request
            .filters(aws::filter("route.nat-gateway-id", ids))
            .all()
            .await?
        {
            let active = table
                .routes()
                .iter()
                .filter(|it| it.state() == Some(&RouteState::Active));
            found.extend(active.map(|it| (it.nat_gateway_id.clone(), table.vpc_id.clone())));
        }
    }
    Ok(found)
}

pub(super) async fn check(aws: &Aws, manifest: &Manifest) -> Result<Option<BorrowedVpc>> {
    let (ec2, named) = (aws.ec2(), named_ids(manifest));
    let ids = |prefix: &str| {
        named
            .iter()
            .filter(|id| id.starts_with(prefix))
            .cloned()
            .collect()
    };
    let groups = expect(manifest, "security group", ids("sg-"), async |ids| {
        let found = ec2
            .describe_security_groups()
            .filters(aws::filter("group-id", ids))
            .all()
            .await?;
        Ok(found
            .into_iter()
            .map(|it| (it.group_id, it.vpc_id))
            .collect())
    });
    let gateways = expect(manifest, "NAT gateway", ids("nat-"), async |ids| {
        nat_gateways(aws, ids).await
    });
    let addresses = expect(manifest, "Elastic IP", ids("eipalloc-"), async |ids| {
        let found = ec2
            .describe_addresses()
            .filters(aws::filter("allocation-id", ids))
            .send()
            .await
            .during("ec2:DescribeAddresses")?;
        Ok(found
            .addresses
            .into_iter()
            .flatten()
            .map(|it| (it.allocation_id, None))
            .collect())
    });
    let key_name = aws::non_empty(manifest.cluster.ssh_key_name.as_deref());
    let keys = expect(
        manifest,
        "key pair",
        key_name.into_iter().collect(),
        async |names| {
            let found = ec2
                .describe_key_pairs()
                .filters(aws::filter("key-name", names))
                .send()
                .await
                .during("ec2:DescribeKeyPairs")?;
            Ok(found
                .key_pairs
                .into_iter()
                .flatten()
                .map(|it| (it.key_name, None))
                .collect())
        },
    );
    let (vpc, groups, gateways, addresses, keys) =
        futures::join!(read_vpc(aws, manifest), groups, gateways, addresses, keys);
    let vpc = vpc?;
    groups.and(gateways).and(addresses).and(keys)?;
    Ok(vpc)
}
