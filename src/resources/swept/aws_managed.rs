//! What GuardDuty and Firewall Manager put in every VPC of an account, and never take out of one that is to go.
//!
//! Each is a part of a VPC that is ours, so it goes only if that does. No other VPC is looked at.

use aws_sdk_ec2::types as ec2;
use futures::future::try_join;

use crate::cluster::ownership;
use crate::resources::network::in_vpc::{vpc_endpoints, vpc_groups};
use crate::resources::network::{s3_endpoint, security_group, vpc};
use crate::resources::prelude::*;

fn is_guard_dutys(tags: &[ec2::Tag]) -> bool {
    aws::ec2_tags(tags)
        .get("GuardDutyManaged")
        .is_some_and(|value| value == "true")
}

/// A copy's name begins with its policy's id and the original's.
fn is_firewall_managers(stem: &str) -> bool {
    let ids = stem.strip_prefix("FMManagedSecurityGroup");
    let ids = ids.and_then(|ids| ids.strip_suffix('-')?.split_once("-sg-"));
    ids.is_some_and(|(policy, group)| {
        policy.parse::<uuid::fmt::Hyphenated>().is_ok()
            && [8, 17].contains(&group.len())
            && group.chars().all(|c| c.is_ascii_hexdigit())
    })
}

/// None unless the VPC is ours, and nobody has claimed the resource by a cluster's tag or by naming it in the spec.
fn our_whole(reader: &Reader<'_>, vpc: &ec2::Vpc, id: &str, tags: &[ec2::Tag]) -> Option<Found> {
    let is_claimed = reader.borrowed.contains(id) || ownership::is_claimed(&aws::ec2_tags(tags));
    Some(vpc::as_whole(reader, vpc)).filter(|whole| whole.is_ours() && !is_claimed)
}

#[derive(Debug, Clone, Default)]
pub struct ManagedEndpoint;

impl Resource for ManagedEndpoint {
    const TRAITS: Traits = Traits::SWEPT;

    fn fields(&self, fields: &mut Fields) {
        fields.text("madeBy", "GuardDuty");
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let (vpcs, endpoints) = try_join(vpc::our_vpcs(reader), vpc_endpoints(reader)).await?;
        let found = |it: &ec2::VpcEndpoint| {
            let vpc = vpcs.iter().find(|vpc| vpc.vpc_id() == it.vpc_id())?;
            let service = it.service_name().filter(|name| {
                name.trim_end_matches("-fips").ends_with(".guardduty-data")
                    && is_guard_dutys(it.tags())
            })?;
            let groups = it.groups().iter().filter_map(|group| group.group_id());
            let id = it.vpc_endpoint_id()?;
            let found = our_whole(reader, vpc, id, it.tags())?.part(service, id, Self);
            Some(found.using(groups).using(it.subnet_ids()))
        };
        let alive = endpoints.iter().filter(|it| s3_endpoint::is_alive(it));
        Ok(alive.filter_map(found).collect())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        s3_endpoint::delete_endpoint(cx).await
    }
}

#[derive(Debug, Clone, Default)]
pub struct ManagedGroup {
    made_by: &'static str,
}

impl Resource for ManagedGroup {
    const TRAITS: Traits = Traits::SWEPT;

    fn fields(&self, fields: &mut Fields) {
        fields.text("madeBy", self.made_by);
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let (vpcs, groups) = try_join(vpc::our_vpcs(reader), vpc_groups(reader)).await?;
        let found = |it: &ec2::SecurityGroup| {
            let vpc = vpcs.iter().find(|vpc| vpc.vpc_id() == it.vpc_id())?;
            let (name, id) = (it.group_name()?, it.group_id()?);
            let made_by = match name.strip_suffix(vpc.vpc_id()?)? {
                "GuardDutyManagedSecurityGroup-" if is_guard_dutys(it.tags()) => "GuardDuty",
                stem if is_firewall_managers(stem) => "Firewall Manager",
                _ => return None,
            };
            Some(our_whole(reader, vpc, id, it.tags())?.part(name, id, Self { made_by }))
        };
        Ok(groups.iter().filter_map(found).collect())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        security_group::delete_group(cx).await
    }
}
