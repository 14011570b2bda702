//! Reads the evidence of whether what Kubernetes tagged with the cluster's name was made by this cluster.

use std::rc::Rc;

use crate::aws;
use crate::cluster::names::{self, NAME_TAG};
use crate::cluster::ownership::{Evidence, Witness};
use crate::error::Result;
use crate::resources::Reader;
use crate::resources::holders::foreign::{foreign_instances, our_volumes};
use crate::resources::iam::role::our_roles;
use crate::resources::network::in_vpc::{vpc_groups, vpc_ids, vpc_subnets};
use crate::resources::network::vpc;
use crate::resources::storage::volume::Volume;

async fn eldest(reader: &Reader<'_>) -> Result<Option<Witness>> {
    if reader.borrowed_vpc.is_none() {
        return Ok(None);
    }
    let (roles, volumes) = futures::try_join!(our_roles(reader), our_volumes(reader))?;
    let roles = roles.into_iter().filter_map(|role| {
        let dated = aws::timestamp(role.create_date)?;
        Some(Witness::of_role(dated, role.arn))
    });
    let volumes = volumes.iter().filter_map(|volume| {
        let name = aws::ec2_tags(volume.tags()).remove(NAME_TAG)?;
        let made_by = aws::timestamp(volume.create_time?)?;
        let id = volume.volume_id.clone()?;
        (name.contains(Volume::INFIX)).then_some(Witness { made_by, id })
    });
    Ok(roles.chain(volumes).min())
}

async fn namesake(reader: &Reader<'_>) -> Result<Option<String>> {
    let vpcs = vpc_ids(reader).await?;
    if vpcs.is_empty() {
        return Ok(None);
    }
    let tag = format!("tag:{}", names::cluster_tag(reader.cluster));
    let filters = vec![aws::filter("vpc-id", vpcs), aws::filter(tag, ["owned"])];
    let instances = foreign_instances(reader, filters).await?;
    Ok(instances.into_iter().filter_map(|it| it.instance_id).min())
}

pub async fn evidence(reader: &Reader<'_>) -> Result<Rc<Evidence>> {
    let read = async {
        let (vpcs, subnets, groups, namesake, eldest) = futures::try_join!(
            vpc::our_vpcs(reader),
            vpc_subnets(reader),
            vpc_groups(reader),
            namesake(reader),
            eldest(reader)
        )?;
        let made_by_us = |id, tags| aws::non_empty(id).filter(|_| reader.has_made(tags));
        let vpcs = vpcs.iter().map(|it| made_by_us(it.vpc_id(), it.tags()));
        let subnets = subnets
            .iter()
            .map(|it| made_by_us(it.subnet_id(), it.tags()));
        let groups = groups.iter().map(|it| made_by_us(it.group_id(), it.tags()));
        Ok(Evidence {
            cluster_id: reader.cluster_id.to_owned(),
            places: vpcs.chain(subnets).flatten().collect(),
            groups: groups.flatten().collect(),
            namesake,
            eldest,
        })
    };
    reader.shared("evidence", Box::pin(read)).await
}
