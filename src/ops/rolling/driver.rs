//! The roll's loop. It decides nothing: it observes, carries out the decision, and keeps the time.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::evacuate::Evacuation;
use super::observe::{Observation, Observer};
use super::preview::Preview;
use super::targets::Targets;
use super::view::{CONFIRMING_PAUSE, Memory};
use super::{Gate, Request, abort, cloud};
use crate::cluster::Role;
use crate::cluster::fleet::{Group, Instance};
use crate::error::{Context, Error, Result};
use crate::kube::health::Finding;
use crate::kube::{Survey, diagnose, is_transient, marks};
use crate::ops::members::{Members, Standing};
use crate::ops::{Lock, Session};
use crate::roll::decide::{Action, Health, Pool, Stage, decide};
use crate::ui::{self, Progress};

const RESUME: &str = "run this again to go on, or undo its taints, cordons and surge with `kedger rolling-update cluster --abort --yes`";
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Shows the preview, then replaces what it listed. Any moment is safe to stop at.
pub async fn roll(
    session: &mut Session,
    lock: &Lock,
    request: &Request,
    show: impl FnOnce(&Preview) -> Result<()>,
) -> Result<()> {
    let mut run = lock.interruptible(Run::new(session, request)).await?;
    let survey = lock.interruptible(run.survey()).await?;
    abort::ensure_none_unfinished(&survey.fleet)?;
    let kube = run.observer.kube.as_ref();
    let (preview, mut targets, upgrade) = lock
        .interruptible(Preview::new(session, request, kube, &survey))
        .await?;
    show(&preview)?;
    preview.ensure_possible()?;
    let started = Instant::now();
    let mut workers = Targets::new();
    if upgrade.is_some() {
        let instances = survey.fleet.instances();
        let of_workers = instances.filter(|(group, _)| group.role == Role::Node);
        workers.extend(of_workers.filter_map(|(_, it)| targets.remove_entry(&it.id)));
    }
    let mut replaced = run.replace(lock, survey, targets).await?;
    if let Some(upgrade) = upgrade {
        upgrade.apply(session, lock).await?;
        let mut run = lock.interruptible(Run::new(session, request)).await?;
        let survey = lock.interruptible(run.survey()).await?;
        replaced += run.replace(lock, survey, workers).await?;
    }
    if replaced > 0 {
        ui::status(format_args!(
            "Replaced {} in {}.",
            ui::count(replaced, "instance"),
            rounded(started.elapsed())
        ));
    }
    Ok(())
}

struct Run<'a> {
    session: &'a Session,
    request: &'a Request,
    observer: Observer<'a>,
    memory: Memory,
    drains: JoinSet<Result<String>>,
    /// By group.
    waits: HashMap<String, Wait>,
    resting_until: Instant,
    /// An instance was terminated since the user was last asked.
    may_ask: bool,
    gate: Gate<'a>,
    ready_rememberships: usize,
    started: Instant,
}

struct Wait {
    since: Instant,
    said: String,
}

impl<'a> Run<'a> {
    async fn new(session: &'a Session, request: &'a Request) -> Result<Self> {
        Ok(Self {
            session,
            request,
            observer: Observer::new(session, request).await?,
            memory: Memory::default(),
            drains: JoinSet::new(),
            waits: HashMap::new(),
            resting_until: Instant::now(),
            may_ask: false,
            ready_rememberships: 0,
            gate: Gate::new(session, &request.options),
            started: Instant::now(),
        })
    }

    /// Returns how many it terminated.
    async fn replace(mut self, lock: &Lock, survey: Survey, targets: Targets) -> Result<usize> {
        self.memory = Memory::new(&survey, targets, self.observer.kube.is_some());
        self.started = Instant::now();
        let finished = lock.interruptible(self.finish(survey)).await;
        finished.map_err(|error| error.hint(RESUME))?;
        Ok(self.memory.terminated.len())
    }

