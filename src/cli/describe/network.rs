//! The VPC and subnets that a cluster owns or shares, as EC2 has them.

use aws_sdk_ec2::types as ec2;

use crate::aws::{self, Listing};
use crate::cluster::names::{self, ID_TAG, NAME_TAG};
use crate::error::Result;
use crate::ops::Session;
use crate::spec::Subnet;

#[derive(Default)]
pub struct Network {
    pub vpc: Option<LiveVpc>,
    pub subnets: Vec<LiveSubnet>,
}

pub struct LiveVpc {
    pub id: String,
    pub ranges: Vec<String>,
    pub ownership: &'static str,
}

pub struct LiveSubnet {
    pub id: String,
    /// Its name in the spec, if the cluster made it.
    pub name: Option<String>,
    pub zone: String,
    pub range: String,
    pub free_addresses: i32,
    pub hostname_type: String,
    pub ownership: &'static str,
    /// The target of its default route.
    pub egress: Option<String>,
}

impl LiveSubnet {
    pub fn is(&self, wanted: &Subnet) -> bool {
        match &wanted.id {
            Some(id) => *id == self.id,
            None => self.name.as_ref() == Some(&wanted.name),
        }
    }
}

impl Network {
    pub async fn read(session: &Session) -> Result<Self> {
        let (ec2, cluster) = (session.aws.ec2(), &session.manifest.cluster);
        let filter = match &cluster.network_id {
            Some(id) => aws::filter("vpc-id", [id]),
            None => aws::filter(format!("tag:{ID_TAG}"), [&session.state.id]),
        };
        let vpcs = ec2.describe_vpcs().filters(filter).all().await?;
        let Some(vpc) = vpcs.first() else {
            return Ok(Self::default());
        };
        let in_vpc = || aws::filter("vpc-id", vpc.vpc_id());
        let (subnets, tables) = tokio::try_join!(
            ec2.describe_subnets().filters(in_vpc()).all(),
            ec2.describe_route_tables().filters(in_vpc()).all()
        )?;

        let subnets = subnets.into_iter();
        let subnets = subnets.map(|subnet| live_subnet(session, &subnet, &tables));
        let is_relevant =
            |live: &LiveSubnet| live.name.is_some() || cluster.subnets.iter().any(|it| live.is(it));
        let mut subnets: Vec<_> = subnets.filter(is_relevant).collect();
        subnets.sort_by(|a, b| a.name.cmp(&b.name));
        let associations = vpc
            .cidr_block_association_set()
            .iter()
            .filter(|association| {
                let state = association.cidr_block_state().and_then(|it| it.state());
                state == Some(&ec2::VpcCidrBlockStateCode::Associated)
            });
        let vpc = Some(LiveVpc {
            id: aws::string(vpc.vpc_id()),
            ranges: associations
                .map(|it| aws::string(it.cidr_block()))
                .collect(),
            ownership: ownership(session, vpc.tags()).0,
        });
        Ok(Self { vpc, subnets })
    }
}

fn live_subnet(session: &Session, subnet: &ec2::Subnet, tables: &[ec2::RouteTable]) -> LiveSubnet {
    let (ownership, name) = ownership(session, subnet.tags());
    let names = subnet.private_dns_name_options_on_launch();
    let hostname_type = names.and_then(|names| names.hostname_type());
    LiveSubnet {
        id: aws::string(subnet.subnet_id()),
        name,
        zone: aws::string(subnet.availability_zone()),
        range: aws::string(subnet.cidr_block()),
        free_addresses: subnet.available_ip_address_count().unwrap_or_default(),
        hostname_type: hostname_type
            .unwrap_or(&ec2::HostnameType::IpName)
            .to_string(),
        ownership,
        egress: egress(subnet, tables),
    }
}

/// A word for it, and its name in the spec if the cluster made it.
fn ownership(session: &Session, tags: &[ec2::Tag]) -> (&'static str, Option<String>) {
    let tags = aws::ec2_tags(tags);
    if tags.get(ID_TAG) != Some(&session.state.id) {
        return ("shared", None);
    }
    let claim = tags.get(&names::cluster_tag(&session.state.name));
    let is_released = claim.is_some_and(|claim| claim == "shared");
    let word = if is_released {
        "shared (released)"
    } else {
        "owned"
    };
    let suffix = format!(".{}", session.state.name);
    let name = tags.get(NAME_TAG).and_then(|it| it.strip_suffix(&suffix));
    (word, name.map(str::to_owned))
}

fn egress(subnet: &ec2::Subnet, tables: &[ec2::RouteTable]) -> Option<String> {
    let table_with = |test: &dyn Fn(&ec2::RouteTableAssociation) -> bool| {
        tables
            .iter()
            .find(|table| table.associations().iter().any(test))
    };
    let table = table_with(&|it| it.subnet_id() == subnet.subnet_id())
        .or_else(|| table_with(&|it| it.main() == Some(true)))?;
    let mut routes = table.routes().iter();
    let route = routes.find(|route| route.destination_cidr_block() == Some("0.0.0.0/0"))?;
    let targets = [
        route.gateway_id(),
        route.nat_gateway_id(),
        route.transit_gateway_id(),
        route.instance_id(),
        route.network_interface_id(),
        route.vpc_peering_connection_id(),
        route.carrier_gateway_id(),
        route.local_gateway_id(),
        route.core_network_arn(),
    ];
    let target = targets.into_iter().find_map(aws::non_empty)?;
    Some(match route.state() {
        Some(ec2::RouteState::Blackhole) => format!("{target} (black hole)"),
        _ => target,
    })
}
