//! Whether what Kubernetes tagged with the cluster's name was made by this cluster, and not by another of that name.

use std::collections::BTreeSet;
use std::rc::Rc;

use aws_smithy_types::DateTime;

use crate::aws::{self, Listing};
use crate::cluster::names::{self, ID_TAG, NAME_TAG};
use crate::error::Result;
use crate::resources::network::in_vpc::{vpc_groups, vpc_ids, vpc_subnets};
use crate::resources::network::vpc;
use crate::resources::storage::volume::Volume;
use crate::resources::strangers::{foreign_instances, our_volumes};
use crate::resources::{Reader, Tags};

/// The id of the cluster whose controllers made a resource. With [`ID_TAG`], an update would prune it.
pub const MADE_FOR_TAG: &str = "kedger.io/made-for";

/// Why something with the cluster's name is not taken for the cluster's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Doubt {
    /// It has this id of another cluster.
    Anothers(String),
    /// This instance of another cluster with our name runs in the VPC.
    Namesake(String),
    Older,
    /// This `key=value` would settle it.
    Lacks(String),
}

impl std::fmt::Display for Doubt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Anothers(id) => write!(f, "another cluster of this name, with id {id}, made it"),
            Self::Namesake(instance) => write!(
                f,
                "it may belong with instance {instance}, which has this cluster's name and not its id"
            ),
            Self::Older => write!(f, "it is older than this cluster"),
            Self::Lacks(tag) => write!(
                f,
                "it has only the cluster's name, which others may have had; the tag {tag} would make it this cluster's"
            ),
        }
    }
}

/// What the tag `key`, which holds a cluster's id, leaves in doubt.
pub fn doubt_by_tag(key: &str, tags: &Tags, cluster_id: &str) -> Option<Doubt> {
    match tags.get(key) {
        Some(id) if id == cluster_id => None,
        Some(id) => Some(Doubt::Anothers(id.clone())),
        None => Some(Doubt::Lacks(format!("{key}={cluster_id}"))),
    }
}

#[derive(Debug, Default)]
pub struct Evidence {
    cluster_id: String,
    /// The VPCs and subnets that we made. No earlier cluster can have left anything in them.
    places: BTreeSet<String>,
    /// The security groups that we made. No other cluster's controllers choose them.
    groups: BTreeSet<String>,
    namesake: Option<String>,
    /// When the cluster's oldest role or etcd volume was made, and its id.
    eldest: Option<(DateTime, String)>,
}

impl Evidence {
    /// `uses` are the ids of its VPC, subnets and security groups.
    pub fn doubt(&self, tags: &Tags, uses: &[String], made: Option<DateTime>) -> Option<Doubt> {
        let unproven = doubt_by_tag(MADE_FOR_TAG, tags, &self.cluster_id)?;
        let uses_any = |ours: &BTreeSet<String>| uses.iter().any(|id| ours.contains(id));
        if matches!(unproven, Doubt::Anothers(_)) {
            return Some(unproven);
        }
        if uses_any(&self.groups) {
            return None;
        }
        if let Some(instance) = &self.namesake {
            return Some(Doubt::Namesake(instance.clone()));
        }
        if uses_any(&self.places) {
            return None;
        }
        match made.zip(self.eldest.as_ref()) {
            Some((made, (born, _))) => (made < *born).then_some(Doubt::Older),
            None => Some(unproven),
        }
    }

    /// What must outlive anything that is ours by its age, so that a rerun can still tell.
    pub fn witness(&self) -> Option<&str> {
        self.eldest.as_ref().map(|(_, id)| id.as_str())
    }
}

async fn eldest(reader: &Reader<'_>) -> Result<Option<(DateTime, String)>> {
    if reader.borrowed_vpc.is_none() {
        return Ok(None);
    }
    let roles = reader.aws.iam().list_roles();
    let roles = roles.path_prefix(reader.iam_path()).max_items(1000).all();
    let (roles, volumes) = futures::try_join!(roles, our_volumes(reader))?;
    let roles = roles.iter().map(|role| (*role.create_date(), role.arn()));
    let volumes = volumes.iter().filter_map(|volume| {
        let name = aws::ec2_tags(volume.tags()).remove(NAME_TAG)?;
        name.contains(Volume::INFIX)
            .then_some((*volume.create_time()?, volume.volume_id()?))
    });
    let eldest = roles.chain(volumes).min();
    Ok(eldest.map(|(made, id)| (made, id.to_owned())))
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
        let made_by_us = |id: Option<&str>, tags| {
            let is_ours = doubt_by_tag(ID_TAG, &aws::ec2_tags(tags), reader.cluster_id).is_none();
            aws::non_empty(id).filter(|_| is_ours)
        };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stronger_evidence_overrules_weaker() {
        let doubt = |namesake: bool, tag: Option<&str>, uses: &str, made: Option<i64>| {
            let evidence = Evidence {
                cluster_id: "us".to_owned(),
                places: ["our-subnet".to_owned()].into(),
                groups: ["our-group".to_owned()].into(),
                namesake: namesake.then(|| "i-1".to_owned()),
                eldest: Some((DateTime::from_secs(100), "role".to_owned())),
            };
            let tags = Tags::from_iter(tag.map(|id| (MADE_FOR_TAG.to_owned(), id.to_owned())));
            evidence.doubt(&tags, &[uses.to_owned()], made.map(DateTime::from_secs))
        };
        let anothers = Some(Doubt::Anothers("them".to_owned()));
        let namesake = Some(Doubt::Namesake("i-1".to_owned()));
        let lacks = Some(Doubt::Lacks("kedger.io/made-for=us".to_owned()));
        assert_eq!(doubt(true, Some("us"), "theirs", Some(1)), None);
        assert_eq!(doubt(false, Some("them"), "our-group", Some(200)), anothers);
        assert_eq!(doubt(true, None, "our-group", None), None);
        assert_eq!(doubt(true, None, "our-subnet", Some(200)), namesake);
        assert_eq!(doubt(false, None, "our-subnet", Some(1)), None);
        assert_eq!(doubt(false, None, "theirs", Some(100)), None);
        assert_eq!(doubt(false, None, "theirs", Some(99)), Some(Doubt::Older));
        assert_eq!(doubt(false, None, "theirs", None), lacks);
    }
}
