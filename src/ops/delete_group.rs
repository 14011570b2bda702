//! Deletes one instance group: its machines first, and then its document, so that a rerun still finds it.

use super::cloud::{self, Rivals};
use super::{Hold, Session, execute, locked};
use crate::apply::Applier;
use crate::error::{Context, Error, Result};
use crate::model::group_of;
use crate::plan::{self, Format, Plan, Removal, Report};
use crate::resources::{Cloud, Inventory, Kind};
use crate::spec::{self, Document, Role};

/// The documents without the group's, if they are valid so.
fn without(session: &Session, group: &str) -> Result<Vec<Document>> {
    let removed = session.state.group(group)?;
    if session
        .manifest
        .group(group)
        .is_some_and(|group| group.spec.role == Role::ControlPlane)
    {
        let error = Error::new(format!(
            "the cluster cannot do without {group}, which runs a member of etcd"
        ));
        return Err(error.hint("a control plane can grow, but not shrink"));
    }
    let rest: Vec<Document> = session
        .state
        .documents
        .iter()
        .filter(|document| *document != removed)
        .cloned()
        .collect();
    spec::load_stored(&rest).context(format_args!("the cluster cannot do without {group}"))?;
    Ok(rest)
}

async fn plan(
    session: &Session,
    cloud: &Cloud<'_>,
    group: &str,
    cloud_only: bool,
) -> Result<(Plan, Report)> {
    let reader = cloud::reader(session, cloud);
    let kinds = [
        Kind::NodeConfig,
        Kind::LaunchTemplate,
        Kind::AutoScalingGroup,
        Kind::LifecycleHook,
        Kind::WarmPool,
        Kind::Instances,
    ];
    let (account, rivals, live) = futures::try_join!(
        cloud::account(session),
        Rivals::read(session, cloud),
        Inventory::read(&reader, kinds)
    )?;
    rivals.refuse(cloud, &live)?;
    let mut plan = Plan {
        ids: live.ids(),
        ..Plan::default()
    };
    plan.remove(Removal::new(
        &live,
        |found| group_of(&found.key, cloud.cluster) == Some(group),
        &[],
    ));
    plan.nodes = plan::removal_effects(&plan, &live, cloud.cluster, cloud_only);
    let report = Report::new(&plan, cloud.cluster, &account, cloud.region);
    Ok((plan, report))
}

pub async fn preview(session: &Session, group: &str, cloud_only: bool) -> Result<()> {
    without(session, group)?;
    let Some(store) = &session.state.pins.node_store else {
        return Ok(());
    };
    plan(session, &cloud::open(session, store), group, cloud_only)
        .await?
        .1
        .print(Format::Text)
}

pub async fn run(session: &mut Session, group: &str, cloud_only: bool) -> Result<()> {
    locked(session, "delete ig", async |session, hold| {
        delete(session, hold, group, cloud_only).await
    })
    .await
}

async fn delete(session: &mut Session, hold: &Hold, group: &str, cloud_only: bool) -> Result<()> {
    let rest = without(session, group)?;
    if let Some(store) = &session.state.pins.node_store {
        let cloud = cloud::open(session, store);
        let (plan, _) = hold
            .guarded(plan(session, &cloud, group, cloud_only))
            .await?;
        super::delete::refuse_if_blocked(&plan.kept)?;
        hold.guarded(execute::check_can_drain(session, &plan))
            .await?;
        execute::apply(
            session,
            &cloud,
            hold,
            &Applier::new(&cloud, plan.ids.clone(), &plan.changes, []),
            &plan,
        )
        .await?;
    }
    hold.check()?;
    session.save_documents(rest).await
}
