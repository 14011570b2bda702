//! Removes instances for good, for a group that shrinks or goes away.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::evacuate::Evacuation;
use super::targets::ensure_ours;
use super::{DEFAULT_TIMEOUT, cloud};
use crate::error::{Context, Error, Result};
use crate::fleet::{Fleet, Group, Instance};
use crate::kube::{self, Kube, NODES, Node, Placement, Survey, health, marks};
use crate::ops::{self, Session};
use crate::spec::Role;
use crate::ui;

/// Longer than the usual lifecycle hook or deregistration delay.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(360);
const BOOT_PATIENCE: Duration = Duration::from_secs(900);
const PAUSE: Duration = Duration::from_secs(2);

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
    let survey = await_new_groups(session, &kube, fleet, instance_ids, timeout).await;
    let survey = survey.map_err(|error| {
        error.hint("--cloudonly terminates the instances without draining them")
    })?;
    shed(session, Some(&kube), &survey, instance_ids, timeout).await
}

/// When one group takes another's place, the evicted pods need its nodes.
async fn await_new_groups(
    session: &Session,
    kube: &Kube,
    mut fleet: Fleet,
    leaving: &[String],
    timeout: Duration,
) -> Result<Survey> {
    let started = Instant::now();
    let mut said = String::new();
    loop {
        let survey = Survey::new(
            fleet,
            session.manifest.region(),
            kube.list(NODES).await?,
            Vec::new(),
        );
        let stays = |group: &&Group| {
            session.manifest.group(&group.name).is_some()
                && !group
                    .instances
                    .iter()
                    .any(|instance| leaving.contains(&instance.id))
        };
        let mut staying = survey.fleet.groups.iter().filter(stays);
        let Some(news) = staying.find_map(|group| coming_up(&survey, group)) else {
            return Ok(survey);
        };
        if started.elapsed() >= timeout {
            let error = Error::new(format!("{news}, so nothing was drained"));
            return Err(error.hint("`kedger validate cluster` says why"));
        }
        if news != said {
            ui::status(format_args!("Waiting before the drain: {news}"));
            said = news;
        }
        sleep(PAUSE).await;
        fleet = ops::fleet::read(session).await?;
    }
}

/// How far a new worker group has got. One that has long been sick is not waited for.
fn coming_up(survey: &Survey, group: &Group) -> Option<String> {
    let is_ready = |member: &&Instance| {
        survey
            .node(member)
            .is_some_and(|node| node.problem().is_none())
    };
    let ready = health::members(group).filter(is_ready).count();
    let is_new =
        health::members(group).all(|member| Timestamp::now() < member.launched_at + BOOT_PATIENCE);
    let (name, wanted) = (&group.name, group.min_size as usize);
    (group.role == Role::Node && group.can_launch() && is_new && ready < wanted)
        .then(|| format!("{name} has {ready} of {wanted} nodes ready"))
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
            marks::cordon_for_good(kube, node).await?;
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
        sleep(PAUSE).await;
    }
    Ok(())
}
