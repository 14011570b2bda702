//! Takes control-plane instances out of service before etcd removes their members. Afterwards their
//! API servers could serve neither a client nor their own drain.

use std::time::Duration;

use super::balancers::Balancers;
use super::drain::drain;
use super::instances::ensure_ours;
use crate::error::Result;
use crate::kube::{Kube, Survey, marks};
use crate::ops::{Session, fleet};
use crate::roll::request::Options;
use crate::ui::{self, Progress};
use crate::wait::Wait;

/// Drains them if it has the API, and takes them out of their load balancers.
pub async fn withdraw(
    session: &Session,
    options: &Options,
    kube: Option<&Kube>,
    ids: &[String],
) -> Result<()> {
    let (fleet, region) = (fleet::read(session).await?, session.manifest.region());
    let survey = match kube {
        Some(kube) => Survey::new(fleet, region, kube.nodes().await?, Vec::new()),
        None => Survey::of_aws_alone(fleet),
    };
    let chosen = Vec::from_iter((survey.fleet.instances()).filter(|(_, it)| ids.contains(&it.id)));
    for (_, instance) in &chosen {
        ensure_ours(session, instance)?;
        if let Some((kube, node)) = kube.zip(survey.node(instance)) {
            marks::cordon_for_good(kube, node).await?;
        }
    }
    let mut places = Vec::new();
    for (group, instance) in chosen {
        let balancers = || Balancers::of(&session.aws, group, instance);
        if let Some((kube, node)) = kube.zip(survey.node(instance)) {
            ui::status(format_args!("{}: draining {}", group.name, node.name));
            drain(kube.clone(), node.clone(), balancers(), options.clone()).await?;
        }
        places.push(balancers().and_the_api(group));
    }
    for place in &places {
        place.leave().await?;
    }
    let _progress = Progress::spinner("Waiting for the load balancer to let go");
    let mut wait = Wait::every(Duration::from_secs(2));
    for place in &places {
        while place.has_connections().await? && wait.pause_within(options.drain_timeout).await {}
    }
    Ok(())
}
