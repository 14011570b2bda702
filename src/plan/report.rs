//! A plan as users see it. Text, Markdown, JSON and plan files all come from this one value.

use semver::Version;
use serde::{Deserialize, Serialize};

use super::spec_changes::{SECRET, SpecChange};
use super::{Action, Change, Kept, NodeEffect, Plan, Why};
use crate::cluster::protocol;
use crate::node::{self, addons};
use crate::resources::{FieldChange, Found, Key, Kind};
use crate::spec::secrets::without_logins;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub cluster: String,
    pub account: String,
    pub region: String,
    pub summary: Summary,
    /// The documents that the apply stores or removes.
    pub spec: Vec<SpecChange>,
    pub changes: Vec<ShownChange>,
    pub kept: Vec<ShownKept>,
    #[serde(default)]
    pub foreign: Vec<ShownForeign>,
    /// The spec's Kubernetes version, while an instance runs an older one.
    #[serde(default)]
    pub unfinished_upgrade: Option<Version>,
    #[serde(skip)]
    pub(super) left_out: usize,
    pub notes: Vec<String>,
    pub nodes: Vec<NodeEffect>,
}

/// Rules and policies that someone else has put on a resource of ours.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShownForeign {
    pub kind: Kind,
    pub name: String,
    pub entries: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub create: usize,
    pub update: usize,
    pub delete: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShownChange {
    pub action: Action,
    pub kind: Kind,
    pub name: String,
    pub id: Option<String>,
    /// Whether it holds something that cannot be made again.
    pub data: bool,
    pub fields: Vec<FieldChange>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShownKept {
    pub kind: Kind,
    pub name: String,
    pub id: Option<String>,
    pub reason: String,
    /// Whether something that is not the cluster's is in the way.
    pub blocked: bool,
    /// Those things, if they use this resource itself.
    #[serde(default)]
    pub blockers: Vec<String>,
}

fn redacted(key: &Key, text: &str) -> String {
    let has_node_files = key.kind.traits().has_node_files;
    without_logins(&match has_node_files {
        false => text.to_owned(),
        true if key.name == protocol::ADDONS => addons::redacted(text),
        true => node::redacted(text),
    })
}

fn shown_field(key: &Key, change: &FieldChange) -> FieldChange {
    if !change.multiline {
        return change.clone();
    }
    let [old, new] =
        [&change.old, &change.new].map(|text| text.as_deref().map(|text| redacted(key, text)));
    if old == new {
        return FieldChange {
            old: Some(SECRET.to_owned()),
            new: Some(SECRET.to_owned()),
            multiline: false,
            ..change.clone()
        };
    }
    FieldChange {
        old,
        new,
        ..change.clone()
    }
}

impl ShownChange {
    fn of(change: &Change) -> Self {
        let key = change.key();
        Self {
            action: change.action(),
            kind: key.kind,
            name: key.name.clone(),
            id: change.found().and_then(Found::shown_id).map(str::to_owned),
            data: key.kind.traits().holds_data,
            fields: change
                .diff
                .0
                .iter()
                .map(|field| shown_field(key, field))
                .collect(),
        }
    }
}

impl ShownKept {
    fn of(kept: &Kept) -> Self {
        let Kept { found, why } = kept;
        Self {
            kind: found.key.kind,
            name: found.key.name.clone(),
            id: found.shown_id().map(str::to_owned),
            reason: kept.reason(),
            blocked: why.is_blocked(),
            blockers: match why {
                Why::Blocked(blockers) => blockers.clone(),
                _ => Vec::new(),
            },
        }
    }
}

impl Report {
    pub fn new(plan: &Plan, cluster: &str, account: &str, region: &str) -> Self {
        let mut changes: Vec<&Change> = plan.changes.iter().collect();
        changes.sort_by_key(|change| (change.action(), change.key()));
        let count = |action| {
            changes
                .iter()
                .filter(|change| change.action() == action)
                .count()
        };
        Self {
            cluster: cluster.to_owned(),
            account: account.to_owned(),
            region: region.to_owned(),
            summary: Summary {
                create: count(Action::Create),
                update: count(Action::Update),
                delete: count(Action::Delete),
            },
            spec: Vec::new(),
            changes: changes
                .iter()
                .map(|change| ShownChange::of(change))
                .collect(),
            kept: plan.kept.iter().map(ShownKept::of).collect(),
            foreign: (plan.foreign.iter())
                .map(|(found, entries)| ShownForeign {
                    kind: found.key.kind,
                    name: found.key.name.clone(),
                    entries: entries.iter().cloned().collect(),
                })
                .collect(),
            unfinished_upgrade: plan.unfinished_upgrade.clone(),
            left_out: plan.left_out,
            notes: plan.notes.clone(),
            nodes: plan.nodes.clone(),
        }
    }
}
