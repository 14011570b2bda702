//! Watches the first launches of an apply, so that AWS's reason for a failure is told at once.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;

use super::api::diagnose;
use crate::aws::{Aws, Listing};
use crate::cluster::instance::Membership;
use crate::cluster::names::ID_TAG;
use crate::error::Result;
use crate::ui;
use crate::wait::Wait;

/// AWS usually has an instance in service, or has given up on it, within this time.
const PATIENCE: Duration = Duration::from_secs(45);
/// Groups that fail together usually fail alike.
const MOST_ASKED: usize = 5;

/// Those of the groups that have fewer instances past `Pending` than they should.
async fn short(aws: &Aws, cluster_id: &str, sizes: &BTreeMap<String, u32>) -> Result<Vec<String>> {
    let ours = aws_sdk_autoscaling::types::Filter::builder()
        .name(format!("tag:{ID_TAG}"))
        .values(cluster_id)
        .build();
    let request = aws.autoscaling().describe_auto_scaling_groups();
    let groups = request.filters(ours).max_records(100).all().await?;
    let short = groups.into_iter().filter_map(|group| {
        let states =
            (group.instances().iter()).filter_map(|it| Some(it.lifecycle_state()?.as_str()));
        let up = states
            .filter(|it| *it != "Pending" && Membership::of(Some(it)) != Membership::Terminating);
        let name = group.auto_scaling_group_name()?;
        (up.count() < *sizes.get(name)? as usize).then(|| name.to_owned())
    });
    let mut names = Vec::from_iter(short);
    names.sort();
    Ok(names)
}

async fn failures(
    aws: &Aws,
    cluster_id: &str,
    sizes: &BTreeMap<String, u32>,
    began: Timestamp,
) -> Result<Vec<String>> {
    let _watching = ui::Progress::spinner("Watching the launches");
    let mut waiting = Wait::backing_off();
    loop {
        let short = short(aws, cluster_id, sizes).await?;
        let asked = short.iter().take(MOST_ASKED).map(async |name| {
            let reason = diagnose::launch_failure(aws, name, began).await?;
            // EC2 learns of a new profile late, and the group tries again.
            let is_final =
                |it: &String| !it.to_lowercase().contains("invalid iam instance profile");
            let told = |reason| format!("{name} cannot launch an instance: {reason}");
            Result::<_>::Ok(reason.filter(is_final).map(told))
        });
        let failures = Vec::from_iter(try_join_all(asked).await?.into_iter().flatten());
        if short.is_empty() || !failures.is_empty() || !waiting.pause_within(PATIENCE).await {
            return Ok(failures);
        }
    }
}

/// Only warns: the plan is applied, and a group keeps trying by itself.
pub async fn watch(aws: &Aws, cluster_id: &str, sizes: &BTreeMap<String, u32>, began: Timestamp) {
    if sizes.is_empty() {
        return;
    }
    match failures(aws, cluster_id, sizes, began).await {
        Ok(failures) => failures.iter().for_each(ui::warn),
        Err(error) => ui::note(format_args!("the launches were not watched: {error}")),
    }
}
