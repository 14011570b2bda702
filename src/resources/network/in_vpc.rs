//! Listings of everything in the cluster's VPC, whoever made it.

use std::rc::Rc;

use aws_sdk_ec2::types as ec2;
use aws_smithy_types::DateTime;
use futures::future::{try_join, try_join_all};

use super::load_balancer::tags_of;
use super::vpc;
use crate::aws::{self, During, Listing};
use crate::error::Result;
use crate::resources::{Reader, Tags};

/// The cluster's VPC, ours or borrowed. None is left late in a delete, and a crash can leave two.
pub async fn vpc_ids(reader: &Reader<'_>) -> Result<Vec<String>> {
    let ours = vpc::our_vpcs(reader).await?;
    Ok(ours
        .iter()
        .filter_map(|vpc| vpc.vpc_id())
        .chain(reader.borrowed_vpc)
        .map(str::to_owned)
        .collect())
}

/// A load balancer of any kind in the cluster's VPC.
pub struct Balancer {
    /// Its ARN, or a Classic one's name.
    pub id: String,
    pub name: String,
    pub dns_name: String,
    pub made: Option<DateTime>,
    pub tags: Tags,
    /// The ids of its VPC, subnets and security groups.
    pub uses: Vec<String>,
}

pub async fn balancers(reader: &Reader<'_>) -> Result<Rc<Vec<Balancer>>> {
    let modern = async {
        let request = reader.aws.elb().describe_load_balancers().page_size(400);
        let all = request.all();
        let (mut all, vpcs) = try_join(all, vpc_ids(reader)).await?;
        all.retain(|it| vpcs.contains(&aws::string(it.vpc_id())));
        let mut tags = tags_of(
            reader,
            &all.iter()
                .map(|it| aws::string(it.load_balancer_arn()))
                .collect::<Vec<_>>(),
        )
        .await?;
        let balancer = |it: &aws_sdk_elasticloadbalancingv2::types::LoadBalancer| {
            let id = aws::string(it.load_balancer_arn());
            let subnets = it
                .availability_zones()
                .iter()
                .map(|zone| aws::string(zone.subnet_id()));
            let uses = subnets
                .chain(it.security_groups().iter().cloned())
                .chain(it.vpc_id.clone())
                .collect();
            Balancer {
                name: aws::string(it.load_balancer_name()),
                dns_name: aws::string(it.dns_name()).to_lowercase(),
                made: it.created_time,
                tags: tags.remove(&id).unwrap_or_default(),
                uses,
                id,
            }
        };
        Result::<Vec<_>>::Ok(all.iter().map(balancer).collect())
    };
    let classic = async {
        let client = reader.aws.classic_elb();
        let all = client.describe_load_balancers().page_size(400).all();
        let (mut all, vpcs) = try_join(all, vpc_ids(reader)).await?;
        all.retain(|it| vpcs.contains(&aws::string(it.vpc_id())));
        let names: Vec<String> = all
            .iter()
            .map(|it| aws::string(it.load_balancer_name()))
            .collect();
        let calls = names.chunks(20).map(|names| {
            client
                .describe_tags()
                .set_load_balancer_names(Some(names.to_vec()))
                .send()
        });
        let described = try_join_all(calls)
            .await
            .during("elasticloadbalancing:DescribeTags")?;
        let balancer = |(it, name): (
            &aws_sdk_elasticloadbalancing::types::LoadBalancerDescription,
            &String,
        )| {
            let its = described
                .iter()
                .flat_map(|reply| reply.tag_descriptions())
                .filter(|tags| tags.load_balancer_name() == Some(name));
            let tags = aws::tag_map(
                its.flat_map(|tags| tags.tags())
                    .map(|tag| (Some(tag.key()), tag.value())),
            );
            Balancer {
                id: name.clone(),
                name: name.clone(),
                dns_name: aws::string(it.dns_name()).to_lowercase(),
                made: it.created_time,
                tags,
                uses: [it.subnets(), it.security_groups(), it.vpc_id.as_slice()].concat(),
            }
        };
        Result::<Vec<_>>::Ok(all.iter().zip(&names).map(balancer).collect())
    };
    reader
        .shared("load balancers", async {
            try_join(modern, classic)
                .await
                .map(|(modern, classic)| modern.into_iter().chain(classic).collect())
        })
        .await
}

/// Everything of one EC2 type in the cluster's VPC, listed once.
macro_rules! in_the_vpc {
    ($name:ident, $call:ident, $item:ty, $action:literal) => {
        pub async fn $name(reader: &Reader<'_>) -> Result<Rc<Vec<$item>>> {
            reader
                .shared($action, async {
                    let vpcs = vpc_ids(reader).await?;
                    if vpcs.is_empty() {
                        return Ok(Vec::new());
                    }
                    let request = reader
                        .aws
                        .ec2()
                        .$call()
                        .filters(aws::filter("vpc-id", vpcs));
                    request.all().await
                })
                .await
        }
    };
}

in_the_vpc!(
    vpc_groups,
    describe_security_groups,
    ec2::SecurityGroup,
    "ec2:DescribeSecurityGroups"
);
in_the_vpc!(
    vpc_interfaces,
    describe_network_interfaces,
    ec2::NetworkInterface,
    "ec2:DescribeNetworkInterfaces"
);
in_the_vpc!(
    vpc_subnets,
    describe_subnets,
    ec2::Subnet,
    "ec2:DescribeSubnets"
);
in_the_vpc!(
    vpc_route_tables,
    describe_route_tables,
    ec2::RouteTable,
    "ec2:DescribeRouteTables"
);
in_the_vpc!(
    vpc_endpoints,
    describe_vpc_endpoints,
    ec2::VpcEndpoint,
    "ec2:DescribeVpcEndpoints"
);
in_the_vpc!(
    vpc_acls,
    describe_network_acls,
    ec2::NetworkAcl,
    "ec2:DescribeNetworkAcls"
);
