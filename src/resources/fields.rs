//! How a resource describes itself, and how two descriptions are compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::reference::{Ids, Ref, Text};
use crate::cluster::names::{CLUSTER_TAG_PREFIX, ID_TAG, LEGACY_CLUSTER_TAG, NAME_TAG};

/// A field that we manage. Its id is in states, plan files and JSON, so it never changes.
/// One that no code refers to can be given as its id alone.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    id: &'static str,
    is_immutable: bool,
    action: Option<(&'static str, Needed)>,
}

/// When giving a field its value is sure to need an IAM action.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needed {
    Always,
    /// Where it had none.
    ToAdd,
    /// On a resource that exists.
    ToUpdate,
}

impl Field {
    pub const TAG: Self = Self::new("tag");
    pub const INSTANCE_TAG: Self = Self::new("instanceTag");

    pub const fn new(id: &'static str) -> Self {
        Self {
            id,
            is_immutable: false,
            action: None,
        }
    }

    /// A plan refuses to change it.
    pub const fn immutable(id: &'static str) -> Self {
        Self {
            is_immutable: true,
            ..Self::new(id)
        }
    }

    pub const fn needs(mut self, action: &'static str, when: Needed) -> Self {
        self.action = Some((action, when));
        self
    }
}

impl From<&'static str> for Field {
    fn from(id: &'static str) -> Self {
        Self::new(id)
    }
}

/// Whether every resource of ours has this tag. Those are never removed, so need not be remembered.
fn is_standard_tag(key: &str) -> bool {
    [ID_TAG, NAME_TAG, LEGACY_CLUSTER_TAG, "Name"].contains(&key)
        || key.starts_with(CLUSTER_TAG_PREFIX)
}

#[derive(Debug)]
enum Value {
    Plain(String),
    Refs(Vec<Ref>),
    Late(Text),
    Document(Text),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rule {
    Managed,
    /// An entry of a collection that others add to as well. It is removed only if we once asked for it.
    Shared,
    /// A shared entry that gives access, so that plans list it even if it is someone else's.
    Grant,
    /// An entry that is known to be ours.
    Owned,
}

/// One field, or one entry of it, with its value.
#[derive(Debug)]
struct Setting {
    field: Field,
    entry: Option<String>,
    /// None means that the field must be unset. A field that we do not care about is left out.
    value: Option<Value>,
    rule: Rule,
}

impl Setting {
    fn entry_id(&self) -> Option<String> {
        Some(format!("{} {}", self.field.id, self.entry.as_ref()?))
    }

    fn claim(&self) -> Option<String> {
        self.entry_id()
            .filter(|_| matches!(self.rule, Rule::Shared | Rule::Grant))
    }

    fn shown(&self, ids: &Ids) -> Option<String> {
        Some(match self.value.as_ref()? {
            Value::Plain(text) => text.clone(),
            Value::Refs(refs) => {
                let shown = BTreeSet::from_iter(refs.iter().map(|to| ids.show(to)));
                Vec::from_iter(shown).join(", ")
            }
            Value::Late(text) | Value::Document(text) => text.show(ids),
        })
    }

    fn is_document(&self) -> bool {
        matches!(self.value, Some(Value::Document(_)))
    }

    fn change(&self, old: Option<String>, new: Option<String>) -> FieldChange {
        FieldChange {
            field: self.field.id.to_owned(),
            key: self.entry.clone(),
            old,
            new,
            known_after_apply: false,
            multiline: self.is_document(),
        }
    }

    fn is_known(&self, ids: &Ids) -> bool {
        match &self.value {
            Some(Value::Refs(refs)) => refs.iter().all(|to| ids.id(to).is_some()),
            Some(Value::Late(text) | Value::Document(text)) => text.resolve(ids).is_some(),
            Some(Value::Plain(_)) | None => true,
        }
    }
}

/// The fields that we manage on one resource.
#[derive(Debug, Default)]
pub struct Fields(Vec<Setting>);

impl Fields {
    fn push(&mut self, field: impl Into<Field>, value: Option<Value>) -> &mut Self {
        self.0.push(Setting {
            field: field.into(),
            entry: None,
            value,
            rule: Rule::Managed,
        });
        self
    }

    fn keyed(&mut self, key: impl ToString) -> &mut Self {
        if let Some(setting) = self.0.last_mut() {
            setting.entry = Some(key.to_string());
        }
        self
    }

