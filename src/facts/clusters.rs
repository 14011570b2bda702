//! The clusters that a region's resources are tagged for, whatever any state store says.

use std::collections::BTreeMap;

use crate::aws::{self, Aws, Listing};
use crate::cluster::names::{NAME_TAG, NodeStore};
use crate::cluster::ownership;
use crate::error::Result;
use crate::resources::compute::{instances, launch_template};
use crate::resources::storage::volume::{self, Volume};
use crate::{node, spec};

#[derive(Debug, Clone, Default)]
pub struct LiveCluster {
    pub name: String,
    pub id: String,
    pub instances: usize,
    pub has_etcd_volume: bool,
    /// The id and the latest version of each.
    templates: Vec<(String, i64)>,
}

#[derive(Default)]
struct Tally(BTreeMap<(String, String), LiveCluster>);

impl Tally {
    /// The cluster that owns what has these tags.
    fn owner(&mut self, tags: &[aws_sdk_ec2::types::Tag]) -> Option<&mut LiveCluster> {
        let tags = aws::ec2_tags(tags);
        let (name, id) = ownership::owner(&tags)?;
        // Anyone can write a tag, and the name becomes part of paths.
        let name = spec::cluster_name(name)
            .ok()
            .filter(|valid| valid == name)?;
        let new = || LiveCluster {
            name: name.clone(),
            id: id.to_owned(),
            ..LiveCluster::default()
        };
        let key = (name.clone(), id.to_owned());
        Some(self.0.entry(key).or_insert_with(new))
    }
}

/// By name, and then by id.
pub async fn in_region(aws: &Aws) -> Result<Vec<LiveCluster>> {
    let (ec2, tagged) = (aws.ec2(), || aws::filter("tag-key", [NAME_TAG]));
    let alive = ["pending", "running", "stopping", "stopped"];
    let alive = aws::filter("instance-state-name", alive);
    let (vpcs, groups, volumes, templates, machines) = futures::try_join!(
        Box::pin(ec2.describe_vpcs().filters(tagged()).all()),
        Box::pin(ec2.describe_security_groups().filters(tagged()).all()),
        Box::pin(ec2.describe_volumes().filters(tagged()).all()),
        Box::pin(ec2.describe_launch_templates().filters(tagged()).all()),
        Box::pin(instances::matching(aws, vec![tagged(), alive])),
    )?;
    let mut tally = Tally::default();
    let networks = vpcs.iter().map(|it| it.tags());
    for tags in networks.chain(groups.iter().map(|it| it.tags())) {
        tally.owner(tags);
    }
    for found in volumes.iter().filter(|it| volume::is_alive(it)) {
        let name = aws::ec2_tags(found.tags()).remove(NAME_TAG);
        if name.is_some_and(|name| name.contains(Volume::INFIX))
            && let Some(cluster) = tally.owner(found.tags())
        {
            cluster.has_etcd_volume = true;
        }
    }
    for found in &templates {
        if let Some(cluster) = tally.owner(found.tags()) {
            let id = aws::string(found.launch_template_id());
            let latest = found.latest_version_number().unwrap_or(1);
            cluster.templates.push((id, latest));
        }
    }
    for found in &machines {
        if let Some(cluster) = tally.owner(found.tags()) {
            cluster.instances += 1;
        }
    }
    Ok(tally.0.into_values().collect())
}

impl LiveCluster {
    /// Where its launch templates tell nodes to read.
    pub async fn node_store(&self, aws: &Aws) -> Result<Option<NodeStore>> {
        // A delete empties the root, so one without the cluster's id is never believed.
        let is_its = |store: &NodeStore| store.root.rsplit('/').take(2).eq(["", self.id.as_str()]);
        for (id, latest) in &self.templates {
            let template = launch_template::version(aws, id, *latest).await?;
            let store = template.and_then(|it| node::store_in_user_data(&it.user_data));
            if let Some(store) = store.filter(is_its) {
                return Ok(Some(store));
            }
        }
        Ok(None)
    }
}
