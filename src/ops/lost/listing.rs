//! A region's clusters, each with what is left of its state.

use futures::future::join_all;
use serde::Serialize;

use super::Survey;
use crate::error::{Error, Result};
use crate::facts::clusters::LiveCluster;
use crate::store::{Home, StateCopy};
use crate::ui;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub name: String,
    pub id: String,
    pub region: String,
    pub instances: usize,
    /// Whether this state store has it, and no recovery has replaced that state.
    pub stored: bool,
    pub copy: Option<ListedCopy>,
    /// Why it is not known whether there is a copy.
    pub copy_error: Option<String>,
}

#[derive(Serialize)]
pub struct ListedCopy {
    pub url: String,
    pub revision: u64,
    pub from: Home,
}

/// Those with these names, or all. One that cannot be read hides no other.
pub async fn list(survey: &Survey, names: &[String]) -> Result<Vec<Listed>> {
    if let Some(name) = names.iter().find(|it| survey.named(it).next().is_none()) {
        return Err(survey.not_found(name, None));
    }
    if survey.clusters.is_empty() {
        let error = Error::new(format!("no kedger clusters found in {}", survey.place()));
        return Err(error.hint("name another region with --region"));
    }
    let is_wanted = |it: &&LiveCluster| names.is_empty() || names.contains(&it.name);
    let wanted = survey.clusters.iter().filter(is_wanted);
    Ok(join_all(wanted.map(|cluster| Box::pin(describe(survey, cluster)))).await)
}

async fn read_copy(survey: &Survey, cluster: &LiveCluster) -> Result<Option<StateCopy>> {
    let place = survey.copy_in(&survey.node_store(cluster).await?);
    place.read(&cluster.name, &cluster.id).await
}

async fn describe(survey: &Survey, cluster: &LiveCluster) -> Listed {
    let (state, copy) =
        futures::join!(survey.store.find(&cluster.name), read_copy(survey, cluster));
    for error in state.as_ref().err().into_iter().chain(copy.as_ref().err()) {
        ui::warn(format_args!("{}: {error}", cluster.name));
    }
    let copy_error = copy.as_ref().err().map(ToString::to_string);
    let (state, copy) = (state.ok().flatten(), copy.ok().flatten());
    Listed {
        name: cluster.name.clone(),
        id: cluster.id.clone(),
        region: survey.region.clone(),
        instances: cluster.instances,
        stored: state.is_some_and(|state| {
            state.id == cluster.id && copy.as_ref().is_none_or(|it| it.is_matched_by(&state))
        }),
        copy: copy.map(|copy| ListedCopy {
            url: copy.url,
            revision: copy.state.revision,
            from: copy.home,
        }),
        copy_error,
    }
}