    pub fn text(&mut self, name: impl Into<Field>, value: impl ToString) -> &mut Self {
        self.optional(name, Some(value))
    }

    /// A field that must be unset when it has no value.
    pub fn optional(&mut self, name: impl Into<Field>, value: Option<impl ToString>) -> &mut Self {
        self.push(name, value.map(|value| Value::Plain(value.to_string())))
    }

    /// A field that is left to AWS when it has no value.
    pub fn if_set(&mut self, name: impl Into<Field>, value: Option<impl ToString>) -> &mut Self {
        if value.is_some() {
            self.optional(name, value)
        } else {
            self
        }
    }

    /// A switch that is off by default, and worth showing only when on.
    pub fn flag(&mut self, name: impl Into<Field>, on: bool) -> &mut Self {
        self.optional(name, on.then_some(true))
    }

    pub fn list(
        &mut self,
        name: impl Into<Field>,
        items: impl IntoIterator<Item: ToString>,
    ) -> &mut Self {
        let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
        self.optional(name, (!items.is_empty()).then(|| items.join(", ")))
    }

    /// A set of other resources, which thereby become prerequisites.
    pub fn refs<'a>(
        &mut self,
        name: impl Into<Field>,
        refs: impl IntoIterator<Item = &'a Ref>,
    ) -> &mut Self {
        let refs: Vec<Ref> = refs.into_iter().cloned().collect();
        self.push(name, (!refs.is_empty()).then_some(Value::Refs(refs)))
    }

    /// One line that may be known only after apply.
    pub fn late(&mut self, name: impl Into<Field>, text: &Text) -> &mut Self {
        self.push(name, Some(Value::Late(text.clone())))
    }

    /// Text of several lines, which plans show as a unified diff.
    pub fn document(&mut self, name: impl Into<Field>, text: Option<impl Into<Text>>) -> &mut Self {
        self.push(name, text.map(|text| Value::Document(text.into())))
    }

    /// An entry of a collection that others add to as well.
    pub fn entry(
        &mut self,
        name: impl Into<Field>,
        key: impl ToString,
        value: impl ToString,
    ) -> &mut Self {
        self.text(name, value).keyed(key).last_rule(Rule::Shared)
    }

    /// A setting of an entry, which must be unset when it has no value.
    pub fn setting_of(&mut self, name: Field, key: impl ToString, to: Option<&str>) -> &mut Self {
        self.optional(name, to).keyed(key)
    }

    pub fn ref_entry(&mut self, name: Field, key: impl ToString, to: &Ref) -> &mut Self {
        self.refs(name, [to]).keyed(key).last_rule(Rule::Shared)
    }

    /// Marks the last entry as ours to remove.
    pub fn owned(&mut self) -> &mut Self {
        self.last_rule(Rule::Owned)
    }

    /// Marks the last entry as one that gives access.
    pub fn grant(&mut self) -> &mut Self {
        self.last_rule(Rule::Grant)
    }

    fn last_rule(&mut self, rule: Rule) -> &mut Self {
        if let Some(field) = self.0.last_mut() {
            field.rule = rule;
        }
        self
    }

    pub fn references(&self) -> Vec<Ref> {
        let of_value = |field: &Setting| match &field.value {
            Some(Value::Refs(refs)) => refs.clone(),
            Some(Value::Late(text) | Value::Document(text)) => text.references(),
            Some(Value::Plain(_)) | None => Vec::new(),
        };
        self.0.iter().flat_map(of_value).collect()
    }

    /// The shared entries that are asked for here, to be remembered so that they can be removed later.
    pub fn claims(&self) -> BTreeSet<String> {
        let is_standard = |it: &&Setting| {
            it.field.id == Field::TAG.id && it.entry.as_deref().is_some_and(is_standard_tag)
        };
        let removable = self.0.iter().filter(|it| !is_standard(it));
        removable.filter_map(Setting::claim).collect()
    }

    /// The entries that give access, named as claims are.
    pub fn grants(&self) -> BTreeSet<String> {
        let grants = self.0.iter().filter(|field| field.rule == Rule::Grant);
        grants.filter_map(Setting::claim).collect()
    }

    pub fn asks_for(&self, entry: &str) -> bool {
        let mut ids = self.0.iter().filter_map(Setting::entry_id);
        ids.any(|id| id == entry)
    }

