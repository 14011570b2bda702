//! The one way past which a control-plane instance is terminated, short of deleting the cluster.
//! It knows who holds each etcd volume, whether the others have a quorum, and whether there is a backup.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Options, cloud};
use crate::cluster::Role;
use crate::cluster::fleet::{Group, Instance, has_quorum};
use crate::error::{Error, Result};
use crate::kube::{Kube, NODES, SYSTEM_NAMESPACE, Survey, health, is_transient, pods_in};
use crate::ops::backups::{self, Reason};
use crate::ops::members::{Members, Standing};
use crate::ops::{self, Session};
use crate::ui;

/// Where no member serves, etcd is probably down, and the termination is what will mend it.
const DOUBTFUL_BACKUP_PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backup {
    Owed,
    Settled,
    /// Only a leader takes one, so there may be no quorum for a remembership to join.
    Unanswered,
}

pub struct Gate<'a> {
    session: &'a Session,
    pub(super) options: &'a Options,
    backup: Cell<Backup>,
    /// AWS may show these as they were for a while.
    terminated: RefCell<BTreeSet<String>>,
}

impl<'a> Gate<'a> {
    pub fn new(session: &'a Session, options: &'a Options) -> Self {
        let backup = match options.skip_backup {
            true => Backup::Settled,
            false => Backup::Owed,
        };
        Self {
            session,
            options,
            backup: Cell::new(backup),
            terminated: RefCell::default(),
        }
    }

    pub fn owes_backup(&self) -> bool {
        self.backup.get() == Backup::Owed
    }

    /// Once for each command.
    pub async fn back_up(&self) -> Result<()> {
        if !self.owes_backup() {
            return Ok(());
        }
        let looks_down = async || {
            let standings = Members::read(self.session)
                .await?
                .standings(self.session)
                .await?;
            Result::<_>::Ok(standings.values().all(|it| *it < Standing::Ready))
        };
        let patience = match self.options.cloud_only && looks_down().await? {
            true => DOUBTFUL_BACKUP_PATIENCE,
            false => backups::PATIENCE,
        };
        let patience = patience.min(self.options.validation_timeout);
        match backups::take_within(self.session, Reason::BeforeRoll, patience).await {
            Ok(backup) => {
                ui::status(format_args!("Backed etcd up as {}.", backup.id));
                self.backup.set(Backup::Settled);
            }
            Err(error) if self.options.cloud_only => {
                ui::warn(format_args!("going on without a backup: {error}"));
                self.backup.set(Backup::Unanswered);
            }
            Err(error) => return Err(error.hint("--skip-backup goes on without one")),
        }
        Ok(())
    }

    /// Returns once etcd can do without this instance.
    pub async fn clear(&self, id: &str, kube: Option<&Kube>) -> Result<()> {
        let (started, mut is_announced) = (Instant::now(), false);
        loop {
            let objection = match self.standings(id, kube).await {
                Ok(standings) if !runs_member(&standings, id) => return Ok(()),
                Ok(_) if self.owes_backup() => {
                    self.back_up().await?;
                    continue;
                }
                Ok(standings) => self.objection(&standings, id, kube.is_some()),
                Err(error) if kube.is_some() && is_transient(&error) => Some(error.to_string()),
                Err(error) => return Err(error),
            };
            let Some(objection) = objection else {
                return Ok(());
            };
            if started.elapsed() >= self.options.validation_timeout {
                return Err(Error::new(format!("{id} stays, since {objection}")).hint(
                    "mend the other members first: `kedger validate cluster` says what is wrong with them",
                ));
            }
            if !std::mem::replace(&mut is_announced, true) {
                ui::status(format_args!("{id}: waiting: {objection}"));
            }
            sleep(PAUSE).await;
        }
    }

    pub(super) async fn terminate(
        &self,
        (group, instance): (&Group, &Instance),
        kube: Option<&Kube>,
        shrink: bool,
    ) -> Result<()> {
        if group.role == Role::ControlPlane {
            self.clear(&instance.id, kube).await?;
        }
        cloud::terminate(self.session, instance, shrink).await?;
        self.terminated.borrow_mut().insert(instance.id.clone());
        Ok(())
    }

    fn objection(&self, standings: &Standings, id: &str, has_api: bool) -> Option<String> {
        let members = self.session.manifest.cluster.etcd_members().len();
        let is_working =
            standings[id] == Standing::Ready && self.backup.get() != Backup::Unanswered;
        // Where none can finish booting, waiting for that would stop the very roll that mends them.
        let needed = match has_api || is_working {
            true => Standing::Ready,
            false => Standing::Started,
        };
        let others = standings.iter().filter(|(other, _)| *other != id);
        let voters = others.filter(|(_, standing)| **standing >= needed).count();
        (!has_quorum(voters, members)).then(|| {
            format!("only {voters} of etcd's {members} members would be left, which is no quorum")
        })
    }

    /// Of this instance, and of the others that are there to stay. The API knows best who serves.
    async fn standings(&self, id: &str, kube: Option<&Kube>) -> Result<Standings> {
        let members = Members::read(self.session).await?;
        let mut standings = match kube {
            None => members.standings(self.session).await?,
            Some(kube) => {
                let in_doubt = members.holders().map(|it| (it.clone(), Standing::Started));
                let serving = self.serving(kube).await?.into_iter();
                in_doubt
                    .chain(serving.map(|it| (it, Standing::Ready)))
                    .collect()
            }
        };
        let terminated = self.terminated.borrow();
        standings.retain(|other, _| {
            other == id || !(members.leaving.contains(other) || terminated.contains(other))
        });
        Ok(standings)
    }

    async fn serving(&self, kube: &Kube) -> Result<Vec<String>> {
        let system_pods = pods_in(SYSTEM_NAMESPACE);
        let (fleet, nodes, pods) = tokio::try_join!(
            ops::fleet::read(self.session),
            kube.list(NODES),
            kube.list(&system_pods)
        )?;
        let survey = Survey::new(fleet, self.session.manifest.region(), nodes, pods);
        let instances = survey.fleet.instances().map(|(_, instance)| instance);
        let serving = instances.filter(|instance| health::runs_etcd(&survey, instance));
        Ok(serving.map(|instance| instance.id.clone()).collect())
    }
}

/// By instance id.
type Standings = BTreeMap<String, Standing>;

fn runs_member(standings: &Standings, id: &str) -> bool {
    standings.get(id) >= Some(&Standing::Started)
}
