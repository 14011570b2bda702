//! Undoes an unfinished roll: our taints and cordons come off, and detached instances go back.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tokio::time::{Instant, sleep};

use super::driver::LONGEST_PAUSE;
use super::evacuate::Balancers;
use super::observe::{Observation, Observer};
use super::targets::ensure_ours;
use super::{Gate, Request, cloud, retire};
use crate::aws::During;
use crate::cluster::fleet::{Fleet, Group, Instance};
use crate::cluster::instance::Membership;
use crate::cluster::names::DETACHED_TAG;
use crate::error::{Context, Error, Result};
use crate::kube::{Survey, marks};
use crate::ops::Session;
use crate::ui;

/// On an instance that is going back: its group's sizes before, as `<desired>/<max>`.
/// Attaching raises both for a while, and a killed run must not leave them so.
const SIZES_TAG: &str = "kedger.io/restore-sizes";

pub(super) fn ensure_none_unfinished(fleet: &Fleet) -> Result<()> {
    match fleet
        .groups
        .iter()
        .find(|group| recorded_sizes(group).is_some())
    {
        Some(group) => Err(Error::new(format!(
            "undoing the surge of {} was interrupted",
            group.name
        ))
        .hint("finish it with `kedger rolling-update cluster --abort --yes`")),
        None => Ok(()),
    }
}

fn recorded_sizes(group: &Group) -> Option<(u32, u32)> {
    let mut records = group
        .instances
        .iter()
        .filter_map(|instance| instance.tags.get(SIZES_TAG));
    let (desired, max) = records.next()?.split_once('/')?;
    Some((desired.parse().ok()?, max.parse().ok()?))
}

fn was_surged(instance: &Instance) -> bool {
    instance.tags.contains_key(DETACHED_TAG) && !instance.is_standby_or_terminating()
}

/// Lists what there is to undo, and with `yes` undoes it. Returns whether there was anything.
pub async fn abort(session: &Session, request: &Request, yes: bool) -> Result<bool> {
    let mut undo = Undo {
        session,
        request,
        observer: Observer::new(session, request).await?,
        refused: BTreeMap::new(),
    };
    let survey = undo.survey().await?;
    let in_scope = |group: &Group| request.scope.includes(&group.name, group.role);
    let ours = || {
        let instances = survey.fleet.instances();
        instances
            .filter(|(group, instance)| in_scope(group) && ensure_ours(session, instance).is_ok())
    };
    ui::data(format_args!("{}\n", session.heading()));
    let mut found = false;
    for (group, instance) in ours() {
        let node = survey.node(instance);
        let chores = [
            (node.is_some_and(marks::is_tainted), "untaint"),
            (node.is_some_and(marks::is_cordoned_by_us), "uncordon"),
            (
                was_surged(instance),
                "return to its group, in place of the newest or an unready member",
            ),
        ];
        let chores: Vec<&str> = chores
            .iter()
            .filter(|chore| chore.0)
            .map(|chore| chore.1)
            .collect();
        if !chores.is_empty() {
            ui::data(format_args!(
                "{}: {}: {}",
                group.name,
                instance.id,
                chores.join(", ")
            ));
            found = true;
        }
    }
    let mut surged: Vec<&Group> = ours()
        .filter(|(_, instance)| was_surged(instance))
        .map(|(group, _)| group)
        .collect();
    surged.dedup_by_key(|group| &group.name);
    let mut displaced = BTreeMap::new();
    for group in surged {
        let ids = undo.displaced(&survey, group);
        for id in &ids {
            ui::data(format_args!("{}: {id}: drain and terminate", group.name));
        }
        displaced.insert(&group.name, ids);
    }
    if !yes {
        return Ok(found);
    }
    for (group, instance) in ours() {
        let Some((kube, node)) = undo.observer.kube.as_ref().zip(survey.node(instance)) else {
            continue;
        };
        if marks::is_cordoned_by_us(node) && instance.is(Membership::Member) {
            Balancers::of(session, group, instance).rejoin().await?;
        }
        if marks::is_cordoned_by_us(node) || marks::is_tainted(node) {
            marks::clear(kube, node).await?;
        }
    }
    if let Some(kube) = &undo.observer.kube {
        cloud::remove_dead_nodes(session, kube, survey.left_by_a_roll()).await?;
    }
    for (name, ids) in displaced {
        undo.surge(name, ids).await.context(name)?;
    }
    if undo.refused.is_empty() {
        return Ok(found);
    }
    let lines = undo
        .refused
        .iter()
        .map(|(id, why)| format!("\n  {id}: {why}"));
    Err(Error::new(format!(
        "all is undone but that these stay detached, and running:{}",
        String::from_iter(lines)
    ))
    .hint("`kedger rolling-update cluster --yes` drains and terminates them"))
}

struct Undo<'a> {
    session: &'a Session,
    request: &'a Request,
    observer: Observer<'a>,
    /// By id, those that AWS will not attach: their zone has left the group, or their image is gone.
    refused: BTreeMap<String, Error>,
}

