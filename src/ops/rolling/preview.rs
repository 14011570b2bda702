//! What a roll would do: each instance with its reasons, the order, and the budgets in the way.

use std::collections::HashSet;
use std::fmt::Write;

use serde::Serialize;

use super::Request;
use super::observe::{Observation, Observer};
use super::targets::Targets;
use super::upgrade::Upgrade;
use crate::cluster::Role;
use crate::cluster::fleet::Instance;
use crate::cluster::instance::Membership;
use crate::error::{Error, Result};
use crate::kube::{BUDGETS, Budget, Kube, Pod, Survey, drain, health, pods_in};
use crate::ops::Session;
use crate::plan::{self, Format, Report};
use crate::ui;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    cluster: String,
    account: Option<String>,
    region: String,
    /// In the order of work.
    groups: Vec<GroupPreview>,
    /// What is applied between the control plane and the workers, in an upgrade.
    update: Option<Report>,
    blocking_budgets: Vec<Blocker>,
    unmanaged_nodes: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct GroupPreview {
    name: String,
    role: Role,
    desired: u32,
    max_surge: usize,
    max_unavailable: usize,
    drain_and_terminate: bool,
    up_to_date: usize,
    /// Members that are older than the spec's Kubernetes version, and that this roll cannot bring to it.
    held_back: usize,
    /// Those to replace.
    instances: Vec<Remembership>,
    #[serde(skip)]
    cannot_launch: bool,
}

#[derive(Debug, Serialize)]
struct Remembership {
    id: String,
    node: Option<String>,
    reasons: Vec<String>,
    /// It goes first.
    broken: bool,
    warm: bool,
}

#[derive(Debug, Serialize)]
struct Blocker {
    budget: String,
    message: String,
    pods: Vec<String>,
}

/// A dry run. Without the API it shows what AWS alone can tell.
pub async fn preview(session: &Session, request: &Request) -> Result<Preview> {
    let mut observer = Observer::new(session, request).await?;
    let (survey, kube, away) = match observer.look(|_| {}).await? {
        Observation::Whole(survey) => (survey, observer.kube.as_ref(), None),
        Observation::ApiAway(survey, error) => (survey, None, Some(error)),
    };
    let (mut preview, ..) = Preview::new(session, request, kube, &survey).await?;
    let unknown = |error| format!("{error}; annotations, budgets and health are unknown");
    preview.warnings.extend(away.map(unknown));
    Ok(preview)
}

impl Preview {
    /// With what the roll is to do.
    pub(super) async fn new(
        session: &Session,
        request: &Request,
        kube: Option<&Kube>,
        survey: &Survey,
    ) -> Result<(Self, Targets, Option<Upgrade>)> {
        let mut targets = request.scope.targets(session, survey, None)?;
        let upgrade = Upgrade::find(session, request, &survey.fleet, &targets).await;
        if upgrade.is_some() {
            targets = request.scope.targets(session, survey, upgrade.as_ref())?;
        }
        let mut preview = Self::of_targets(session, request, kube, survey, &targets).await?;
        match upgrade.as_ref().map(Upgrade::report) {
            Some(Ok(report)) => preview.update = Some(report.clone()),
            Some(Err(error)) => preview
                .warnings
                .push(format!("this roll cannot finish the upgrade: {error}")),
            None => {}
        }
        Ok((preview, targets, upgrade))
    }

