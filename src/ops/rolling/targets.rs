//! Which instances a roll replaces, and why.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::upgrade::Upgrade;
use crate::cluster::Role;
use crate::cluster::fleet::{Group, Instance};
use crate::cluster::instance::Membership;
use crate::cluster::names::{self, DETACHED_TAG, ID_TAG};
use crate::error::{Error, Result};
use crate::kube::{Node, Survey, health, marks};
use crate::ops::Session;
use crate::spec::Manifest;
use crate::ui;

/// The reasons, by instance id. Fixed when a run starts, so that it does what its preview showed.
pub type Targets = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Empty means all.
    pub groups: Vec<String>,
    /// Empty means all.
    pub roles: Vec<Role>,
    pub force: bool,
    /// Replaces this one, stale or not, and no other.
    pub instance: Option<Single>,
}

#[derive(Debug, Clone)]
pub struct Single {
    /// An instance's id or its Node's name.
    pub name: String,
    pub surge: bool,
}

impl Scope {
    pub fn check(&self, manifest: &Manifest) -> Result<()> {
        let Some(unknown) = self
            .groups
            .iter()
            .find(|name| manifest.group(name).is_none())
        else {
            return Ok(());
        };
        let known: Vec<&str> = manifest.groups.iter().map(|group| &*group.name).collect();
        Err(
            Error::new(format!("there is no instance group {unknown:?}"))
                .hint(format!("the groups are {}", known.join(", "))),
        )
    }

    pub(super) fn includes(&self, name: &str, role: Role) -> bool {
        (self.groups.is_empty() || self.groups.iter().any(|wanted| wanted == name))
            && (self.roles.is_empty() || self.roles.contains(&role))
    }

    /// Whether the whole group is being looked at.
    pub(super) fn lists(&self, group: &Group) -> bool {
        self.instance.is_none() && self.includes(&group.name, group.role)
    }

    pub(super) fn targets(
        &self,
        session: &Session,
        survey: &Survey,
        upgrade: Option<&Upgrade>,
    ) -> Result<Targets> {
        if let Some(single) = &self.instance {
            let instance = find(session, survey, &single.name)?;
            return Ok(Targets::from([(
                instance.id.clone(),
                vec!["requested".to_owned()],
            )]));
        }
        let now = Timestamp::now();
        let mut targets = Targets::new();
        for (group, instance) in survey.fleet.instances() {
            if !self.includes(&group.name, group.role)
                || session.manifest.group(&group.name).is_none()
                || instance.is_standby_or_terminating()
                || is_stray(instance)
            {
                continue;
            }
            if survey.node(instance).is_some_and(marks::is_retiring) {
                // A roll takes every cordoned node further at once.
                return Err(Error::new(format!("removing instances of {} was interrupted, and they are still cordoned", group.name))
                    .hint("run that `delete ig` or `update cluster` again, or uncordon them with `kedger rolling-update cluster --abort --yes`"));
            }
            let mut reasons = reasons(group, instance, survey.node(instance), now);
            let coming = upgrade.filter(|it| it.reaches(group)).map(|it| &it.to);
            reasons.extend(instance.upgrade_reason(coming));
            if reasons.is_empty() && self.force {
                reasons.push("--force".to_owned());
            }
            if reasons.is_empty() {
                continue;
            }
            match ensure_ours(session, instance) {
                Ok(()) => drop(targets.insert(instance.id.clone(), reasons)),
                Err(foreign) => ui::warn(foreign),
            }
        }
        Ok(targets)
    }
}

/// Outside its group, and not by a roll's doing: detached by hand, or too new for the group's listing.
fn is_stray(instance: &Instance) -> bool {
    instance.is(Membership::Detached) && !instance.tags.contains_key(DETACHED_TAG)
}

fn find<'a>(session: &Session, survey: &'a Survey, name: &str) -> Result<&'a Instance> {
    let mut instances = survey.fleet.instances().map(|(_, instance)| instance);
    let found = instances.find(|instance| {
        instance.id == name
            || survey
                .node(instance)
                .map_or(&*instance.node_name, Node::name)
                == name
    });
    let Some(instance) = found else {
        let unmanaged = survey
            .unmanaged
            .iter()
            .find(|(node, _)| node.name() == name);
        return Err(Error::new(match unmanaged {
            Some((_, kind)) => format!("node {name} is unmanaged: it is {}", kind.describe()),
            None => format!("{name} is no instance or node of {}", session.manifest.name),
        })
        .hint("`kedger get instances` lists the cluster's own"));
    };
    if instance.is_standby_or_terminating() {
        let state = instance.lifecycle_state.as_deref().unwrap_or_default();
        return Err(Error::new(format!(
            "{name} is in state {state} in its auto scaling group"
        )));
    }
    ensure_ours(session, instance)?;
    Ok(instance)
}

/// Being in one of our groups is not enough: anyone can attach an instance.
pub fn ensure_ours(session: &Session, instance: &Instance) -> Result<()> {
    let cluster_tag = names::cluster_tag(&session.manifest.name);
    let why = if instance.tags.get(ID_TAG) != Some(&session.state.id) {
        format!("its {ID_TAG} tag is not this cluster's")
    } else if instance
        .tags
        .get(&cluster_tag)
        .is_some_and(|value| value != "owned")
    {
        format!("its {cluster_tag} tag is not `owned`")
    } else {
        return Ok(());
    };
    Err(Error::new(format!("{} is left alone: {why}", instance.id)))
}

/// Why an instance needs replacing. Empty if it does not.
pub fn reasons(
    group: &Group,
    instance: &Instance,
    node: Option<&Node>,
    now: Timestamp,
) -> Vec<String> {
    let mut reasons = instance.stale.clone();
    let end = health::certificate_end(instance, node);
    if group.role != Role::Bastion && health::is_due(end, now) {
        reasons.push(format!(
            "its certificates last until {}",
            end.strftime("%F")
        ));
    }
    if node.is_some_and(|node| node.metadata.annotations.contains_key(marks::NEEDS_UPDATE)) {
        reasons.push(format!("annotated {}", marks::NEEDS_UPDATE));
    }
    let left_over = if instance.is(Membership::Detached) && !is_stray(instance) {
        Some("detached")
    } else if node.is_some_and(marks::is_cordoned_by_us) {
        Some("cordoned")
    } else {
        node.is_some_and(marks::is_tainted).then_some("tainted")
    };
    reasons.extend(left_over.map(|how| format!("{how} by an unfinished roll")));
    reasons
}