impl Undo<'_> {
    async fn survey(&mut self) -> Result<Survey> {
        match self.observer.look(|_| {}).await? {
            Observation::Whole(survey) => Ok(survey),
            Observation::ApiAway(_, error) => {
                Err(error.hint("--cloudonly undoes only the surge, without draining"))
            }
        }
    }

    /// Looks until none of the group's surged instances is in transit.
    async fn settled(
        &mut self,
        name: &str,
        in_transit: fn(&Instance) -> bool,
    ) -> Result<(Survey, Group)> {
        let started = Instant::now();
        loop {
            let survey = self.survey().await?;
            let group = survey.fleet.groups.iter().find(|group| group.name == name);
            let group = group.context("its auto scaling group is gone")?.clone();
            match self.surged(&group).find(|instance| in_transit(instance)) {
                None => {}
                Some(slow) if started.elapsed() >= self.request.options.validation_timeout => {
                    return Err(Error::new(format!("AWS is still moving {}", slow.id))
                        .hint("run this again"));
                }
                Some(_) => {
                    sleep(LONGEST_PAUSE).await;
                    continue;
                }
            }
            return Ok((survey, group));
        }
    }

    fn surged<'a>(&self, group: &'a Group) -> std::vec::IntoIter<&'a Instance> {
        let is_ours = |instance: &&Instance| {
            was_surged(instance)
                && ensure_ours(self.session, instance).is_ok()
                && !self.refused.contains_key(&instance.id)
        };
        Vec::from_iter(group.instances.iter().filter(is_ours)).into_iter()
    }

    /// The members that make room for those that return: the unready first, then the newest.
    fn displaced(&self, survey: &Survey, group: &Group) -> Vec<String> {
        let mut others = Vec::from_iter(group.members().filter(|it| !was_surged(it)));
        let is_ready = |instance| survey.node(instance).is_some_and(|node| node.is_ready());
        others.sort_by_key(|instance| (is_ready(instance), Reverse(instance.launched_at)));
        let desired = recorded_sizes(group).map_or(group.desired_capacity, |(desired, _)| desired);
        let returning = self.surged(group).count();
        // An autoscaler may have added more since.
        let surplus = (others.len() + returning).saturating_sub(desired as usize);
        let displaced = others.into_iter().take(surplus.min(returning));
        displaced.map(|instance| instance.id.clone()).collect()
    }

    async fn surge(&mut self, name: &str, mut ids: Vec<String>) -> Result<()> {
        let session = self.session;
        let is_detaching = |instance: &Instance| {
            instance.is(Membership::Detached) && instance.lifecycle_state.is_some()
        };
        let (_, group) = self.settled(name, is_detaching).await?;
        let (desired, max) =
            recorded_sizes(&group).unwrap_or((group.desired_capacity, group.max_size));
        let outside: Vec<&Instance> = self
            .surged(&group)
            .filter(|found| found.lifecycle_state.is_none())
            .collect();
        for instance in &outside {
            cloud::tag(session, instance, SIZES_TAG, &format!("{desired}/{max}")).await?;
        }
        let needed = group.desired_capacity + outside.len() as u32;
        if needed > group.max_size {
            resize(session, &group, None, needed).await?;
        }
        for instance in &outside {
            let request = session
                .aws
                .autoscaling()
                .attach_instances()
                .instance_ids(&instance.id);
            let request = request.auto_scaling_group_name(&group.auto_scaling_group);
            match request.send().await.during("autoscaling:AttachInstances") {
                // The repeat of a call whose reply was lost is refused too.
                Err(error) if error.has_code("ValidationError") => {
                    if cloud::is_leaving(session, instance).await? {
                        self.refused.insert(instance.id.clone(), error);
                    }
                }
                outcome => drop(outcome?),
            }
        }

        let (survey, group) = self
            .settled(name, |instance| instance.lifecycle_state.is_none())
            .await?;
        // One that AWS refused needs no room.
        let surplus = group.members().count().saturating_sub(desired as usize);
        ids.truncate(surplus.min(self.surged(&group).count()));
        let gate = Gate::new(session, &self.request.options);
        retire::shed(session, &gate, self.observer.kube.as_ref(), &survey, &ids).await?;
        // Lowering it below the members that remain would have AWS terminate some undrained.
        let (_, group) = self.settled(name, |_| false).await?;
        let staying = group.members().filter(|member| !ids.contains(&member.id));
        let remaining = desired.max(staying.count() as u32);
        resize(session, &group, Some(remaining), max.max(remaining)).await?;
        for instance in self.surged(&group) {
            cloud::untag(session, instance, &[DETACHED_TAG, SIZES_TAG]).await?;
        }
        for instance in outside
            .iter()
            .filter(|it| self.refused.contains_key(&it.id))
        {
            cloud::untag(session, instance, &[SIZES_TAG]).await?;
        }
        Ok(())
    }
}

async fn resize(session: &Session, group: &Group, desired: Option<u32>, max: u32) -> Result<()> {
    let request = session.aws.autoscaling().update_auto_scaling_group();
    request
        .auto_scaling_group_name(&group.auto_scaling_group)
        .set_desired_capacity(desired.map(|count| count as i32))
        .max_size(max as i32)
        .send()
        .await
        .during("autoscaling:UpdateAutoScalingGroup")
        .map(drop)
}
