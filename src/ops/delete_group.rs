//! Deletes one instance group: its machines first, and then its document, so that a rerun still finds it.

use super::applier::Applier;
use super::cloud::{self, Rivals};
use super::rolling::Options;
use super::{Session, execute, locked};
use crate::cluster::Role;
use crate::error::{Context, Error, Result};
use crate::plan::{self, Format, Plan, Removal, Report};
use crate::resources::{Cloud, Found, Inventory, Kind};
use crate::spec::{self, Document};
use crate::ui;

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

/// `rest` are the documents that stay.
async fn plan(
    session: &Session,
    cloud: &Cloud<'_>,
    group: &str,
    rest: &[Document],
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
    let is_its = |found: &Found| found.group.as_deref() == Some(group);
    plan.remove(Removal::new(&live, is_its, &[]));
    if live
        .iter()
        .any(|found| is_its(found) && found.is_control_plane())
    {
        let error = Error::new(format!("in AWS, {group} is still a control-plane group"));
        return Err(error.hint("apply the spec first, with `kedger update cluster --yes`"));
    }
    plan.nodes = plan::removal_effects(&plan, &live, cloud_only)?;
    plan::hand_over(&mut plan, &live);
    let mut report = Report::new(&plan, cloud.cluster, &account, cloud.region);
    report.spec = plan::spec_changes(&session.state.documents, rest)?;
    Ok((plan, report))
}

/// Prints the plan, and returns it.
pub async fn preview(session: &Session, group: &str, options: &Options) -> Result<Plan> {
    let rest = without(session, group)?;
    let Some(store) = &session.state.pins.node_store else {
        ui::data(session.heading());
        return Ok(Plan::default());
    };
    let cloud = cloud::open(session, store);
    let (plan, report) = plan(session, &cloud, group, &rest, options.cloud_only).await?;
    report.print(Format::Text)?;
    Ok(plan)
}

/// Plans under the lock. If the user has confirmed a plan, this one must be the same.
pub async fn run(
    session: &mut Session,
    group: &str,
    options: &Options,
    confirmed: Option<&Plan>,
) -> Result<()> {
    locked(session, "delete ig", async |session, lock| {
        let rest = without(session, group)?;
        let plan = lock
            .interruptible(planned(session, group, options, confirmed))
            .await?;
        super::delete::refuse_if_blocked(&plan.kept)?;
        if let Some(store) = &session.state.pins.node_store {
            lock.interruptible(execute::check_can_begin(session, &plan, options))
                .await?;
            let document = session.state.group(group)?;
            lock.interruptible(session.store.begin_delete(&session.state, document))
                .await?;
            let cloud = cloud::open(session, store);
            let applier = Applier::new(&cloud, plan.ids.clone(), &plan.changes, []);
            execute::apply(session, &cloud, lock, &applier, &plan, options).await?;
        }
        lock.check()?;
        session.save_documents(rest).await
    })
    .await
}

async fn planned(
    session: &Session,
    group: &str,
    options: &Options,
    confirmed: Option<&Plan>,
) -> Result<Plan> {
    let (Some(confirmed), Some(store)) = (confirmed, &session.state.pins.node_store) else {
        return preview(session, group, options).await;
    };
    let (cloud, rest) = (cloud::open(session, store), without(session, group)?);
    let (plan, _) = plan(session, &cloud, group, &rest, options.cloud_only).await?;
    if plan.does_the_same_as(confirmed) {
        return Ok(plan);
    }
    Err(Error::new(format!(
        "{group} has changed since the preview, so nothing was deleted"
    ))
    .hint("run the command again to see it as it is now"))
}