    fn declared(&self, change: &FieldChange) -> Option<Field> {
        let is_its = |it: &&Setting| change.is(it.field) && it.entry == change.key;
        Some(self.0.iter().find(is_its)?.field)
    }

    pub fn is_immutable(&self, change: &FieldChange) -> bool {
        self.declared(change).is_some_and(|it| it.is_immutable)
    }

    /// The IAM action that this change is sure to need.
    pub fn action_for(&self, change: &FieldChange, is_new: bool) -> Option<&'static str> {
        let (action, when) = self.declared(change)?.action?;
        let is_needed = match when {
            Needed::Always => true,
            Needed::ToAdd => change.old.is_none(),
            Needed::ToUpdate => !is_new,
        };
        (is_needed && change.new.is_some()).then_some(action)
    }

    pub fn values(&self) -> Vec<String> {
        self.0
            .iter()
            .filter_map(|field| field.shown(&Ids::default()))
            .collect()
    }

    /// Each one-line field as one that goes away.
    pub fn as_removed(&self, ids: &Ids) -> Diff {
        let lines = self.0.iter().filter(|it| !it.is_document());
        let gone = |it: &Setting| Some(it.change(Some(it.shown(ids)?), None));
        Diff(lines.filter_map(gone).collect())
    }

    /// What must change for `have` to become this. `claimed` are the shared entries that we asked for before.
    pub fn diff(&self, have: &Fields, claimed: &BTreeSet<String>, ids: &Ids) -> Diff {
        let by_id = have.0.iter().map(|it| ((it.field.id, &it.entry), it));
        let mut had = BTreeMap::from_iter(by_id);
        let mut changes = Vec::new();
        for setting in &self.0 {
            let before = had.remove(&(setting.field.id, &setting.entry));
            let (old, new) = (before.and_then(|it| it.shown(ids)), setting.shown(ids));
            if old != new {
                let mut change = setting.change(old, new);
                change.known_after_apply = !setting.is_known(ids);
                change.multiline |= before.is_some_and(Setting::is_document);
                changes.push(change);
            }
        }
        let is_ours = |it: &&Setting| {
            it.rule == Rule::Owned || it.claim().is_some_and(|claim| claimed.contains(&claim))
        };
        let unwanted = had.into_values().filter(is_ours);
        changes.extend(unwanted.map(|it| it.change(it.shown(ids), None)));
        Diff(changes)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldChange {
    pub field: String,
    /// Which entry, for a collection such as tags or routes.
    pub key: Option<String>,
    pub old: Option<String>,
    pub new: Option<String>,
    pub known_after_apply: bool,
    pub multiline: bool,
}

impl FieldChange {
    pub fn of(field: Field, old: impl ToString, new: impl ToString) -> Self {
        Self {
            field: field.id.to_owned(),
            key: None,
            old: Some(old.to_string()),
            new: Some(new.to_string()),
            known_after_apply: false,
            multiline: false,
        }
    }

    pub fn is(&self, field: Field) -> bool {
        self.field == field.id
    }

    pub fn label(&self) -> String {
        self.key
            .as_ref()
            .map_or_else(|| self.field.clone(), |key| format!("{} {key}", self.field))
    }

    pub fn is_standard_tag(&self) -> bool {
        (self.is(Field::TAG) || self.is(Field::INSTANCE_TAG))
            && self.key.as_deref().is_some_and(is_standard_tag)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Diff(pub Vec<FieldChange>);

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, field: Field) -> bool {
        self.0.iter().any(|change| change.is(field))
    }

    /// Whether anything changes but tags and these fields.
    pub fn has_other_than(&self, fields: &[Field]) -> bool {
        let is_named =
            |it: &FieldChange| it.is(Field::TAG) || fields.iter().any(|field| it.is(*field));
        !self.0.iter().all(is_named)
    }

    /// Keys of the entries that are added or changed.
    pub fn set(&self, field: Field) -> Vec<String> {
        self.keys(field, true)
    }

    pub fn removed(&self, field: Field) -> Vec<String> {
        self.keys(field, false)
    }

    fn keys(&self, field: Field, present: bool) -> Vec<String> {
        let is_meant = |it: &&FieldChange| it.is(field) && it.new.is_some() == present;
        let changes = self.0.iter().filter(is_meant);
        changes.filter_map(|change| change.key.clone()).collect()
    }
}
