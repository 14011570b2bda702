//! Clusters whose state is lost: finding them, recovering one, and deleting one by its tags.

pub mod by_tags;
pub mod listing;
mod named;
pub mod recover;

use aws_config::SdkConfig;

use super::{cloud_config, node_store};
use crate::aws::{self, Aws, Bucket};
use crate::cluster::names::NodeStore;
use crate::cluster::region::region_of_zone;
use crate::error::{Error, Result};
use crate::facts::clusters::{self, LiveCluster};
use crate::store::{CopyPlace, Store};
use crate::{facts, ui};

/// The kedger clusters in one region of the credentials' account.
pub struct Survey {
    store: Store,
    /// For state stores.
    config: SdkConfig,
    cloud_config: SdkConfig,
    aws: Aws,
    account: String,
    region: String,
    clusters: Vec<LiveCluster>,
}

impl Survey {
    /// Without a region, takes the one that the AWS SDK is set to.
    pub async fn read(store: Store, config: &SdkConfig, region: Option<String>) -> Result<Self> {
        let region = region.or_else(|| config.region().map(ToString::to_string));
        let region = region.unwrap_or_default();
        if region_of_zone(&format!("{region}a")) != Some(region.as_str()) {
            let error = Error::new(format!("{region:?} is not a region"));
            return Err(error.hint("name one as in --region eu-west-1"));
        }
        let cloud_config = cloud_config(config, &region).await;
        let aws = Aws::new(&cloud_config, &region);
        let _reading = ui::Progress::spinner("Reading AWS");
        let listing = aws::read_whole(async || Box::pin(clusters::in_region(&aws)).await);
        let (account, clusters) = futures::try_join!(facts::account(&aws), listing)?;
        Ok(Self {
            store,
            config: config.clone(),
            cloud_config,
            aws,
            account,
            region,
            clusters,
        })
    }

    fn place(&self) -> String {
        format!("{} of account {}", self.region, self.account)
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a LiveCluster> {
        self.clusters.iter().filter(move |it| it.name == name)
    }

    /// The id of the one cluster that is meant, among those with this name.
    fn choose(&self, name: &str, mut ids: Vec<String>, asked: Option<&str>) -> Result<String> {
        ids.retain(|id| asked.is_none_or(|asked| id == asked));
        ids.sort();
        ids.dedup();
        match ids.as_slice() {
            [id] => Ok(id.clone()),
            [] => Err(self.not_found(name, asked)),
            _ => Err(Error::new(format!(
                "several clusters are named {name}: {}",
                ids.join(", ")
            ))
            .hint("choose one with --id; `kedger get clusters --live` tells them apart")),
        }
    }

    fn not_found(&self, name: &str, id: Option<&str>) -> Error {
        let id = id.map(|id| format!(" with id {id}")).unwrap_or_default();
        let error = Error::new(format!("{} has no kedger cluster {name}{id}", self.place()));
        error.hint(
            "name its region with --region; `kedger get clusters --live` lists a region's clusters",
        )
    }

    fn bucket(&self, name: &str, region_guess: &str) -> Bucket {
        let known = self.store.bucket(name);
        known.unwrap_or_else(|| Bucket::new(&self.cloud_config, name, region_guess))
    }

    /// Where no launch template is left to tell, the usual two places are tried.
    async fn node_store(&self, cluster: &LiveCluster) -> Result<NodeStore> {
        if let Some(store) = cluster.node_store(&self.aws).await? {
            return Ok(store);
        }
        if let Some((name, prefix)) = self.store.s3_location() {
            let bucket = self.bucket(&name, &self.region);
            let root = node_store::root(&prefix, &cluster.name, &cluster.id);
            if aws::absent(bucket.list(&root).await)?.is_some_and(|files| !files.is_empty()) {
                return Ok(NodeStore {
                    bucket: name,
                    region: bucket.region(),
                    root,
                });
            }
        }
        Ok(node_store::in_own_bucket(&cluster.id, &self.region))
    }

    fn copy_in(&self, store: &NodeStore) -> CopyPlace {
        CopyPlace::new(store, self.bucket(&store.bucket, &store.region))
    }

    fn name_is_taken(&self, name: &str, stored_id: &str) -> Error {
        let store = &self.store.location;
        Error::new(format!("{store} has another cluster named {name}, with id {stored_id}"))
            .hint(format!("name another store with --state; or, if that one was never applied, drop it with `kedger delete cluster {name} --unregister --yes`"))
    }
}
