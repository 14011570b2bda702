//! Listings of everything in the cluster's VPC, whoever made it.

use std::rc::Rc;

use aws_sdk_ec2::types as ec2;

use futures::future::{try_join, try_join_all};
use jiff::Timestamp;

use super::vpc;
use crate::aws::{self, During, Listing};
use crate::error::Result;
use crate::resources::tags::read_elb_tags;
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
    pub made: Option<Timestamp>,
    pub tags: Tags,
    /// The ids of its VPC, subnets and security groups.
    pub uses: Vec<String>,
}

pub async fn balancers(reader: &Reader<'_>) -> Result<Rc<Vec<Balancer>>> {
    let modern = async {
        let request = reader.elb().describe_load_balancers().page_size(400);
        let all = request.all();
        let (mut all, vpcs) = try_join(all, vpc_ids(reader)).await?;
        all.retain(|it| vpcs.contains(&aws::string(it.vpc_id())));
        let arns = Vec::from_iter(all.iter().map(|it| aws::string(it.load_balancer_arn())));
        let mut tags = read_elb_tags(reader, &arns).await?;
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
                made: it.created_time.and_then(aws::timestamp),
                tags: tags.remove(&id).unwrap_or_default(),
                uses,
                id,
            }
        };
        Result::<Vec<_>>::Ok(all.iter().map(balancer).collect())
    };
    let classic = async {
        let client = reader.classic_elb();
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
                made: it.created_time.and_then(aws::timestamp),
                tags,
                uses: [it.subnets(), it.security_groups(), it.vpc_id.as_slice()].concat(),
            }
        };
        Result::<Vec<_>>::Ok(all.iter().zip(&names).map(balancer).collect())
    };
    let both = async {
        let (modern, classic) = try_join(modern, classic).await?;
        Ok(modern.into_iter().chain(classic).collect())
    };
    reader.shared("load balancers", both).await
}

/// Everything of one EC2 type in the cluster's VPC, listed once.
macro_rules! in_the_vpc {
    ($($name:ident: $call:ident -> $item:ident,)*) => {
        $(pub async fn $name(reader: &Reader<'_>) -> Result<Rc<Vec<ec2::$item>>> {
            let list = async {
                let vpcs = vpc_ids(reader).await?;
                if vpcs.is_empty() {
                    return Ok(Vec::new());
                }
                let request = reader.ec2().$call();
                request.filters(aws::filter("vpc-id", vpcs)).all().await
            };
            reader.shared(stringify!($name), list).await
        })*
    };
}

in_the_vpc! {
    vpc_acls: describe_network_acls -> NetworkAcl,
    vpc_endpoints: describe_vpc_endpoints -> VpcEndpoint,
    vpc_groups: describe_security_groups -> SecurityGroup,
    vpc_interfaces: describe_network_interfaces -> NetworkInterface,
    vpc_route_tables: describe_route_tables -> RouteTable,
    vpc_subnets: describe_subnets -> Subnet,
}
