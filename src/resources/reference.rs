//! How one resource names another, before and after that one has an id.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};

use super::Kind;

const UNKNOWN: &str = "known after apply";

/// A resource's kind and logical name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, name: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
        }
    }

    /// How states and plan files name it, which never changes.
    pub fn id(&self) -> String {
        format!("{} {}", self.kind.id(), self.name)
    }

    pub fn from_id(text: &str) -> Option<Self> {
        let (id, name) = text.split_once(' ')?;
        let kind = Kind::ALL.iter().find(|kind| kind.id() == id)?;
        Some(Self::new(*kind, name))
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ref {
    Ours(Key),
    Id(String),
}

impl Default for Ref {
    fn default() -> Self {
        Self::found(None)
    }
}

impl Ref {
    pub fn id(id: impl Into<String>) -> Self {
        Self::Id(id.into())
    }

    pub fn key(&self) -> Option<&Key> {
        if let Self::Ours(key) = self {
            Some(key)
        } else {
            None
        }
    }

    /// The id in a field of AWS's reply.
    pub fn found(id: Option<&str>) -> Self {
        Self::id(id.unwrap_or_default())
    }
}

/// Values beside its id that AWS gives a resource.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Output {
    DnsName,
    HostedZone,
    Addresses,
    PublicKeys,
    Authority,
}

pub type Outputs = BTreeMap<Output, String>;

/// The ids and outputs of the resources that exist.
#[derive(Debug, Clone, Default)]
pub struct Ids {
    by_key: HashMap<Key, (String, Outputs)>,
    names: HashMap<String, String>,
}

impl Ids {
    pub fn insert(&mut self, key: &Key, id: &str, outputs: Outputs) {
        self.names.insert(id.to_owned(), key.name.clone());
        self.by_key.insert(key.clone(), (id.to_owned(), outputs));
    }

    pub fn set_output(&mut self, key: &Key, output: Output, value: Option<String>) {
        if let Some((_, outputs)) = self.by_key.get_mut(key) {
            match value {
                Some(value) => outputs.insert(output, value),
                None => outputs.remove(&output),
            };
        }
    }

    pub fn id<'a>(&'a self, to: &'a Ref) -> Option<&'a str> {
        match to {
            Ref::Id(id) => Some(id),
            Ref::Ours(key) => self.by_key.get(key).map(|(id, _)| id.as_str()),
        }
    }

    pub fn output(&self, of: &Ref, output: Output) -> Option<&str> {
        self.by_key
            .get(of.key()?)?
            .1
            .get(&output)
            .map(String::as_str)
    }

    /// The same text for every reference to one resource, so that texts can be compared.
    pub fn show(&self, to: &Ref) -> String {
        match (self.id(to), to) {
            (None, Ref::Ours(key)) => format!("{key} ({UNKNOWN})"),
            (id, _) => {
                let id = id.unwrap_or_default();
                self.names
                    .get(id)
                    .map_or_else(|| id.to_owned(), |name| format!("{name} ({id})"))
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
enum Part {
    Literal(String),
    Id(Ref),
    Output(Ref, Output),
}

impl Part {
    fn resolve<'a>(&'a self, ids: &'a Ids) -> Option<&'a str> {
        match self {
            Self::Literal(text) => Some(text),
            Self::Id(of) => ids.id(of),
            Self::Output(of, output) => ids.output(of, *output),
        }
    }
}

/// Text with values in it that may be known only after apply.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Text(Vec<Part>);

impl Text {
    pub fn literal(mut self, text: impl Into<String>) -> Self {
        self.0.push(Part::Literal(text.into()));
        self
    }

    pub fn id(mut self, of: &Ref) -> Self {
        self.0.push(Part::Id(of.clone()));
        self
    }

    pub fn output(mut self, of: &Ref, output: Output) -> Self {
        self.0.push(Part::Output(of.clone(), output));
        self
    }

    pub fn resolve(&self, ids: &Ids) -> Option<String> {
        self.0.iter().map(|part| part.resolve(ids)).collect()
    }

    pub fn show(&self, ids: &Ids) -> String {
        let unknown = format!("({UNKNOWN})");
        self.0
            .iter()
            .map(|part| part.resolve(ids).unwrap_or(&unknown))
            .collect()
    }

    pub fn references(&self) -> Vec<Ref> {
        let of_part = |part: &Part| match part {
            Part::Literal(_) => None,
            Part::Id(of) | Part::Output(of, _) => Some(of.clone()),
        };
        self.0.iter().filter_map(of_part).collect()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self::default().literal(text)
    }
}
