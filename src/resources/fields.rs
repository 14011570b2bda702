//! How a resource describes itself, and how two descriptions are compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::reference::{Ids, Ref, Text};

#[derive(Debug)]
enum Value {
    Plain(String),
    Refs(Vec<Ref>),
    Late(Text),
    Document(Text),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rule {
    Mutable,
    Immutable,
    /// An entry of a collection that others add to as well. It is removed only if we once asked for it.
    Shared,
    /// A shared entry that gives access, so that plans list it even if it is someone else's.
    Grant,
    /// An entry that is known to be ours.
    Owned,
}

#[derive(Debug)]
struct Field {
    name: &'static str,
    entry: Option<String>,
    /// None means that the field must be unset. A field that we do not care about is left out.
    value: Option<Value>,
    rule: Rule,
}

impl Field {
    fn entry_label(&self) -> Option<String> {
        Some(format!("{} {}", self.name, self.entry.as_ref()?))
    }

    fn claim(&self) -> Option<String> {
        self.entry_label()
            .filter(|_| matches!(self.rule, Rule::Shared | Rule::Grant))
    }

    fn shown(&self, ids: &Ids) -> Option<String> {
        Some(match self.value.as_ref()? {
            Value::Plain(text) => text.clone(),
            Value::Refs(refs) => refs
                .iter()
                .map(|to| ids.show(to))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect::<Vec<_>>()
                .join(", "),
            Value::Late(text) | Value::Document(text) => text.show(ids),
        })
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
pub struct Fields(Vec<Field>);

impl Fields {
    fn push(
        &mut self,
        name: &'static str,
        entry: Option<String>,
        value: Option<Value>,
        rule: Rule,
    ) -> &mut Self {
        self.0.push(Field {
            name,
            entry,
            value,
            rule,
        });
        self
    }

    pub fn text(&mut self, name: &'static str, value: impl ToString) -> &mut Self {
        self.optional(name, Some(value))
    }

    /// A field that must be unset when it has no value.
    pub fn optional(&mut self, name: &'static str, value: Option<impl ToString>) -> &mut Self {
        self.push(
            name,
            None,
            value.map(|value| Value::Plain(value.to_string())),
            Rule::Mutable,
        )
    }

    /// A field that is left to AWS when it has no value.
    pub fn if_set(&mut self, name: &'static str, value: Option<impl ToString>) -> &mut Self {
        if value.is_some() {
            self.optional(name, value)
        } else {
            self
        }
    }

    /// A switch that is off by default, and worth showing only when on.
    pub fn flag(&mut self, name: &'static str, on: bool) -> &mut Self {
        self.optional(name, on.then_some(true))
    }

    pub fn list<S: AsRef<str>>(
        &mut self,
        name: &'static str,
        items: impl IntoIterator<Item = S>,
    ) -> &mut Self {
        let items: Vec<String> = items
            .into_iter()
            .map(|item| item.as_ref().to_owned())
            .collect();
        self.optional(name, (!items.is_empty()).then(|| items.join(", ")))
    }

    /// A set of other resources, which thereby become prerequisites.
    pub fn refs<'a>(
        &mut self,
        name: &'static str,
        refs: impl IntoIterator<Item = &'a Ref>,
    ) -> &mut Self {
        let refs: Vec<Ref> = refs.into_iter().cloned().collect();
        self.push(
            name,
            None,
            (!refs.is_empty()).then_some(Value::Refs(refs)),
            Rule::Mutable,
        )
    }

    /// One line that may be known only after apply.
    pub fn late(&mut self, name: &'static str, text: &Text) -> &mut Self {
        self.push(name, None, Some(Value::Late(text.clone())), Rule::Mutable)
    }

    /// Text of several lines, which plans show as a unified diff.
    pub fn document(&mut self, name: &'static str, text: Option<impl Into<Text>>) -> &mut Self {
        self.push(
            name,
            None,
            text.map(|text| Value::Document(text.into())),
            Rule::Mutable,
        )
    }

    /// An entry of a collection that others add to as well.
    pub fn entry(
        &mut self,
        name: &'static str,
        key: impl ToString,
        value: impl ToString,
    ) -> &mut Self {
        self.push(
            name,
            Some(key.to_string()),
            Some(Value::Plain(value.to_string())),
            Rule::Shared,
        )
    }

    /// A setting of an entry, which must be unset when it has no value.
    pub fn setting_of(
        &mut self,
        name: &'static str,
        key: impl ToString,
        value: Option<String>,
    ) -> &mut Self {
        self.push(
            name,
            Some(key.to_string()),
            value.map(Value::Plain),
            Rule::Mutable,
        )
    }

    pub fn ref_entry(&mut self, name: &'static str, key: impl ToString, to: &Ref) -> &mut Self {
        self.push(
            name,
            Some(key.to_string()),
            Some(Value::Refs(vec![to.clone()])),
            Rule::Shared,
        )
    }

    /// Marks the last field as one that AWS cannot change.
    pub fn immutable(&mut self) -> &mut Self {
        self.last_rule(Rule::Immutable)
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
        let of_value = |field: &Field| match &field.value {
            Some(Value::Refs(refs)) => refs.clone(),
            Some(Value::Late(text) | Value::Document(text)) => text.references(),
            Some(Value::Plain(_)) | None => Vec::new(),
        };
        self.0.iter().flat_map(of_value).collect()
    }

    /// The shared entries that are asked for here, to be remembered so that they can be removed later.
    pub fn claims(&self) -> BTreeSet<String> {
        self.0.iter().filter_map(Field::claim).collect()
    }

    /// The entries that give access, named as claims are.
    pub fn grants(&self) -> BTreeSet<String> {
        let grants = self.0.iter().filter(|field| field.rule == Rule::Grant);
        grants.filter_map(Field::claim).collect()
    }

    pub fn asks_for(&self, entry: &str) -> bool {
        let mut labels = self.0.iter().filter_map(Field::entry_label);
        labels.any(|label| label == entry)
    }

    pub fn values(&self) -> Vec<String> {
        self.0
            .iter()
            .filter_map(|field| field.shown(&Ids::default()))
            .collect()
    }

    /// Each one-line field as one that goes away.
    pub fn as_removed(&self, ids: &Ids) -> Diff {
        let added = self
            .diff(&Self::default(), &BTreeSet::new(), ids)
            .0
            .into_iter()
            .filter(|change| !change.multiline);
        Diff(
            added
                .map(|change| FieldChange {
                    old: change.new.clone(),
                    new: None,
                    ..change
                })
                .collect(),
        )
    }

    /// What must change for `have` to become this. `claimed` are the shared entries that we asked for before.
    pub fn diff(&self, have: &Fields, claimed: &BTreeSet<String>, ids: &Ids) -> Diff {
        let mut had: BTreeMap<_, _> = have
            .0
            .iter()
            .map(|field| ((field.name, &field.entry), field))
            .collect();
        let change = |field: &Field, old, new| FieldChange {
            field: field.name.to_owned(),
            key: field.entry.clone(),
            old,
            new,
            known_after_apply: false,
            multiline: matches!(field.value, Some(Value::Document(_))),
            immutable: field.rule == Rule::Immutable,
        };
        let mut changes = Vec::new();
        for field in &self.0 {
            let before = had.remove(&(field.name, &field.entry));
            let (old, new) = (
                before.and_then(|before| before.shown(ids)),
                field.shown(ids),
            );
            if old != new {
                let mut changed = change(field, old, new);
                changed.known_after_apply = !field.is_known(ids);
                changed.multiline |=
                    before.is_some_and(|before| matches!(before.value, Some(Value::Document(_))));
                changes.push(changed);
            }
        }
        let is_ours = |field: &&Field| {
            field.rule == Rule::Owned || field.claim().is_some_and(|claim| claimed.contains(&claim))
        };
        changes.extend(
            had.into_values()
                .filter(is_ours)
                .map(|field| change(field, field.shown(ids), None)),
        );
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
    #[serde(skip)]
    pub immutable: bool,
}

impl FieldChange {
    pub fn of(field: &str, old: impl ToString, new: impl ToString) -> Self {
        Self {
            field: field.to_owned(),
            key: None,
            old: Some(old.to_string()),
            new: Some(new.to_string()),
            known_after_apply: false,
            multiline: false,
            immutable: false,
        }
    }

    pub fn label(&self) -> String {
        self.key
            .as_ref()
            .map_or_else(|| self.field.clone(), |key| format!("{} {key}", self.field))
    }

    pub fn is_standard_tag(&self) -> bool {
        ["tag", "instanceTag"].contains(&self.field.as_str())
            && self.key.as_deref().is_some_and(super::is_standard_tag)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Diff(pub Vec<FieldChange>);

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, field: &str) -> bool {
        self.0.iter().any(|change| change.field == field)
    }

    /// Whether anything but these fields changes.
    pub fn has_other_than(&self, fields: &[&str]) -> bool {
        self.0
            .iter()
            .any(|change| !fields.contains(&change.field.as_str()))
    }

    /// Keys of the entries that are added or changed.
    pub fn set(&self, field: &str) -> Vec<String> {
        self.keys(field, true)
    }

    pub fn removed(&self, field: &str) -> Vec<String> {
        self.keys(field, false)
    }

    fn keys(&self, field: &str, present: bool) -> Vec<String> {
        let changes = self
            .0
            .iter()
            .filter(|change| change.field == field && change.new.is_some() == present);
        changes.filter_map(|change| change.key.clone()).collect()
    }
}
