//! Which instance runs each member of etcd and how far it has got, as far as AWS can tell.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::{Session, cloud};
use crate::aws::{self, During};
use crate::error::Result;
use crate::resources::instances::{self, Instances};
use crate::resources::volume::Volume;
use crate::resources::{Inventory, Kind};

/// Followed by a member. Its instance writes this as it starts etcd.
const STARTED: &str = "etcd/members/";
/// Followed by a member. It holds the generation in which that member last finished booting.
pub(super) const READY: &str = "etcd/ready/";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It has the volume, and has not started etcd on it.
    Attached,
    Started,
    /// It has had a quorum, and its API server has answered.
    Ready,
}

/// A running instance that has a member's volume.
pub struct Holder {
    pub instance: String,
    member: String,
    since: i64,
}

pub async fn holders(session: &Session) -> Result<Vec<Holder>> {
    let cloud = cloud::open(session, session.node_store()?.0);
    let reader = cloud::reader(session, &cloud);
    let live = Inventory::read(&reader, [Kind::Volume, Kind::Instances]).await?;
    let is_running = |id: &str| {
        let mut all = live.of::<Instances>().flat_map(|(_, group)| &group.0);
        all.any(|instance| instances::id(instance) == id && instances::is_running(instance))
    };
    let holders = live.of::<Volume>().filter_map(|(found, volume)| {
        let attachment = volume.attachment.as_ref()?;
        is_running(&attachment.instance).then(|| Holder {
            instance: attachment.instance.clone(),
            member: Volume::member(&found.key.name).to_owned(),
            since: attachment.since,
        })
    });
    Ok(holders.collect())
}

/// By instance id. What was written before an instance got the volume is its predecessor's word.
pub async fn standings(session: &Session) -> Result<BTreeMap<String, Standing>> {
    let (store, bucket) = session.node_store()?;
    let holders = holders(session).await?;
    let has_written = async |prefix: &str, holder: &Holder| {
        let request = bucket.client().head_object().bucket(bucket.name());
        let request = request.key(store.key(&format!("{prefix}{}", holder.member)));
        let reply = aws::absent(request.send().await.during("s3:GetObject"))?;
        let written = reply.and_then(|reply| reply.last_modified);
        Result::<_>::Ok(written.is_some_and(|time| time.secs() >= holder.since))
    };
    let standing = async |holder: &Holder| {
        let words = futures::try_join!(has_written(STARTED, holder), has_written(READY, holder))?;
        let standing = match words {
            (_, true) => Standing::Ready,
            (true, false) => Standing::Started,
            (false, false) => Standing::Attached,
        };
        Result::<_>::Ok((holder.instance.clone(), standing))
    };
    Ok(try_join_all(holders.iter().map(standing))
        .await?
        .into_iter()
        .collect())
}