    async fn of_targets(
        session: &Session,
        request: &Request,
        kube: Option<&Kube>,
        survey: &Survey,
        targets: &Targets,
    ) -> Result<Self> {
        let manifest = &session.manifest;
        let wanted = &manifest.cluster.kubernetes_version;
        let mut groups = Vec::new();
        let mut to_drain = HashSet::new();
        for group in &survey.fleet.groups {
            let remembership = |instance: &Instance| {
                let node = survey.node(instance);
                let warm = instance.is(Membership::Warm);
                let is_down = match group.role {
                    Role::Bastion => false,
                    Role::ControlPlane => {
                        !health::instance_problems(survey, group, instance).is_empty()
                    }
                    Role::Node => !node.is_some_and(|node| node.is_ready()),
                };
                Some(Remembership {
                    reasons: targets.get(&instance.id)?.clone(),
                    id: instance.id.clone(),
                    node: node.map(|node| node.name().to_owned()),
                    broken: kube.is_some() && is_down && !warm,
                    warm,
                })
            };
            let mut instances: Vec<_> = group.instances.iter().filter_map(remembership).collect();
            instances.sort_by_key(|instance| (!instance.warm, !instance.broken));
            if instances.is_empty() && !request.scope.lists(group) {
                continue;
            }
            let limits = request.limits(manifest, group);
            if limits.drain_and_terminate {
                to_drain.extend(
                    instances
                        .iter()
                        .filter_map(|instance| instance.node.clone()),
                );
            }
            let staying = group
                .members()
                .filter(|member| !targets.contains_key(&member.id));
            let (held_back, up_to_date): (Vec<_>, Vec<_>) = staying.partition(|member| {
                let runs = member.version();
                request.scope.lists(group) && runs.is_some_and(|runs| runs < *wanted)
            });
            groups.push(GroupPreview {
                name: group.name.clone(),
                role: group.role,
                desired: group.desired_capacity,
                max_surge: limits.surge,
                max_unavailable: limits.unavailable,
                drain_and_terminate: limits.drain_and_terminate,
                up_to_date: up_to_date.len(),
                held_back: held_back.len(),
                instances,
                cannot_launch: !group.can_launch(),
            });
        }
        groups.sort_by_cached_key(|group| {
            let is_urgent = group.role == Role::ControlPlane
                && group.instances.iter().any(|found| found.broken);
            (group.role, !is_urgent, group.name.clone())
        });
        let mut preview = Self {
            cluster: manifest.name.clone(),
            account: session.state.pins.account.clone(),
            region: manifest.region().to_owned(),
            groups,
            update: None,
            blocking_budgets: match kube {
                Some(kube) if !to_drain.is_empty() => blockers(kube, &to_drain).await?,
                _ => Vec::new(),
            },
            unmanaged_nodes: survey
                .unmanaged
                .iter()
                .map(|(node, _)| node.name().to_owned())
                .collect(),
            warnings: Vec::new(),
        };
        if manifest.cluster.etcd_members().len() == 1
            && preview.work().any(|group| group.role == Role::ControlPlane)
        {
            let outage =
                "the API will be down while its only member is replaced; running pods carry on";
            preview.warnings.push(outage.to_owned());
        }
        if preview.held_back() > 0 {
            preview.warnings.push(format!(
                "this leaves {} older than {wanted}: workers follow the control plane, and both follow an update; `kedger reconcile cluster --yes` does it all",
                ui::count(preview.held_back(), "instance")
            ));
        }
        if request.options.cloud_only && !preview.is_empty() {
            let risk = "--cloudonly neither drains nor checks health, so expect downtime";
            preview.warnings.push(risk.to_owned());
        }
        preview.warnings.extend(
            preview
                .ensure_possible()
                .err()
                .map(|error| error.to_string()),
        );
        Ok(preview)
    }

    fn work(&self) -> impl Iterator<Item = &GroupPreview> {
        self.groups
            .iter()
            .filter(|group| !group.instances.is_empty())
    }

    fn held_back(&self) -> usize {
        self.groups.iter().map(|group| group.held_back).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.work().next().is_none() && self.update.is_none()
    }

    pub(super) fn ensure_possible(&self) -> Result<()> {
        match self.work().find(|group| group.cannot_launch) {
            Some(GroupPreview { name, .. }) => Err(Error::new(format!(
                "{name} cannot be rolled: its Launch process is suspended, so nothing would replace its instances"
            ))
            .hint("take Launch out of its suspendProcesses and run `kedger update cluster --yes`")),
            None => Ok(()),
        }
    }