    async fn finish(&mut self, mut survey: Survey) -> Result<()> {
        let progress = Progress::bar(self.memory.targets.len());
        let options = &self.request.options;
        let mut pause = SHORTEST_PAUSE;
        let mut done_at = None;
        loop {
            let nodes_linger = self.remove_dead_nodes(&survey).await?;
            self.note_lagging(&survey).await?;
            let view = self
                .memory
                .view(&self.session.manifest, self.request, &survey);
            let decision = decide(&view);
            // A lifecycle hook can keep an instance for long; the cloud controller then removes its Node.
            if decision.active.is_empty()
                && (!nodes_linger
                    || done_at.get_or_insert_with(Instant::now).elapsed()
                        >= options.validation_timeout)
            {
                return Ok(());
            }
            let active = || decision.active.iter().map(|&index| &view.pools[index]);
            self.memory.engaged = active().map(|pool| pool.name.clone()).collect();
            let left = view.pools.iter().flat_map(Pool::old).count();
            let machines = view.pools.iter().flat_map(|pool| &pool.machines);
            self.ready_rememberships = machines
                .filter(|machine| !machine.inherited && machine.health == Health::Ready)
                .count();
            progress.set_position(self.memory.targets.len() - left);
            progress.set_message(self.estimate(left));

            let instances: HashMap<&str, (&Group, &Instance)> = survey
                .fleet
                .instances()
                .map(|found| (&*found.1.id, found))
                .collect();
            let mut moved = false;
            for step in &decision.steps {
                let (group, instance) = instances[&*step.machine.id];
                let starts_another = matches!(step.action, Action::Detach | Action::Drain);
                if starts_another && Instant::now() < self.resting_until {
                    self.waits.remove(&group.name);
                } else if starts_another && std::mem::take(&mut self.may_ask) {
                    let (id, cluster) = (&instance.id, self.session.described());
                    ask(format!("Go on with {id} of {}, in {cluster}?", group.name)).await?;
                    // The answer may have taken long, so look again before acting.
                    self.waits.clear();
                    moved = true;
                    break;
                } else if group.role == Role::ControlPlane
                    && starts_another
                    && self.gate.owes_backup()
                {
                    self.gate.back_up().await?;
                    self.waits.clear();
                    moved = true;
                    break;
                } else if self.act(&survey, group, instance, step.action).await? {
                    self.waits.remove(&group.name);
                    moved = true;
                }
            }
            for pool in active() {
                self.keep_time(&survey, pool).await?;
            }

            pause = if moved {
                SHORTEST_PAUSE
            } else if self
                .memory
                .is_confirming(self.request.checks.validate_count)
            {
                CONFIRMING_PAUSE
            } else {
                (pause * 2).min(LONGEST_PAUSE)
            };
            tokio::select! {
                Some(drained) = self.drains.join_next() => self.note_drained(drained??),
                () = sleep(pause) => {}
            }
            survey = self.survey().await?;
            while let Some(drained) = self.drains.try_join_next() {
                self.note_drained(drained??);
            }
        }
    }

    /// Without the API, a member that is down looks like any other, and must go before those that serve.
    async fn note_lagging(&mut self, survey: &Survey) -> Result<()> {
        let old = survey.fleet.instances().filter(|(group, instance)| {
            group.role == Role::ControlPlane && self.memory.targets.contains_key(&instance.id)
        });
        let old = Vec::from_iter(old.map(|(_, instance)| &instance.id));
        if self.observer.kube.is_some() || old.is_empty() {
            return Ok(());
        }
        let standings = Members::read(self.session)
            .await?
            .standings(self.session)
            .await?;
        let standing = |id: &String| standings.get(id).copied();
        let least = old.iter().map(|id| standing(id)).min().flatten();
        let lags = |id: &&String| standing(id) == least && least != Some(Standing::Ready);
        self.memory.lagging = old.into_iter().filter(lags).cloned().collect();
        Ok(())
    }

    fn note_drained(&mut self, id: String) {
        self.memory.stages.insert(id, Stage::Drained);
    }

