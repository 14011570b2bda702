//! What every resource has around its own fields: a name, tags, an owner and its place among the others.

use indexmap::IndexMap;

use super::{Any, Field, Fields, Key, Outputs, Ownership, Reader, Ref, Tags, Variant};
use crate::cluster::Role;
use crate::cluster::names::{self, NAME_TAG};

#[derive(Debug, Clone)]
pub struct Wanted {
    pub key: Key,
    pub resource: Any,
    pub tags: Tags,
    /// Prerequisites that no field names.
    pub after: Vec<Ref>,
    /// The resource that this one is a setting of, and whose owner it has.
    pub part_of: Option<Ref>,
    /// The instance group that it belongs to.
    pub group: Option<String>,
}

impl Wanted {
    /// For a change to a resource that the model has no say in.
    pub fn as_found(found: &Found) -> Self {
        Self {
            key: found.key.clone(),
            resource: found.resource.clone(),
            tags: found.tags.clone(),
            after: Vec::new(),
            part_of: None,
            group: found.group.clone(),
        }
    }

    pub fn after<'a>(&mut self, others: impl IntoIterator<Item = &'a Ref>) -> &mut Self {
        self.after.extend(others.into_iter().cloned());
        self
    }

    pub fn part_of(&mut self, whole: &Ref) -> &mut Self {
        self.part_of = Some(whole.clone());
        self.after([whole])
    }

    pub fn in_group(&mut self, group: &str) -> &mut Self {
        self.group = Some(group.to_owned());
        self
    }

    pub fn reference(&self) -> Ref {
        Ref::Ours(self.key.clone())
    }

    pub fn fields(&self) -> Fields {
        with_tags(&self.resource, &self.tags)
    }

    pub fn prerequisites(&self) -> Vec<Ref> {
        [self.resource.fields().references(), self.after.clone()].concat()
    }
}

/// Everything that the spec asks for. A resource comes after those that it refers to.
#[derive(Debug, Default)]
pub struct Desired(IndexMap<Key, Wanted>);

impl Desired {
    pub fn add(
        &mut self,
        name: impl Into<String>,
        tags: Tags,
        resource: impl Into<Any>,
    ) -> &mut Wanted {
        let resource = resource.into();
        let key = Key::new(resource.kind(), name);
        let wanted = Wanted {
            key: key.clone(),
            resource,
            tags,
            after: Vec::new(),
            part_of: None,
            group: None,
        };
        self.0.entry(key).insert_entry(wanted).into_mut()
    }

    pub fn get(&self, key: &Key) -> Option<&Wanted> {
        self.0.get(key)
    }

    pub fn named<R: Variant>(&self, name: &str) -> Option<&R> {
        R::of(&self.get(&Key::new(R::KIND, name))?.resource)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Wanted> {
        self.0.values()
    }
}

#[derive(Debug, Clone)]
pub struct Found {
    pub key: Key,
    pub id: String,
    pub resource: Any,
    pub tags: Tags,
    pub ownership: Ownership,
    /// Why it is taken for foreign although it has the cluster's name.
    pub doubt: Option<String>,
    pub outputs: Outputs,
    /// Ids of what it needs, beside those in its fields.
    pub uses: Vec<String>,
    pub part_of: Option<String>,
    /// The instance group that it belongs to.
    pub group: Option<String>,
    /// AWS is deleting it, so it can be neither used nor made again yet.
    pub going: bool,
}

impl Found {
    /// A resource whose tags say whose it is and what we call it.
    pub fn tagged(reader: &Reader, id: Option<&str>, tags: Tags, resource: impl Into<Any>) -> Self {
        let id = id.unwrap_or_default();
        let name = tags
            .get(NAME_TAG)
            .or(tags.get("Name"))
            .map_or(id, String::as_str)
            .to_owned();
        Self {
            ownership: reader.ownership(id, &tags),
            tags,
            ..Self::ours(name, id, resource)
        }
    }

    /// A resource that has no tags, and is ours by where it is.
    pub fn ours(name: impl Into<String>, id: impl Into<String>, resource: impl Into<Any>) -> Self {
        let resource = resource.into();
        Self {
            key: Key::new(resource.kind(), name),
            id: id.into(),
            resource,
            tags: Tags::new(),
            ownership: Ownership::Ours,
            doubt: None,
            outputs: Outputs::new(),
            uses: Vec::new(),
            part_of: None,
            group: None,
            going: false,
        }
    }

    /// A setting of `self` that is planned by itself.
    pub fn part(
        &self,
        name: impl Into<String>,
        id: impl Into<String>,
        resource: impl Into<Any>,
    ) -> Self {
        Self {
            ownership: self.ownership,
            uses: vec![self.id.clone()],
            part_of: Some(self.id.clone()),
            group: self.group.clone(),
            ..Self::ours(name, id, resource)
        }
    }

    /// For kinds that AWS itself tells apart by name, so that a stranger with our name is seen as such.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.key.name = name.into();
        self
    }

    pub fn owned(self, ownership: Ownership) -> Self {
        Self { ownership, ..self }
    }

    pub fn doubted(mut self, doubt: Option<impl ToString>) -> Self {
        self.doubt = doubt.map(|doubt| doubt.to_string());
        let is_ours = self.doubt.is_none();
        self.owned(Ownership::ours_if(is_ours))
    }

    pub fn is_ours(&self) -> bool {
        self.ownership == Ownership::Ours
    }

    /// For the kinds that are tagged with their instance group.
    pub fn in_tagged_group(mut self, reader: &Reader) -> Self {
        self.group = reader.group_of(&self.tags);
        self
    }

    pub fn using(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.uses.extend(ids.into_iter().map(Into::into));
        self
    }

    pub fn is_control_plane(&self) -> bool {
        has_role(&self.tags, Role::ControlPlane)
    }

    pub fn get<R: Variant>(&self) -> Option<&R> {
        R::of(&self.resource)
    }

    pub fn fields(&self) -> Fields {
        with_tags(&self.resource, &self.tags)
    }

    /// Its id, if that is one of AWS's and says more than its name.
    pub fn shown_id(&self) -> Option<&str> {
        Some(self.id.as_str()).filter(|id| !id.contains([' ', ':']) && *id != self.key.name)
    }

    pub fn described(&self) -> String {
        self.shown_id()
            .map_or_else(|| self.key.to_string(), |id| format!("{} ({id})", self.key))
    }

    /// Ids of everything that must outlive it.
    pub fn needs(&self) -> Vec<String> {
        let id = |to| if let Ref::Id(id) = to { Some(id) } else { None };
        self.resource
            .fields()
            .references()
            .into_iter()
            .filter_map(id)
            .chain(self.uses.clone())
            .collect()
    }
}

pub fn has_role(tags: &Tags, role: Role) -> bool {
    tags.contains_key(names::role_tags(role)[0])
}

fn with_tags(resource: &Any, tags: &Tags) -> Fields {
    let mut fields = resource.fields();
    for (key, value) in tags {
        fields.entry(Field::TAG, key, value);
    }
    fields
}