    pub fn print(&self) -> Result<()> {
        let rows = self.groups.iter().map(|group| {
            let stale = group.instances.len() + group.held_back;
            let status = if stale == 0 { "Ready" } else { "NeedsUpdate" };
            let counts = [stale, group.up_to_date, group.desired as usize];
            let words = [group.name.clone(), status.to_owned()];
            words
                .into_iter()
                .chain(counts.map(|count| count.to_string()))
                .collect()
        });
        let mut text = plan::heading(&self.cluster, &self.region, self.account.as_deref()) + "\n\n";
        text += &ui::table(&["NAME", "STATUS", "NEEDUPDATE", "READY", "TARGET"], rows)?;
        for (position, group) in self.work().enumerate() {
            writeln!(
                text,
                "\n{}. {}: {}",
                position + 1,
                group.name,
                group.method()
            )?;
            for instance in &group.instances {
                let node = instance
                    .node
                    .iter()
                    .filter(|node| **node != instance.id)
                    .map(String::as_str);
                let notes = node
                    .chain(instance.broken.then_some("broken, so first"))
                    .chain(instance.warm.then_some("warm, so just terminated"));
                let notes: String = notes.map(|note| format!(" ({note})")).collect();
                writeln!(
                    text,
                    "   {}{notes}: {}",
                    instance.id,
                    instance.reasons.join("; ")
                )?;
            }
        }
        for blocker in &self.blocking_budgets {
            writeln!(
                text,
                "\n{}, would block evicting {}",
                blocker.message,
                blocker.pods.join(", ")
            )?;
        }
        if !self.unmanaged_nodes.is_empty() {
            writeln!(
                text,
                "\nUnmanaged, and left alone: {}",
                self.unmanaged_nodes.join(", ")
            )?;
        }
        text += match (self.is_empty(), self.held_back()) {
            (true, 0) => "\nNo rolling-update required.",
            (true, _) => "\nThe upgrade is unfinished, and this roll cannot take it further.",
            (false, _) => "",
        };
        ui::data(text);
        if let Some(update) = &self.update {
            ui::data("\nBetween the control plane and the workers, this is applied:\n");
            update.print_without_nodes(Format::Text)?;
        }
        self.warnings.iter().for_each(ui::warn);
        Ok(())
    }
}

impl GroupPreview {
    fn method(&self) -> String {
        let (surge, unavailable) = (self.max_surge, self.max_unavailable);
        match self.role {
            _ if !self.drain_and_terminate => {
                format!("tainted, with up to {surge} extra; not drained or terminated")
            }
            Role::ControlPlane => "alone, and only while the other members are healthy".to_owned(),
            _ => {
                let canary = if self.up_to_date == 0 {
                    "one canary, then "
                } else {
                    ""
                };
                format!("{canary}up to {surge} extra and {unavailable} unavailable")
            }
        }
    }
}

async fn blockers(kube: &Kube, nodes: &HashSet<String>) -> Result<Vec<Blocker>> {
    let mut budgets: Vec<Budget> = kube.list(BUDGETS).await?;
    budgets.retain(|budget| budget.status.disruptions_allowed <= 0);
    let mut blockers = Vec::new();
    // The API lists by namespace.
    for neighbours in budgets.chunk_by(|a, b| a.metadata.namespace == b.metadata.namespace) {
        let mut pods: Vec<Pod> = kube
            .list(&pods_in(&neighbours[0].metadata.namespace))
            .await?;
        pods.retain(|pod| nodes.contains(&pod.spec.node_name) && !pod.belongs_to_its_node());
        blockers.extend(neighbours.iter().map(|budget| {
            Blocker {
                budget: budget.metadata.full_name(),
                message: drain::describe(budget),
                pods: pods
                    .iter()
                    .filter(|pod| budget.blocks(pod))
                    .map(|pod| pod.metadata.full_name())
                    .collect(),
            }
        }));
    }
    blockers.retain(|blocker| !blocker.pods.is_empty());
    Ok(blockers)
}
