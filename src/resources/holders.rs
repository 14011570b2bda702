//! What uses the cluster's resources, so that a delete would fail or would break it.

mod interfaces;

use aws_sdk_ec2::types::{self as ec2, VpcEndpointType};

use super::network::route_table::{is_main, table_of};
use super::network::{in_vpc, s3_endpoint, vpc};
use super::{Found, Kind, Ownership, Reader, strangers};
use crate::aws::{self, During, Listing};
use crate::error::Result;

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
        Self {
            goes_with: Vec::new(),
            ..holder(
                found.key.kind.label(),
                Some(&found.id),
                None,
                [found.id.as_str()],
            )
        }
    }
}

/// Whether [`holders`] can name something in the way of deleting one of these.
pub fn can_be_held(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::Vpc
            | Kind::InternetGateway
            | Kind::RouteTable
            | Kind::Subnet
            | Kind::NatGateway
            | Kind::S3Endpoint
            | Kind::SecurityGroup
            | Kind::Role
            | Kind::InstanceProfile
            | Kind::Volume
            | Kind::DataVolume
    )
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

fn of_endpoint<'a>(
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

fn of_group(group: &ec2::SecurityGroup) -> Holder {
    let rules = group
        .ip_permissions()
        .iter()
        .chain(group.ip_permissions_egress());
    let peers = rules
        .flat_map(|rule| rule.user_id_group_pairs())
        .filter_map(|pair| pair.group_id());
    // The default group goes with its VPC.
    let vpc = group
        .vpc_id()
        .filter(|_| group.group_name() != Some("default"));
    holder(
        "security group",
        group.group_id(),
        group.group_name(),
        peers.chain(vpc),
    )
}

/// AWS would let a gateway go from under a route, and cut off whoever uses the table.
fn gateways(table: &ec2::RouteTable) -> impl Iterator<Item = &str> {
    table.routes().iter().filter_map(|route| {
        route
            .nat_gateway_id()
            .or(route.gateway_id().filter(|id| id.starts_with("igw-")))
    })
}

fn of_subnet(subnet: &ec2::Subnet, tables: &[ec2::RouteTable]) -> Holder {
    let ways_out = table_of(subnet, tables)
        .into_iter()
        .flat_map(|table| gateways(table).chain(table.route_table_id()));
    holder(
        "subnet",
        subnet.subnet_id(),
        name_in(subnet.tags()),
        ways_out.chain(subnet.vpc_id()),
    )
}

/// What joins our own VPC to other networks.
async fn connections(reader: &Reader<'_>) -> Result<Vec<Holder>> {
    let vpcs = vpc::our_vpcs(reader).await?;
    let ids: Vec<&str> = vpcs.iter().filter_map(|vpc| vpc.vpc_id()).collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let (ec2, by) = (reader.aws.ec2(), |name: &str| {
        aws::filter(name, ids.iter().copied())
    });
    let peerings = async |side: &str| {
        let open = aws::filter("status-code", ["active", "provisioning"]);
        let request = ec2
            .describe_vpc_peering_connections()
            .filters(by(&format!("{side}-vpc-info.vpc-id")))
            .filters(open);
        request.all().await
    };
    let gateways = ec2
        .describe_internet_gateways()
        .filters(by("attachment.vpc-id"))
        .all();
    let vpns = async {
        ec2.describe_vpn_gateways()
            .filters(by("attachment.vpc-id"))
            .filters(aws::filter("attachment.state", ["attached", "attaching"]))
            .send()
            .await
            .during("ec2:DescribeVpnGateways")
    };
    let (requested, accepted, gateways, vpns) =
        futures::try_join!(peerings("requester"), peerings("accepter"), gateways, vpns)?;
    let peerings = requested.iter().chain(&accepted).map(|it| {
        let sides = [it.requester_vpc_info(), it.accepter_vpc_info()]
            .into_iter()
            .filter_map(|side| side?.vpc_id());
        holder(
            "peering connection",
            it.vpc_peering_connection_id(),
            name_in(it.tags()),
            sides,
        )
    });
    let gateways = gateways.iter().map(|it| {
        holder(
            "internet gateway",
            it.internet_gateway_id(),
            name_in(it.tags()),
            it.attachments().iter().filter_map(|to| to.vpc_id()),
        )
    });
    let vpns = vpns.vpn_gateways().iter().map(|it| {
        holder(
            "VPN gateway",
            it.vpn_gateway_id(),
            name_in(it.tags()),
            it.vpc_attachments().iter().filter_map(|to| to.vpc_id()),
        )
    });
    Ok(peerings.chain(gateways).chain(vpns).collect())
}

/// Ours are among them: the planner knows which of them are going.
pub async fn holders(reader: &Reader<'_>) -> Result<Vec<Holder>> {
    // Boxed, since together they would overflow the stack of a debug build.
    let (of_interfaces, groups, subnets, tables, endpoints, acls, mut all, of_iam, of_volumes) = futures::try_join!(
        Box::pin(interfaces::holders(reader)),
        Box::pin(in_vpc::vpc_groups(reader)),
        Box::pin(in_vpc::vpc_subnets(reader)),
        Box::pin(in_vpc::vpc_route_tables(reader)),
        Box::pin(in_vpc::vpc_endpoints(reader)),
        Box::pin(in_vpc::vpc_acls(reader)),
        Box::pin(connections(reader)),
        Box::pin(strangers::of_iam(reader)),
        Box::pin(strangers::of_volumes(reader)),
    )?;
    all.extend([of_iam, of_volumes, of_interfaces].concat());
    all.extend(groups.iter().map(of_group));
    all.extend(subnets.iter().map(|it| of_subnet(it, &tables)));
    // The main table goes with its VPC.
    all.extend(tables.iter().filter(|it| !is_main(it)).map(|it| {
        holder(
            "route table",
            it.route_table_id(),
            name_in(it.tags()),
            gateways(it).chain(it.vpc_id()),
        )
    }));
    // A released table needs nothing of our endpoint, whose route we put there ourselves.
    let is_foreign = |table: &&ec2::RouteTable| {
        reader.ownership("", &aws::ec2_tags(table.tags())) == Ownership::Foreign
    };
    all.extend(tables.iter().filter(is_foreign).map(|it| {
        let targets = it.routes().iter().filter_map(|route| route.gateway_id());
        let endpoints = targets.filter(|id| id.starts_with("vpce-"));
        holder(
            "route table",
            it.route_table_id(),
            name_in(it.tags()),
            endpoints,
        )
    }));
    all.extend(
        endpoints
            .iter()
            .filter(|it| s3_endpoint::is_alive(it))
            .map(|it| of_endpoint(it, it.vpc_id())),
    );
    all.extend(
        acls.iter()
            .filter(|it| it.is_default() != Some(true))
            .map(|it| {
                holder(
                    "network ACL",
                    it.network_acl_id(),
                    name_in(it.tags()),
                    it.vpc_id(),
                )
            }),
    );
    all.sort_by(|a, b| a.description.cmp(&b.description));
    Ok(all)
}