    /// Looks until the API answers.
    async fn survey(&mut self) -> Result<Survey> {
        let since = Instant::now();
        let mut pause = SHORTEST_PAUSE;
        loop {
            let (survey, error) = match self
                .observer
                .look(|fleet| self.memory.correct(fleet))
                .await?
            {
                Observation::Whole(survey) => return Ok(survey),
                Observation::ApiAway(survey, error) => (survey, error),
            };
            if since.elapsed() >= self.request.options.validation_timeout {
                let mut suspects = diagnose::control_plane(&survey.fleet);
                diagnose::explain(&self.session.aws, &survey.fleet, &mut suspects).await;
                let error =
                    Error::new(format!("{error}\n{}", diagnose::details(&suspects)).trim_end());
                return Err(error.hint(
                    "--cloudonly replaces instances without the API, and without draining them",
                ));
            }
            if pause == SHORTEST_PAUSE {
                ui::status(format_args!("Waiting: {error}"));
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
            sleep(pause).await;
        }
    }

    /// Returns whether the roll got further.
    async fn act(
        &mut self,
        survey: &Survey,
        group: &Group,
        instance: &Instance,
        action: Action,
    ) -> Result<bool> {
        let (session, id, name) = (self.session, &instance.id, &group.name);
        let on_api = self.observer.kube.as_ref().zip(survey.node(instance));
        let outcome = match (action, on_api) {
            (Action::Taint, None) => Ok(()),
            (Action::Taint, Some((kube, node))) => match marks::taint(kube, node).await {
                Err(error) if is_transient(&error) => return Ok(false),
                outcome => outcome,
            },
            (Action::Detach, _) => cloud::detach(session, group, instance).await.map(|()| {
                self.memory.detached.insert(id.clone());
                ui::status(format_args!(
                    "{name}: detached {id}, so that its remembership starts"
                ));
            }),
            (Action::Drain, None) => {
                self.note_drained(id.clone());
                Ok(())
            }
            (Action::Drain, Some((kube, node))) => {
                ui::status(format_args!("{name}: draining {}", node.name()));
                let evacuation = Evacuation::new(session, kube, group, instance, node);
                let (id, options) = (id.clone(), self.request.options.clone());
                self.memory.stages.insert(id.clone(), Stage::Draining);
                self.drains
                    .spawn(async move { evacuation.run(&options).await.map(|()| id) });
                Ok(())
            }
            (Action::Terminate, _) => self
                .gate
                .terminate((group, instance), self.observer.kube.as_ref(), false)
                .await
                .map(|()| {
                    self.memory.terminated.insert(id.clone());
                    let (done, all) = (self.memory.terminated.len(), self.memory.targets.len());
                    let estimate = self.estimate(all - done);
                    ui::status(
                        format!("{name}: terminated {id} ({done} of {all}) {estimate}").trim_end(),
                    );
                    self.resting_until = Instant::now() + self.request.pace.interval(group.role);
                    self.may_ask = self.request.pace.interactive;
                }),
        };
        match outcome {
            Err(error) if cloud::is_outdated(&error) => {
                self.say_waiting(name, format!("{id} to settle: {error}"));
                Ok(false)
            }
            outcome => outcome.map(|()| true).context(id),
        }
    }

    /// Says what a group is waiting for, and gives up when it has not moved for too long.
    async fn keep_time(&mut self, survey: &Survey, pool: &Pool) -> Result<()> {
        let stage = |id| self.memory.stages.get(id);
        if pool
            .old()
            .any(|machine| stage(&machine.id) == Some(&Stage::Draining))
        {
            self.waits.remove(&pool.name);
            return Ok(());
        }
        let (waivable, mut obstacles): (Vec<_>, Vec<Finding>) =
            self.memory.obstacles(survey, pool).into_iter().unzip();
        let first = obstacles.first().map(|first| first.message.clone());
        let waited = self.say_waiting(&pool.name, first.unwrap_or_default());
        let options = &self.request.options;
        if waited < options.validation_timeout {
            return Ok(());
        }
        let limit = humantime::format_duration(options.validation_timeout);
        let mut report = format!("{} could not go on for {limit}", pool.name);
        if pool.role == Role::ControlPlane {
            report +=
                "; a member is replaced only while the others are healthy and keep etcd's quorum";
        }
        report.extend(
            obstacles
                .iter()
                .map(|obstacle| format!("\n  {}", obstacle.message)),
        );
        let waived = self.memory.waived.len();
        if !self.request.checks.fail_on_validate_error {
            self.memory.waived.extend(waivable.into_iter().flatten());
        }
        if self.memory.waived.len() > waived {
            ui::warn(report);
            self.waits.remove(&pool.name);
            return Ok(());
        }
        diagnose::explain(&self.session.aws, &survey.fleet, &mut obstacles).await;
        Err(Error::new(
            format!("{report}\n{}", diagnose::details(&obstacles)).trim_end(),
        ))
    }

    /// Speaks only when the reason changes. Returns how long the group has been waiting.
    fn say_waiting(&mut self, group: &str, reason: String) -> Duration {
        let wait = self.waits.entry(group.to_owned()).or_insert_with(|| Wait {
            since: Instant::now(),
            said: String::new(),
        });
        if !reason.is_empty() && wait.said != reason {
            ui::status(format_args!("{group}: waiting: {reason}"));
            wait.said = reason;
        }
        wait.since.elapsed()
    }

    /// Also finishes the job of a run that was killed after terminating. Returns whether any of ours remain.
    async fn remove_dead_nodes(&self, survey: &Survey) -> Result<bool> {
        let Some(kube) = &self.observer.kube else {
            return Ok(false);
        };
        match cloud::remove_dead_nodes(self.session, kube, survey.left_by_a_roll()).await {
            Ok(alive) => Ok(alive
                .into_iter()
                .filter_map(crate::kube::instance_id)
                .any(|id| self.memory.terminated.contains(id))),
            Err(error) if is_transient(&error) => Ok(true),
            Err(error) => Err(error),
        }
    }

    fn estimate(&self, left: usize) -> String {
        // An instance that is gone took its full time only once its remembership is ready.
        match (self.memory.targets.len() - left).min(self.ready_rememberships) {
            done if done == 0 || left == 0 => String::new(),
            done => {
                let time = self.started.elapsed().mul_f64(left as f64 / done as f64);
                format!("about {} left", rounded(time))
            }
        }
    }
}

fn rounded(time: Duration) -> humantime::FormattedDuration {
    let seconds = time.as_secs();
    let unit = if seconds < 600 { 1 } else { 60 };
    humantime::format_duration(Duration::from_secs(seconds / unit * unit))
}

/// Reads on a thread of its own, so that the lease is renewed and Ctrl-C heard meanwhile.
async fn ask(question: String) -> Result<()> {
    let (send, answer) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || send.send(ui::confirm(question)));
    match answer.await?? {
        true => Ok(()),
        false => Err(Error::new("stopped at your request")),
    }
}
