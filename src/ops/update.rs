//! Makes AWS match the spec.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use semver::Version;

use super::applier::Applier;
use super::planning::{self, Planned};
use super::{Lock, Session, cloud, execute, launches, locked, rolling};
use crate::cluster::names::NodeStore;
use crate::cluster::pins::Recent;
use crate::error::{Context, Error, Result};
use crate::kube::kubeconfig::{self, ExportOptions};
use crate::plan::file::{Choices, PlanFile};
use crate::plan::{Action, Change, Format, Step};
use crate::preflight::Preflight;
use crate::resources::storage::volume::Volume;
use crate::resources::{Key, Kind, Ref};
use crate::{aws, spec, ui};

#[derive(Default)]
pub struct Options<'a> {
    pub yes: bool,
    /// The caller's, if it holds the lock.
    pub lock: Option<&'a Lock>,
    pub format: Format,
    pub terminations: rolling::Options,
    /// Also removes the rules and policies that others have added.
    pub strict: bool,
    pub only_groups: Option<BTreeSet<String>>,
    pub refresh_images: bool,
    /// Members whose lost etcd volumes are to be made anew.
    pub forget_volumes: Vec<String>,
    pub is_for_restore: bool,
    /// For workers and add-ons, in place of the oldest that the control plane runs.
    pub worker_version: Option<&'a Version>,
    pub save_to: Option<&'a Path>,
    /// A saved plan, which the new one must equal.
    pub reviewed: Option<&'a PlanFile>,
    pub kubeconfig: Option<ExportOptions>,
}

pub struct Outcome {
    pub has_changes: bool,
    pub is_upgrading: bool,
    pub needs_roll: bool,
}

/// Plans and prints the plan. With `yes`, also applies it.
pub async fn run(session: &mut Session, options: &Options<'_>) -> Result<Outcome> {
    if !options.yes {
        return Ok(outcome(&show_plan(session, options).await?.0));
    }
    if let Some(lock) = options.lock {
        return plan_and_apply(session, options, lock).await;
    }
    locked(session, "update cluster", async |session, lock| {
        plan_and_apply(session, options, lock).await
    })
    .await
}

fn outcome(planned: &Planned) -> Outcome {
    Outcome {
        has_changes: !planned.plan.changes.is_empty() || !planned.report.spec.is_empty(),
        is_upgrading: planned.plan.unfinished_upgrade.is_some(),
        needs_roll: planned.plan.nodes.iter().any(|effect| effect.stale > 0),
    }
}

pub async fn plan(session: &Session, options: &Options<'_>) -> Result<Planned> {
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
            cloud_only: options.terminations.cloud_only,
            strict: options.strict,
            worker_version: options.worker_version.cloned(),
            is_to_be_narrowed: options.worker_version.is_some() || options.is_for_restore,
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

/// What the step from one version to the other changes for workers and add-ons, and nothing else.
pub async fn plan_worker_upgrade(
    session: &Session,
    from: &Version,
    to: &Version,
) -> Result<Planned> {
    let at = async |version| {
        let options = Options {
            worker_version: Some(version),
            ..Options::default()
        };
        plan(session, &options).await
    };
    let pending = at(from).await?.plan.changes;
    let pending = |change: &Change| pending.iter().find(|it| it.key() == change.key());
    let is_unrelated = |change: &Change| pending(change).is_some_and(|it| it.diff == change.diff);
    let mut planned = at(to)
        .await?
        .narrowed(session, |change| !is_unrelated(change));
    for change in &mut planned.plan.changes {
        if pending(change).is_some() {
            let message = format!("{} has other changes that were never applied", change.key());
            return Err(Error::new(message));
        }
        // The templates go last, since they are how a rerun knows that this is still to do.
        if let Step::Update(wanted, _) = &mut change.step
            && wanted.key.kind == Kind::LaunchTemplate
        {
            wanted.after([&Ref::Ours(Key::new(Kind::Object, NodeStore::ADDONS))]);
        }
    }
    Ok(planned)
}

/// Returns the plan, and the size of each auto scaling group that it grows.
async fn show_plan(
    session: &Session,
    options: &Options<'_>,
) -> Result<(Planned, BTreeMap<String, u32>)> {
    // Not in `plan`: these checks must hold up neither a restore nor a delete.
    crate::facts::profiles::check(&session.aws, &session.manifest).await?;
    let mut planned = plan(session, options).await?;
    if let Some(reviewed) = options.reviewed {
        reviewed.verify(&planned.plan, &planned.report)?;
    }
    if (planned.plan.changes.iter()).any(|change| change.key().kind == Kind::NodeConfig) {
        spec::refuse_removed_settings(&session.manifest)?;
    }
    let preflight = Preflight {
        aws: &session.aws,
        manifest: &session.manifest,
        identity: &planned.identity,
        store: (planned.pins.node_store.as_ref()).context("the plan has no node store")?,
        plan: &planned.plan,
        live: &planned.live,
        is_applying: options.yes,
    };
    let checking = ui::Progress::spinner("Checking what the plan adds");
    planned
        .report
        .notes
        .extend(Box::pin(preflight.run()).await?);
    drop(checking);
    let growing = preflight.growing_groups();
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
    Ok((planned, growing))
}

async fn plan_and_apply(
    session: &mut Session,
    options: &Options<'_>,
    lock: &Lock,
) -> Result<Outcome> {
    let (planned, growing) = lock.interruptible(show_plan(session, options)).await?;
    let (result, began) = (outcome(&planned), Timestamp::now());
    apply(session, lock, planned, &options.terminations).await?;
    if let Some(export) = &options.kubeconfig {
        kubeconfig::export(session, export).await.map_err(|error| {
            error.hint("the plan is applied; `kedger export kubeconfig` tries this again")
        })?;
    }
    lock.interruptible(async {
        launches::watch(&session.aws, &session.state.id, &growing, began).await;
        Ok(result)
    })
    .await
}

/// Carries out a plan that has been shown.
pub async fn apply(
    session: &mut Session,
    lock: &Lock,
    planned: Planned,
    terminations: &rolling::Options,
) -> Result<()> {
    let Planned {
        plan,
        mut pins,
        final_claims,
        choices,
        ..
    } = planned;
    // A saved plan has settled this.
    let terminations = &rolling::Options {
        cloud_only: choices.cloud_only,
        ..terminations.clone()
    };
    lock.interruptible(execute::check_can_begin(session, &plan, terminations))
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
    lock.check()?;
    session.save_pins(pins.clone()).await?;

    let applied = {
        let (store, _) = Box::pin(super::node_store::choose(session)).await?;
        let cloud = cloud::open(session, &store);
        let applier = Applier::new(&cloud, plan.ids.clone(), &plan.changes, settling);
        let applied = Box::pin(execute::apply(
            session,
            &cloud,
            lock,
            &applier,
            &plan,
            terminations,
        ))
        .await;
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
    let saved = match lock.check() {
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
    Ok(())
}
