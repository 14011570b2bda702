//! Removes instances for good, for a group that shrinks or goes away.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::evacuate::Evacuation;
use super::targets::ensure_ours;
use super::{DEFAULT_TIMEOUT, cloud};
use crate::error::{Context, Result};
use crate::fleet::{Fleet, Group, Instance};
use crate::kube::{self, Kube, NODES, Node, Placement, Survey, marks};
use crate::ops::Session;
use crate::spec::Role;
use crate::ui;

/// Longer than the usual lifecycle hook or deregistration delay.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(360);

/// Drains, terminates and lowers the desired capacity. The caller holds the lock, and has lowered
/// `minSize` before reading the fleet.
pub async fn retire(
    session: &Session,
    fleet: Fleet,
    instance_ids: &[String],
    cloud_only: bool,
) -> Result<()> {
    let has_node = |(group, instance): (&Group, &Instance)| {
        group.role != Role::Bastion && instance_ids.contains(&instance.id)
    };
    let timeout = humantime::parse_duration(DEFAULT_TIMEOUT)?;
    if cloud_only || !fleet.instances().any(has_node) {
        return shed(
            session,
            None,
            &Survey::of_aws_alone(fleet),
            instance_ids,
            timeout,
        )
        .await;
    }
    let kube = kube::connect(session).await?;
    let nodes = kube.list(NODES).await;
    let nodes = nodes.map_err(|error| {
        error.hint("--cloudonly terminates the instances without draining them")
    })?;
    let survey = Survey::new(fleet, session.manifest.region(), nodes, Vec::new());
    shed(session, Some(&kube), &survey, instance_ids, timeout).await
}

pub(super) async fn shed(
    session: &Session,
    kube: Option<&Kube>,
    survey: &Survey,
    ids: &[String],
    drain_timeout: Duration,
) -> Result<()> {
    let is_chosen = |instance: &&Instance| {
        ids.contains(&instance.id) && Placement::of(instance) != Placement::Aside
    };
    let chosen = || {
        survey
            .fleet
            .instances()
            .map(|(_, instance)| instance)
            .filter(is_chosen)
    };
    chosen().try_for_each(|instance| ensure_ours(session, instance))?;
    let mut nodes: Vec<&Node> = chosen()
        .filter_map(|instance| survey.node(instance))
        .collect();
    if let Some(kube) = kube {
        // All first, so that no pod moves to a node that is about to go too.
        for node in &nodes {
            marks::cordon(kube, node).await?;
        }
    }
    for group in &survey.fleet.groups {
        let mut desired = group.desired_capacity;
        for instance in group.instances.iter().filter(is_chosen) {
            if let Some((kube, node)) = kube.zip(survey.node(instance)) {
                ui::status(format_args!("{}: draining {}", group.name, node.name()));
                Evacuation::new(session, kube, group, instance, node)
                    .run(drain_timeout)
                    .await??;
            }
            let shrink = desired > group.min_size && Placement::of(instance) == Placement::Member;
            match cloud::terminate(session, instance, shrink).await {
                Err(error)
                    if cloud::is_outdated(&error)
                        && cloud::is_leaving(session, instance).await? =>
                {
                    continue;
                }
                outcome => outcome.context(&instance.id)?,
            }
            desired -= u32::from(shrink);
            ui::status(format_args!("{}: terminated {}", group.name, instance.id));
        }
    }
    let started = Instant::now();
    while let Some(kube) = kube {
        nodes = cloud::remove_dead_nodes(session, kube, nodes).await?;
        // The cloud controller removes any that outstay this.
        if nodes.is_empty() || started.elapsed() >= SHUTDOWN_PATIENCE {
            break;
        }
        sleep(Duration::from_secs(2)).await;
    }
    Ok(())
}
