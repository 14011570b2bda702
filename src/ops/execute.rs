//! Applies a plan under the lock: first what adds, then the drains, then what takes away.

use super::{Hold, Session, fleet};
use crate::apply::Applier;
use crate::aws::Retry;
use crate::error::{Error, Result};
use crate::plan::{Action, Change, Drain, Plan};
use crate::resources::auto_scaling_group::{LAUNCH, set_min, set_processes};
use crate::resources::{Cloud, Cx, Key, Kind, Tags};
use crate::{kube, rolling, ui};

/// Says what is left to do, and how to go on.
pub fn unfinished(error: Error, left: &[&Change]) -> Error {
    if left.is_empty() {
        return error;
    }
    ui::status(format_args!("\nNot done ({}):", left.len()));
    for change in left {
        ui::status(format_args!(
            "  {} {}",
            change.action().verbs().0,
            change.key()
        ));
    }
    error.hint("what is done stays done: the same command goes on from here")
}

fn drains(plan: &Plan) -> Vec<&Drain> {
    plan.nodes
        .iter()
        .filter_map(|effect| effect.drain.as_ref())
        .collect()
}

/// A plan that must drain nodes fails now, before any write, if it could not.
pub async fn check_can_drain(session: &Session, plan: &Plan) -> Result<()> {
    if !drains(plan).iter().any(|drain| drain.has_nodes) {
        return Ok(());
    }
    let reached = async {
        kube::connect(session)
            .await?
            .list::<kube::Node>(kube::NODES)
            .await
    };
    reached.await.map(drop).map_err(|error| {
        error
            .prefixed("cannot drain nodes")
            .hint("--cloudonly terminates the instances without draining them")
    })
}

pub async fn apply(
    session: &Session,
    cloud: &Cloud<'_>,
    hold: &Hold,
    applier: &Applier<'_>,
    plan: &Plan,
) -> Result<()> {
    let drains = drains(plan);
    let shrinks = |change: &&Change| {
        change.key().kind == Kind::AutoScalingGroup
            && drains
                .iter()
                .any(|drain| drain.auto_scaling_group == change.key().name)
    };
    let (deletes, others): (Vec<&Change>, Vec<&Change>) = plan
        .changes
        .iter()
        .partition(|change| change.action() == Action::Delete);
    let (shrinking, adding): (Vec<&Change>, Vec<&Change>) = others.into_iter().partition(shrinks);
    let phases = async {
        hold.haltable(cloud, applier.run(&adding)).await?;
        let shrunk = async {
            if !drains.is_empty() {
                hold.guarded(drain(session, applier, &drains)).await?;
            }
            hold.haltable(cloud, applier.run(&shrinking)).await
        };
        let shrunk = shrunk.await;
        // After a kill, the next plan shows the suspension as drift and lifts it.
        let stays = |drain: &&&Drain| {
            shrunk.is_err()
                || shrinking
                    .iter()
                    .any(|change| change.key().name == drain.auto_scaling_group)
        };
        let resumed = async {
            for drain in drains
                .iter()
                .filter(|drain| drain.pauses_launches)
                .filter(stays)
            {
                hold.check()?;
                on_group(applier, drain, async |cx| {
                    set_processes(cx, Vec::new(), vec![LAUNCH.to_owned()]).await
                })
                .await?;
            }
            Ok(())
        };
        let resumed = resumed.await;
        shrunk.and(resumed)?;
        hold.haltable(cloud, applier.run(&deletes)).await
    };
    phases
        .await
        .map_err(|error| unfinished(error, &applier.left(&plan.changes)))
}

async fn on_group(
    applier: &Applier<'_>,
    drain: &Drain,
    call: impl AsyncFnOnce(&Cx) -> Result<()>,
) -> Result<()> {
    let key = Key::new(Kind::AutoScalingGroup, &drain.auto_scaling_group);
    call(&applier.cx(&key, &Tags::new(), &key.name, Retry::Settled)).await
}

async fn drain(session: &Session, applier: &Applier<'_>, drains: &[&Drain]) -> Result<()> {
    for drain in drains {
        on_group(applier, drain, async |cx| {
            if let Some(min) = drain.lower_min_to {
                set_min(cx, min).await?;
            }
            set_processes(
                cx,
                Vec::from_iter(drain.pauses_launches.then(|| LAUNCH.to_owned())),
                Vec::new(),
            )
            .await
        })
        .await?;
    }
    let instances: Vec<String> = drains
        .iter()
        .flat_map(|drain| drain.instances.clone())
        .collect();
    rolling::retire(session, fleet::read(session).await?, &instances, false).await
}
