//! What a delete by tags has learned of a cluster. It deletes what told it, so a rerun needs this.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Store;
use super::layout::{ROOT, to_json};
use crate::aws::Condition;
use crate::cluster::pins::Pins;
use crate::error::{Context, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remains {
    pub name: String,
    pub id: String,
    /// The account, the region, the node store, and what is looked up by name.
    pub pins: Pins,
    pub borrowed: BTreeSet<String>,
    pub borrowed_vpc: Option<String>,
}

fn folder(cluster: &str) -> String {
    format!("{ROOT}/deleting/{cluster}/")
}

fn key(cluster: &str, id: &str) -> String {
    format!("{}{id}.json", folder(cluster))
}

impl Store {
    /// Of each cluster with this name whose delete is unfinished.
    pub async fn remains(&self, cluster: &str) -> Result<Vec<Remains>> {
        let mut all = Vec::new();
        for id in self.names_in(&folder(cluster)).await? {
            let key = key(cluster, &id);
            if let Some((bytes, _)) = self.objects.get(&key).await? {
                let read = serde_json::from_slice(&bytes);
                all.push(read.context(format_args!("{}/{key}", self.location))?);
            }
        }
        Ok(all)
    }

    pub async fn save_remains(&self, remains: &Remains) -> Result<()> {
        let key = key(&remains.name, &remains.id);
        let put = self.objects.put(&key, to_json(remains)?, Condition::Always);
        put.await.map(drop)
    }

    pub async fn remove_remains(&self, remains: &Remains) -> Result<()> {
        let key = key(&remains.name, &remains.id);
        self.objects.delete(&key, None).await.map(drop)
    }
}
