//! The JSON Schema for editors.

use serde_json::{Map, Value as Json, json};

use super::classes::{self, NoEffect};
use super::{Document, shape};

/// Describes any document of a manifest. Other Kubernetes objects pass unchecked.
pub fn json_schema() -> Json {
    let mut definitions = Map::new();
    let mut by_kind = Vec::new();
    for (kind, mut schema) in shape::schemas() {
        for entry in classes::WITHOUT_EFFECT {
            if let Some(path) = entry.path_in(kind) {
                add_without_effect(&mut schema, path, entry);
            }
        }
        for_editors(&mut schema);
        schema["patternProperties"] = json!({"^x-": {"description": "Holds YAML anchors."}});
        definitions.insert(kind.to_owned(), schema);
        by_kind.push(json!({
            "if": {"properties": {"apiVersion": {"pattern": "^kops"}, "kind": {"const": kind}}, "required": ["kind"]},
            "then": {"$ref": format!("#/definitions/{kind}")},
        }));
    }
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A document of a kedger manifest",
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string", "examples": [super::API_VERSION]},
            "kind": {"type": "string", "examples": Document::KINDS},
        },
        "required": ["apiVersion", "kind"],
        "allOf": by_kind,
        "definitions": definitions,
    })
}

fn add_without_effect(schema: &mut Json, path: &str, entry: &NoEffect) {
    // An optional object is the first of an `anyOf`, beside null.
    let object = match schema.get("anyOf") {
        Some(_) => &mut schema["anyOf"][0],
        None => schema,
    };
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    let field = &mut object["properties"][step.trim_end_matches("[]")];
    if step.ends_with("[]") {
        add_without_effect(&mut field["items"], rest, entry);
    } else if !rest.is_empty() {
        add_without_effect(field, rest, entry);
    } else {
        field["description"] = format!("Has no effect: {}.", entry.reason).into();
        let typed = |value: &&str| serde_json::from_str(value).unwrap_or(json!(value));
        let values: Json = entry.values.iter().map(typed).collect();
        if entry.values == classes::OFF {
            // The other settings of a feature that is switched off do not matter.
            field["anyOf"] = json!([{"enum": values}, {
                "type": "object",
                "properties": {"enabled": {"enum": values}},
                "required": ["enabled"],
                "additionalProperties": true,
            }]);
        } else if !entry.values.is_empty() {
            field["enum"] = values;
        }
    }
}

/// Refuses unknown fields and takes unquoted scalars as text, as loading does.
fn for_editors(schema: &mut Json) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    // These are Rust's zero values and type names, not the spec's.
    keywords.shift_remove("default");
    keywords.shift_remove("format");
    let is_object = keywords
        .get("type")
        .is_some_and(|it| it.to_string().contains("object"));
    if is_object || keywords.contains_key("properties") {
        keywords
            .entry("additionalProperties")
            .or_insert(false.into());
    }
    let is_text = keywords
        .get("type")
        .is_some_and(|it| it.to_string().contains("string"));
    if is_text && !keywords.contains_key("enum") && !keywords.contains_key("const") {
        keywords["type"] = json!(["string", "number", "boolean", "null"]);
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Json::Object(fields)) => fields.values_mut().for_each(for_editors),
            ("anyOf" | "oneOf", Json::Array(options)) => options.iter_mut().for_each(for_editors),
            ("items" | "additionalProperties", inner) => for_editors(inner),
            _ => {}
        }
    }
}
