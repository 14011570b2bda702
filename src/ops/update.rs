//! Makes AWS match the spec.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;

use super::planning::{self, Planned};
use super::{Hold, Session, cloud, execute, locked};
use crate::apply::Applier;
use crate::aws;
use crate::error::Result;
use crate::kube::kubeconfig::{self, ExportOptions};
use crate::plan::file::{Choices, PlanFile};
use crate::plan::{Action, Format};
use crate::resources::volume::Volume;
use crate::resources::{Key, Kind, Ref};
use crate::store::Recent;
use crate::ui;

#[derive(Default)]
pub struct Options<'a> {
    pub yes: bool,
    /// The caller's, if it holds the lock.
    pub hold: Option<&'a Hold>,
    pub format: Format,
    pub cloud_only: bool,
    pub only_groups: Option<BTreeSet<String>>,
    pub refresh_images: bool,
    /// Members whose lost etcd volumes are to be made anew.
    pub forget_volumes: Vec<String>,
    pub save_to: Option<&'a Path>,
    /// A saved plan, which the new one must equal.
    pub reviewed: Option<&'a PlanFile>,
    pub kubeconfig: Option<ExportOptions>,
}

pub struct Outcome {
    pub has_changes: bool,
    pub needs_roll: bool,
}

/// Plans and prints the plan. With `yes`, also applies it.
pub async fn run(session: &mut Session, options: &Options<'_>) -> Result<Outcome> {
    if !options.yes {
        return Ok(outcome(&show_plan(session, options).await?));
    }
    if let Some(hold) = options.hold {
        return plan_and_apply(session, options, hold).await;
    }
    locked(session, "update cluster", async |session, hold| {
        plan_and_apply(session, options, hold).await
    })
    .await
}

fn outcome(planned: &Planned) -> Outcome {
    Outcome {
        has_changes: !planned.plan.changes.is_empty() || !planned.report.spec.is_empty(),
        needs_roll: planned.plan.nodes.iter().any(|effect| effect.stale > 0),
    }
}

pub(super) async fn plan(session: &Session, options: &Options<'_>) -> Result<Planned> {
    let mut pins = session.state.pins.clone();
    pins.etcd_volumes
        .retain(|member, _| !options.forget_volumes.contains(member));
    let choices = options.reviewed.map_or_else(
        || Choices {
            images: if options.refresh_images {
                Default::default()
            } else {
                pins.images.clone()
            },
            checksums: pins.checksums.clone(),
            subnet_cidrs: pins.subnet_cidrs.clone(),
            cloud_only: options.cloud_only,
            only_groups: options.only_groups.clone(),
        },
        |reviewed| reviewed.choices.clone(),
    );
    let _reading = ui::Progress::spinner("Reading AWS");
    aws::read_whole(async || {
        planning::plan(session, pins.clone(), choices.clone(), options.yes).await
    })
    .await
}

async fn show_plan(session: &Session, options: &Options<'_>) -> Result<Planned> {
    let planned = plan(session, options).await?;
    if let Some(reviewed) = options.reviewed {
        reviewed.verify(&planned.plan, &planned.report)?;
    }
    planned.report.print(options.format)?;
    if let Some(path) = options.save_to {
        let file = PlanFile::new(
            &planned.plan,
            planned.report.clone(),
            &session.state.id,
            planned.choices.clone(),
            session.stored_documents(),
            &session.state.documents,
        );
        file.write(path)?;
        let files = if file.withheld().is_empty() {
            ""
        } else {
            " -f <the same files>"
        };
        for label in file.withheld() {
            ui::note(format_args!(
                "{label} may hold a secret, so the plan file has only its digest"
            ));
        }
        ui::status(format_args!(
            "Saved the plan. Apply it with: kedger update cluster --plan {}{files} --yes",
            path.display()
        ));
    }
    Ok(planned)
}

async fn plan_and_apply(
    session: &mut Session,
    options: &Options<'_>,
    hold: &Hold,
) -> Result<Outcome> {
    let planned = hold.guarded(show_plan(session, options)).await?;
    let result = outcome(&planned);
    let Planned {
        plan,
        mut pins,
        final_claims,
        ..
    } = planned;
    hold.guarded(execute::check_can_drain(session, &plan))
        .await?;

    let changes_aws = !plan.changes.is_empty();
    let settling = cloud::still_fresh(&pins.recent);
    let creates = plan
        .changes
        .iter()
        .filter(|change| change.action() == Action::Create);
    let creates: BTreeSet<String> = creates.map(|change| change.key().to_string()).collect();
    if changes_aws || pins.recent.finished.is_none() {
        pins.recent = Recent {
            finished: creates.is_empty().then(Timestamp::now),
            resources: creates,
        };
    }
    hold.check()?;
    session.save_pins(pins.clone()).await?;

    let applied = {
        let store = cloud::node_store(session).await?;
        let cloud = cloud::open(session, &store);
        let applier = Applier::new(&cloud, plan.ids.clone(), &plan.changes, settling);
        let applied = Box::pin(execute::apply(session, &cloud, hold, &applier, &plan)).await;
        let ids = applier.ids.borrow();
        for member in session.manifest.cluster.etcd_members() {
            let key = Key::new(
                Kind::Volume,
                Volume::name(&member.name, &session.manifest.name),
            );
            // AWS can still drop a new volume that never became ready.
            if applier.is_done(&key) {
                let id = ids.id(&Ref::Ours(key)).map(str::to_owned);
                pins.etcd_volumes
                    .extend(id.map(|id| (member.name.clone(), id)));
            }
        }
        // What was never made need not be waited for.
        pins.recent.resources.retain(|key| {
            Key::parse(key).is_some_and(|key| applier.has_touched(&key)) || !changes_aws
        });
        applied
    };
    pins.recent.finished.get_or_insert_with(Timestamp::now);
    if applied.is_ok() {
        pins.claims = final_claims;
    }
    let saved = match hold.check() {
        Ok(()) => session.save_pins(pins).await,
        lost => lost,
    };
    applied.and(saved)?;

    if changes_aws {
        ui::status(format_args!(
            "\nApplied {}.",
            ui::count(plan.changes.len(), "change")
        ));
    }
    if let Some(export) = &options.kubeconfig {
        kubeconfig::export(session, export).await.map_err(|error| {
            error.hint("the cluster is up to date; `kedger export kubeconfig` tries this again")
        })?;
    }
    Ok(result)
}
