//! Removes instances for good, for a group that shrinks or goes away.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::evacuate::Evacuation;
use super::targets::ensure_ours;
use super::{Gate, Options, cloud};
use crate::cluster::Role;
use crate::cluster::fleet::{Fleet, Group, Instance};
use crate::cluster::instance::Membership;
use crate::error::{Context, Error, Result};
use crate::kube::{Kube, NODES, Node, Survey, health, is_transient, marks};
use crate::ops::{self, Session};
use crate::ui;

/// Longer than the usual lifecycle hook or deregistration delay.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(360);
const BOOT_PATIENCE: Duration = Duration::from_secs(900);
const PAUSE: Duration = Duration::from_secs(2);

/// Drains if it has the API, terminates, and lowers the desired capacity. The caller holds the lock,
/// and has lowered `minSize` before reading the fleet.
pub async fn retire(
    session: &Session,
    gate: &Gate<'_>,
    kube: Option<&Kube>,
    fleet: Fleet,
    leaving: &[String],
) -> Result<()> {
    let survey = await_new_groups(session, kube, fleet, leaving, gate.options).await?;
    shed(session, gate, kube, &survey, leaving).await
}

/// When one group takes another's place, the evicted pods need its nodes, and etcd's volume its instance.
async fn await_new_groups(
    session: &Session,
    kube: Option<&Kube>,
    mut fleet: Fleet,
    leaving: &[String],
    options: &Options,
) -> Result<Survey> {
    let started = Instant::now();
    let mut said = String::new();
    loop {
        let nodes = match kube {
            Some(kube) => kube.list(NODES).await?,
            None => Vec::new(),
        };
        let survey = Survey::new(fleet, session.manifest.region(), nodes, Vec::new());
        let groups = &survey.fleet.groups;
        let shrinks = |group: &Group| group.instances.iter().any(|it| leaving.contains(&it.id));
        let is_in_spec = |group: &Group| session.manifest.group(&group.name).is_some();
        let moves_member = (groups.iter())
            .any(|group| group.role == Role::ControlPlane && shrinks(group) && !is_in_spec(group));
        let mut staying = groups.iter().filter(|it| is_in_spec(it) && !shrinks(it));
        let news = staying.find_map(|group| match group.role {
            Role::Node if kube.is_some() => coming_up(&survey, group),
            Role::ControlPlane if moves_member => health::shortfall(group).map(|it| it.message),
            _ => None,
        });
        let Some(news) = news else {
            return Ok(survey);
        };
        if started.elapsed() >= options.validation_timeout {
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

/// How far a new or growing worker group has got. One with a node that has long been sick is not waited for.
fn coming_up(survey: &Survey, group: &Group) -> Option<String> {
    let is_ready = |member: &&Instance| {
        survey
            .node(member)
            .is_some_and(|node| node.problem().is_none())
    };
    let ready = group.members().filter(is_ready).count();
    let is_new = group
        .members()
        .filter(|member| !is_ready(member))
        .all(|member| Timestamp::now() < member.launched_at + BOOT_PATIENCE);
    let (name, wanted) = (&group.name, group.desired_capacity as usize);
    (group.can_launch() && is_new && ready < wanted)
        .then(|| format!("{name} has {ready} of {wanted} nodes ready"))
}

pub(super) async fn shed(
    session: &Session,
    gate: &Gate<'_>,
    kube: Option<&Kube>,
    survey: &Survey,
    ids: &[String],
) -> Result<()> {
    let is_chosen =
        |instance: &&Instance| ids.contains(&instance.id) && !instance.is(Membership::Terminating);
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
    // The control plane goes last, since the other drains need its API.
    let mut groups = Vec::from_iter(&survey.fleet.groups);
    groups.sort_by_key(|group| group.role == Role::ControlPlane);
    for group in groups {
        let mut desired = group.desired_capacity;
        for instance in group.instances.iter().filter(is_chosen) {
            if let Some((kube, node)) = kube.zip(survey.node(instance)) {
                ui::status(format_args!("{}: draining {}", group.name, node.name()));
                Evacuation::new(session, kube, group, instance, node)
                    .run(gate.options)
                    .await?;
            }
            let shrink = desired > group.min_size && instance.is(Membership::Member);
            match gate.terminate((group, instance), kube, shrink).await {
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
    // The cloud controller removes any Node that outstays this, or an API that went with its only member.
    let started = Instant::now();
    while let Some(kube) = kube {
        nodes = match cloud::remove_dead_nodes(session, kube, nodes).await {
            Err(error) if is_transient(&error) => break,
            remaining => remaining?,
        };
        if nodes.is_empty() || started.elapsed() >= SHUTDOWN_PATIENCE {
            break;
        }
        sleep(PAUSE).await;
    }
    Ok(())
}
