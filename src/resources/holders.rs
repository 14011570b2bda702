//! What uses the cluster's resources, so that a delete would fail or would break it.

use aws_sdk_ec2::types::{self as ec2, NetworkInterfaceType};

use super::in_vpc::{self, Balancer};
use super::load_balancer::interface_description;
use super::route_table::{is_main, table_of};
use super::{Kind, Ownership, Reader, s3_endpoint, strangers, vpc};
use crate::aws::{self, During, Listing};
use crate::error::Result;

#[derive(Debug, Clone)]
pub struct Holder {
    /// Such as `network interface eni-0abc of instance i-0def`.
    pub description: String,
    /// It lets go when any of these is deleted.
    pub goes_with: Vec<String>,
    pub holds: Vec<String>,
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

pub(super) fn holder<'a>(
    what: &str,
    id: Option<&str>,
    holds: impl IntoIterator<Item = &'a str>,
) -> Holder {
    let id = aws::string(id);
    Holder {
        description: format!("{what} {id}"),
        goes_with: vec![id],
        holds: holds.into_iter().map(str::to_owned).collect(),
    }
}

fn of_interface(interface: &ec2::NetworkInterface, balancers: &[Balancer]) -> Option<Holder> {
    let groups = interface
        .groups()
        .iter()
        .filter_map(|group| group.group_id());
    let mut holder = holder(
        "network interface",
        interface.network_interface_id(),
        groups
            .chain(interface.subnet_id())
            .chain(interface.vpc_id()),
    );
    let description = interface.description().unwrap_or_default();
    let (kind, owner, name) = if let Some(instance) = interface
        .attachment()
        .and_then(|attachment| attachment.instance_id())
    {
        ("instance", instance, instance)
    } else if interface.interface_type() == Some(&NetworkInterfaceType::NatGateway)
        || description.starts_with("Interface for NAT Gateway")
    {
        let gateway = description.rsplit(' ').next()?;
        ("NAT gateway", gateway, gateway)
    } else if description.starts_with("ELB ") {
        // Those of a load balancer that is already deleted go by themselves within minutes.
        let balancer = balancers
            .iter()
            .find(|balancer| interface_description(&balancer.id) == description)?;
        (
            "load balancer",
            balancer.id.as_str(),
            balancer.name.as_str(),
        )
    } else {
        if !description.is_empty() {
            holder.description += &format!(" ({description})");
        }
        return Some(holder);
    };
    holder.description += &format!(" of {kind} {name}");
    holder.goes_with.push(owner.to_owned());
    Some(holder)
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
    holder("security group", group.group_id(), peers.chain(vpc))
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
        holder("peering connection", it.vpc_peering_connection_id(), sides)
    });
    let gateways = gateways.iter().map(|it| {
        holder(
            "internet gateway",
            it.internet_gateway_id(),
            it.attachments().iter().filter_map(|to| to.vpc_id()),
        )
    });
    let vpns = vpns.vpn_gateways().iter().map(|it| {
        holder(
            "VPN gateway",
            it.vpn_gateway_id(),
            it.vpc_attachments().iter().filter_map(|to| to.vpc_id()),
        )
    });
    Ok(peerings.chain(gateways).chain(vpns).collect())
}

/// Ours are among them: the planner knows which of them are going.
pub async fn holders(reader: &Reader<'_>) -> Result<Vec<Holder>> {
    // Boxed, since together they would overflow the stack of a debug build.
    let (
        interfaces,
        balancers,
        groups,
        subnets,
        tables,
        endpoints,
        acls,
        mut all,
        of_iam,
        of_volumes,
    ) = futures::try_join!(
        Box::pin(in_vpc::vpc_interfaces(reader)),
        Box::pin(in_vpc::balancers(reader)),
        Box::pin(in_vpc::vpc_groups(reader)),
        Box::pin(in_vpc::vpc_subnets(reader)),
        Box::pin(in_vpc::vpc_route_tables(reader)),
        Box::pin(in_vpc::vpc_endpoints(reader)),
        Box::pin(in_vpc::vpc_acls(reader)),
        Box::pin(connections(reader)),
        Box::pin(strangers::of_iam(reader)),
        Box::pin(strangers::of_volumes(reader)),
    )?;
    all.extend(of_iam.into_iter().chain(of_volumes));
    all.extend(
        interfaces
            .iter()
            .filter_map(|interface| of_interface(interface, &balancers)),
    );
    all.extend(groups.iter().map(of_group));
    all.extend(subnets.iter().map(|it| of_subnet(it, &tables)));
    // The main table goes with its VPC.
    all.extend(tables.iter().filter(|it| !is_main(it)).map(|it| {
        holder(
            "route table",
            it.route_table_id(),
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
        holder("route table", it.route_table_id(), endpoints)
    }));
    all.extend(
        endpoints
            .iter()
            .filter(|it| s3_endpoint::is_alive(it))
            .map(|it| holder("VPC endpoint", it.vpc_endpoint_id(), it.vpc_id())),
    );
    all.extend(
        acls.iter()
            .filter(|it| it.is_default() != Some(true))
            .map(|it| holder("network ACL", it.network_acl_id(), it.vpc_id())),
    );
    all.sort_by(|a, b| a.description.cmp(&b.description));
    Ok(all)
}
