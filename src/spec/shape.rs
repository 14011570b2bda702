//! What the types accept, read from their JSON Schema, so that a new field needs no other change.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use indexmap::IndexMap;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::Value as Json;

use super::format::{self, Format};
use super::{ClusterSpec, Document, InstanceGroupSpec};

#[derive(Debug, Clone)]
pub(super) enum Shape {
    Any,
    Text(Option<&'static Format>),
    Choice(Vec<String>),
    Flag,
    Integer(RangeInclusive<i64>),
    Number,
    List(Box<Shape>),
    /// Keys of the user's choice.
    Map(Box<Shape>),
    Record(IndexMap<String, Field>),
    /// The first that fits.
    Either(Vec<Shape>),
}

#[derive(Debug, Clone)]
pub(super) struct Field {
    pub shape: Shape,
    pub description: String,
    pub required: bool,
    /// An `Option`, so that `{}` differs from leaving it out.
    pub nullable: bool,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct Envelope<Spec> {
    /// The version of the format.
    #[schemars(extend("enum" = [super::API_VERSION, "kops/v1alpha2"]))]
    api_version: String,
    /// What the document describes.
    kind: String,
    /// Its name and labels.
    #[serde(default)]
    metadata: Option<Metadata>,
    /// What is wanted.
    spec: Spec,
}

#[derive(JsonSchema, Default)]
#[expect(dead_code, reason = "only its schema is used")]
struct Metadata {
    /// The name. A cluster's is a DNS name.
    name: Option<String>,
    /// `kops.k8s.io/cluster` names the cluster of a group or key. Other labels are only stored.
    labels: Option<BTreeMap<String, String>>,
    /// Only stored.
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SshCredentialSpec {
    /// An RSA or Ed25519 public key in OpenSSH's form, for the instances' default user.
    pub public_key: String,
}

/// The schema of each kind of document, as the types give it.
pub(super) fn schemas() -> [(&'static str, Json); 3] {
    fn of<Spec: JsonSchema>() -> Json {
        let settings = SchemaSettings::draft07().with(|settings| {
            settings.inline_subschemas = true;
            settings.transforms.clear();
        });
        let schema = settings.into_generator().subschema_for::<Envelope<Spec>>();
        schema.to_value()
    }
    [
        (Document::CLUSTER, of::<ClusterSpec>()),
        (Document::GROUP, of::<InstanceGroupSpec>()),
        (Document::SSH, of::<SshCredentialSpec>()),
    ]
}

static KINDS: LazyLock<[(&str, Shape); 3]> =
    LazyLock::new(|| schemas().map(|(kind, schema)| (kind, Shape::from_schema(&schema))));

impl Shape {
    pub fn of_kind(kind: &str) -> Option<&'static Self> {
        let found = KINDS.iter().find(|(name, _)| *name == kind);
        found.map(|(_, shape)| shape)
    }

    pub fn fields(&self) -> Option<&IndexMap<String, Field>> {
        match self {
            Self::Record(fields) => Some(fields),
            _ => None,
        }
    }

    /// The shape of a field or of a map's value.
    pub fn child(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Record(fields) => Some(&fields.get(key)?.shape),
            Self::Map(value) => Some(value),
            Self::Any => Some(self),
            _ => None,
        }
    }

    /// Every field below this one, parents first, with paths such as `spec.subnets[].name`.
    pub fn descendants(&self, path: &str) -> Vec<(String, &Field)> {
        match self {
            Self::Record(fields) => fields
                .iter()
                .flat_map(|(name, field)| {
                    let path = [path, name].join(".").trim_start_matches('.').to_owned();
                    let below = field.shape.descendants(&path);
                    std::iter::once((path, field)).chain(below)
                })
                .collect(),
            Self::List(item) => item.descendants(&format!("{path}[]")),
            Self::Map(value) => value.descendants(&format!("{path}.*")),
            _ => Vec::new(),
        }
    }

