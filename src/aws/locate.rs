//! Looks up what a spec names by id.

use super::{Aws, Listing, filter, send};
use crate::error::Result;

/// An id that exists, and a VPC that it is in or attached to. It comes once for each such VPC.
pub type Located = (Option<String>, Option<String>);

#[derive(Debug, Clone, Copy)]
pub enum Named {
    Address,
    Instance,
    Interface,
    InternetGateway,
    KeyPair,
    NatGateway,
    Peering,
    SecurityGroup,
    TransitGateway,
    VpnGateway,
}

impl Named {
    /// What it is called, and how its ids begin.
    pub fn noun_and_prefix(self) -> (&'static str, &'static str) {
        match self {
            Self::Address => ("Elastic IP", "eipalloc-"),
            Self::Instance => ("instance", "i-"),
            Self::Interface => ("network interface", "eni-"),
            Self::InternetGateway => ("internet gateway", "igw-"),
            Self::KeyPair => ("key pair", ""),
            Self::NatGateway => ("NAT gateway", "nat-"),
            Self::Peering => ("peering connection", "pcx-"),
            Self::SecurityGroup => ("security group", "sg-"),
            Self::TransitGateway => ("transit gateway", "tgw-"),
            Self::VpnGateway => ("VPN gateway", "vgw-"),
        }
    }
}

fn in_each(id: Option<String>, vpcs: impl IntoIterator<Item = Option<String>>) -> Vec<Located> {
    let vpcs = vpcs.into_iter().chain([None]);
    vpcs.map(|vpc| (id.clone(), vpc)).collect()
}

fn each<T, I: IntoIterator<Item = Located>>(all: Vec<T>, of: impl Fn(T) -> I) -> Vec<Located> {
    all.into_iter().flat_map(of).collect()
}

/// Those of the ids that exist. A transit gateway may be another account's, so each is taken to.
pub async fn locate(aws: &Aws, what: Named, ids: Vec<String>) -> Result<Vec<Located>> {
    let (ec2, by) = (aws.ec2(), |name: &str| filter(name, &ids));
    Ok(match what {
        Named::Address => {
            let request = ec2.describe_addresses().filters(by("allocation-id"));
            let all = send!("ec2:DescribeAddresses", request).await?.addresses;
            each(all.unwrap_or_default(), |it| [(it.allocation_id, None)])
        }
        Named::Instance => {
            let request = ec2.describe_instances().filters(by("instance-id"));
            each(request.all().await?, |reservation| {
                let instances = reservation.instances.into_iter().flatten();
                instances.map(|it| (it.instance_id, it.vpc_id))
            })
        }
        Named::Interface => {
            let request = ec2.describe_network_interfaces();
            let all = request.filters(by("network-interface-id")).all().await?;
            each(all, |it| [(it.network_interface_id, it.vpc_id)])
        }
        Named::InternetGateway => {
            let request = ec2.describe_internet_gateways();
            let all = request.filters(by("internet-gateway-id")).all().await?;
            each(all, |it| {
                let vpcs = it.attachments.into_iter().flatten().map(|to| to.vpc_id);
                in_each(it.internet_gateway_id, vpcs)
            })
        }
        Named::KeyPair => {
            let request = ec2.describe_key_pairs().filters(by("key-name"));
            let all = send!("ec2:DescribeKeyPairs", request).await?.key_pairs;
            each(all.unwrap_or_default(), |it| [(it.key_name, None)])
        }
        Named::NatGateway => {
            let request = ec2.describe_nat_gateways().filter(by("nat-gateway-id"));
            each(request.all().await?, |it| [(it.nat_gateway_id, it.vpc_id)])
        }
        Named::Peering => {
            let request = ec2.describe_vpc_peering_connections();
            let request = request.filters(by("vpc-peering-connection-id"));
            each(request.all().await?, |it| {
                let ends = [it.requester_vpc_info, it.accepter_vpc_info];
                in_each(it.vpc_peering_connection_id, ends.map(|end| end?.vpc_id))
            })
        }
        Named::SecurityGroup => {
            let request = ec2.describe_security_groups().filters(by("group-id"));
            each(request.all().await?, |it| [(it.group_id, it.vpc_id)])
        }
        Named::TransitGateway => {
            let request = ec2.describe_transit_gateway_vpc_attachments();
            let all = request.filters(by("transit-gateway-id")).all().await?;
            let attached = each(all, |it| {
                let is_gone = it.state.is_some_and(|it| it.as_str().starts_with("delet"));
                (!is_gone).then_some((it.transit_gateway_id, it.vpc_id))
            });
            [attached, each(ids.clone(), |id| [(Some(id), None)])].concat()
        }
        Named::VpnGateway => {
            let request = ec2.describe_vpn_gateways().filters(by("vpn-gateway-id"));
            let reply = send!("ec2:DescribeVpnGateways", request).await?;
            each(reply.vpn_gateways.unwrap_or_default(), |it| {
                let vpcs = it.vpc_attachments.into_iter().flatten().map(|to| to.vpc_id);
                in_each(it.vpn_gateway_id, vpcs)
            })
        }
    })
}
