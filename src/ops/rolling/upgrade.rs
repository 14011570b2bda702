//! The step in the middle of an upgrade's roll: workers and add-ons get the control plane's version.

use semver::Version;

use super::targets::Targets;
use super::{Request, Scope};
use crate::cluster::Role;
use crate::cluster::fleet::{Fleet, Group};
use crate::error::{Error, Result};
use crate::ops::{Lock, Session, fleet, update};
use crate::plan::{Plan, Report};
use crate::ui;

pub struct Upgrade {
    from: Version,
    pub to: Version,
    /// As the preview shows it. An error if it cannot be had without other changes.
    planned: Result<(Plan, Report)>,
}

fn is_behind(group: &Group, version: &Version) -> bool {
    group.role == Role::Node && group.launches.as_ref().is_some_and(|it| it < version)
}

/// The control plane's instances that run an older version than this.
fn laggards<'a>(fleet: &'a Fleet, version: &Version) -> Vec<(&'a Group, &'a String)> {
    let old = fleet.instances().filter(|(group, instance)| {
        let runs = instance.version();
        group.role == Role::ControlPlane && runs.is_some_and(|runs| runs < *version)
    });
    old.map(|(group, instance)| (group, &instance.id)).collect()
}

impl Upgrade {
    /// Some if the roll covers workers, and replaces all of the control plane that holds them back.
    pub(super) async fn find(
        session: &Session,
        request: &Request,
        fleet: &Fleet,
        targets: &Targets,
    ) -> Option<Self> {
        let (from, to) = fleet.unfinished_upgrade()?;
        let scope: &Scope = &request.scope;
        let is_wanted =
            (fleet.groups.iter()).any(|group| is_behind(group, to) && scope.lists(group));
        let is_freed = laggards(fleet, to).into_iter().all(|(group, id)| {
            targets.contains_key(id) && request.limits(&session.manifest, group).drain_and_terminate
        });
        if !(is_wanted && is_freed) {
            return None;
        }
        let planned = Box::pin(update::plan_worker_upgrade(session, from, to)).await;
        Some(Self {
            from: from.clone(),
            to: to.clone(),
            planned: planned.map(|planned| (planned.plan, planned.report)),
        })
    }

    pub(super) fn report(&self) -> Result<&Report, &Error> {
        self.planned.as_ref().map(|(_, report)| report)
    }

    /// Whether the group's instances get the version from this roll.
    pub(super) fn reaches(&self, group: &Group) -> bool {
        self.planned.is_ok() && is_behind(group, &self.to)
    }

    pub(super) async fn apply(self, session: &mut Session, lock: &Lock) -> Result<()> {
        let Self { from, to, planned } = self;
        let unfinished = |error: Error| {
            error
                .prefixed(format_args!("the upgrade to {to} is unfinished"))
                .hint("`kedger reconcile cluster` shows the whole plan, and with --yes finishes it")
        };
        let (shown, _) = planned.map_err(unfinished)?;
        let fresh = async {
            if let Some((_, id)) = laggards(&fleet::read(session).await?, &to).first() {
                return Err(Error::new(format!(
                    "{id} still runs an older control plane"
                )));
            }
            let fresh = update::plan_worker_upgrade(session, &from, &to).await?;
            match fresh.plan.does_the_same_as(&shown) {
                true => Ok(fresh),
                false => Err(Error::new("AWS has changed since the preview")),
            }
        };
        let fresh = lock.interruptible(fresh).await.map_err(unfinished)?;
        ui::status(format_args!("Giving workers and add-ons {to}."));
        Box::pin(update::apply(session, lock, fresh, &Default::default())).await
    }
}