    /// Completes "… is not".
    pub fn expected(&self) -> String {
        match self {
            Self::Any => "any value".into(),
            Self::Text(format) => format.map_or("text", |format| format.expected).into(),
            Self::Choice(_) => "one of the choices".into(),
            Self::Flag => "true or false".into(),
            Self::Integer(range) => match (*range.start(), *range.end()) {
                (least, most) if most < i32::MAX.into() => {
                    format!("a whole number from {least} to {most}")
                }
                (least, _) if least > i32::MIN.into() => format!("a whole number from {least} up"),
                _ => "a whole number".into(),
            },
            Self::Number => "a number".into(),
            Self::List(_) => "a list".into(),
            Self::Map(_) | Self::Record(_) => "a mapping".into(),
            Self::Either(shapes) => {
                let all: Vec<String> = shapes.iter().map(Self::expected).collect();
                all.join(", or ")
            }
        }
    }

    fn from_schema(schema: &Json) -> Self {
        if let Some(choices) = choices(schema) {
            return Self::Choice(choices);
        }
        if let Some(options) = options(schema) {
            let options = options.iter().filter(|option| option["type"] != "null");
            let mut shapes: Vec<Self> = options.map(Self::from_schema).collect();
            return match shapes.len() {
                1 => shapes.remove(0),
                _ => Self::Either(shapes),
            };
        }
        match types(schema).find(|name| *name != "null") {
            Some("string") => Self::Text(schema["format"].as_str().and_then(format::named)),
            Some("boolean") => Self::Flag,
            Some("integer") => Self::Integer(integer_range(schema)),
            Some("number") => Self::Number,
            Some("array") => Self::List(Box::new(Self::from_schema(&schema["items"]))),
            Some("object") => match &schema["additionalProperties"] {
                Json::Null | Json::Bool(false) => Self::Record(record(schema)),
                value => Self::Map(Box::new(Self::from_schema(value))),
            },
            _ => Self::Any,
        }
    }
}

fn types(schema: &Json) -> impl Iterator<Item = &str> {
    let one = &schema["type"];
    let several = one.as_array().into_iter().flatten();
    several.chain([one]).filter_map(Json::as_str)
}

fn options(schema: &Json) -> Option<&Vec<Json>> {
    schema["anyOf"].as_array().or(schema["oneOf"].as_array())
}

/// The variants of an enum, which has a `oneOf` if they are documented.
fn choices(schema: &Json) -> Option<Vec<String>> {
    if let Some(values) = schema["enum"].as_array() {
        let texts = values.iter().filter_map(Json::as_str).map(str::to_owned);
        return Some(texts.collect::<Vec<_>>()).filter(|texts| !texts.is_empty());
    }
    if let Some(value) = schema["const"].as_str() {
        return Some(vec![value.to_owned()]);
    }
    let variants: Option<Vec<_>> = schema["oneOf"].as_array()?.iter().map(choices).collect();
    Some(variants?.concat())
}

fn integer_range(schema: &Json) -> RangeInclusive<i64> {
    let (least, most) = match schema["format"].as_str() {
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        // What AWS and Kubernetes count is a signed 32-bit number.
        Some("uint32") => (0, i32::MAX.into()),
        _ => (i64::MIN, i64::MAX),
    };
    schema["minimum"].as_i64().unwrap_or(least)..=schema["maximum"].as_i64().unwrap_or(most)
}

fn record(schema: &Json) -> IndexMap<String, Field> {
    let required = schema["required"].as_array();
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties
        .map(|(name, property)| {
            let mut variants = options(property).into_iter().flatten().chain([property]);
            let description = property["description"].as_str().unwrap_or_default();
            let field = Field {
                shape: Shape::from_schema(property),
                description: description.replace('\n', " "),
                required: required.is_some_and(|names| names.iter().any(|other| other == name)),
                nullable: variants.any(|variant| types(variant).any(|name| name == "null")),
            };
            (name.clone(), field)
        })
        .collect()
}
