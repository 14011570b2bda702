//! The text that the installer reads, and that plans show as a diff.
//!
//! ```text
//! kedger-addons 1
//!
//! addon cilium        starts an add-on
//! version 1.19.6      a field of one word
//! values:             a block, whose lines start with two spaces, or "! " if they are secret
//!   ipam: …
//!
//! end                 proves that the text is whole
//! ```
//!
//! Users' free text is only ever inside a block, so it cannot be read as a field or as the end.

use std::fmt::Write;

use serde_json::{Value, json};

use super::addon::{Addon, Release, without_unset};
use crate::error::Result;

const PLAIN: &str = "  ";
const SECRET: &str = "! ";
/// `kubectl apply` keeps a copy of an object in it, a Secret's contents too.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn render(addons: &[Addon]) -> Result<String> {
    let mut text = "kedger-addons 1\n".to_owned();
    for addon in addons {
        if addon.release.is_none() && addon.objects.is_empty() {
            continue;
        }
        writeln!(text, "\naddon {}", addon.name)?;
        if let Some(release) = &addon.release {
            write_release(&mut text, release)?;
        }
        if !addon.objects.is_empty() {
            text.push_str("objects:\n");
        }
        for object in &addon.objects {
            let mut object = object.clone();
            object["metadata"]["labels"]["kedger.io/addon"] = addon.name.as_str().into();
            writeln!(text, "{PLAIN}---")?;
            write_object(&mut text, object)?;
        }
    }
    Ok(text + "\nend\n")
}

/// A bundle without the contents of Secrets, and without the strings in users' values.
pub fn redacted(bundle: &str) -> String {
    let mut lines: Vec<&str> = bundle.split_inclusive('\n').collect();
    lines.dedup_by(|a, b| a.starts_with(SECRET) && b.starts_with(SECRET));
    lines
        .into_iter()
        .map(|line| match line.strip_prefix(SECRET) {
            Some(rest) => {
                let indent = &rest[..rest.len() - rest.trim_start_matches(' ').len()];
                format!("{PLAIN}{indent}(secret)\n")
            }
            None => line.to_owned(),
        })
        .collect()
}

fn write_release(text: &mut String, release: &Release) -> Result<()> {
    for (field, word) in [
        ("chart", Some(release.chart.as_str())),
        ("repository", release.repository.as_deref()),
        ("version", Some(release.version.as_str())),
        ("sha256", release.sha256.as_deref()),
        ("namespace", Some(release.namespace.as_str())),
        (
            "definitions",
            release.upgrades_definitions.then_some("upgrade"),
        ),
    ] {
        if let Some(word) = word {
            writeln!(text, "{field} {word}")?;
        }
    }
    text.push_str("values:\n");
    write_values(text, "", &release.values, &release.users_values)?;
    if let Some(kustomization) = kustomization(release)? {
        text.push_str("kustomization:\n");
        write_yaml(text, PLAIN, &kustomization)?;
    }
    Ok(())
}

/// A chart may put any value in a Secret, so each of the user's strings gets a secret line of its own.
fn write_values(text: &mut String, indent: &str, value: &Value, users: &Value) -> Result<()> {
    let deeper = format!("{indent}  ");
    match value {
        _ if !has_string(users) => write_yaml(text, &format!("{PLAIN}{indent}"), value)?,
        Value::Object(fields) => {
            for (key, value) in fields {
                if has_string(&users[key]) {
                    writeln!(text, "{PLAIN}{indent}{}:", quoted(key))?;
                    write_values(text, &deeper, value, &users[key])?;
                } else {
                    write_values(text, indent, &json!({key: value}), &Value::Null)?;
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                writeln!(text, "{PLAIN}{indent}-")?;
                write_values(text, &deeper, item, item)?;
            }
        }
        string => writeln!(
            text,
            "{SECRET}{indent}{}",
            quoted(string.as_str().unwrap_or_default())
        )?,
    }
    Ok(())
}

fn has_string(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_string),
        Value::Object(fields) => fields.values().any(has_string),
        other => other.is_string(),
    }
}

/// On one line. JSON leaves bare some characters that YAML refuses, or takes for line breaks.
fn quoted(text: &str) -> String {
    let escaped = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    json!(text).to_string().chars().map(escaped).collect()
}

fn kustomization(release: &Release) -> Result<Option<Value>> {
    if release.patches.is_empty() && release.images.is_empty() {
        return Ok(None);
    }
    let mut patches = release.patches.clone();
    for entry in &mut patches {
        entry["patch"] = to_yaml(&entry["patch"])?.into();
    }
    let fields =
        json!({"resources": ["rendered.yaml"], "patches": patches, "images": release.images});
    Ok(Some(without_unset(fields)))
}

fn write_object(text: &mut String, object: Value) -> Result<()> {
    match object {
        Value::Object(fields) if fields.get("kind") == Some(&json!("Secret")) => {
            for (key, value) in fields {
                let is_content = key == "data"
                    || key == "stringData"
                    || value["annotations"].get(LAST_APPLIED).is_some();
                write_yaml(
                    text,
                    if is_content { SECRET } else { PLAIN },
                    &json!({key: value}),
                )?;
            }
            Ok(())
        }
        other => write_yaml(text, PLAIN, &other),
    }
}

fn write_yaml(text: &mut String, prefix: &str, value: &Value) -> Result<()> {
    for line in to_yaml(value)?.split_terminator('\n') {
        writeln!(text, "{prefix}{line}")?;
    }
    Ok(())
}

/// Kubernetes reads YAML 1.1, in which some strings that serde_yaml leaves bare are booleans or
/// numbers. A value that holds one is written as JSON, which is YAML too and has no such doubt.
fn to_yaml(value: &Value) -> Result<String> {
    if !has_ambiguous_string(value) {
        return Ok(serde_yaml::to_string(value)?);
    }
    let Value::Object(fields) = value else {
        return Ok(format!("{value}\n"));
    };
    let mut text = String::new();
    for (key, value) in fields {
        if is_ambiguous(key) || has_ambiguous_string(value) {
            writeln!(text, "{}:", json!(key))?;
            write_yaml(&mut text, PLAIN, value)?;
        } else {
            text += &serde_yaml::to_string(&json!({key: value}))?;
        }
    }
    Ok(text)
}

fn has_ambiguous_string(value: &Value) -> bool {
    match value {
        Value::String(text) => is_ambiguous(text),
        Value::Array(items) => items.iter().any(has_ambiguous_string),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| is_ambiguous(key) || has_ambiguous_string(value)),
        _ => false,
    }
}

fn is_ambiguous(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let digits = lower.trim_start_matches(['+', '-', '.']);
    let is_number = digits.starts_with(|c: char| c.is_ascii_digit())
        && (digits.contains('_')
            || digits.starts_with('0') && digits.len() > 1 && !digits.starts_with("0."));
    let is_date =
        text.as_bytes().get(4) == Some(&b'-') && text.bytes().take(4).all(|c| c.is_ascii_digit());
    is_number || is_date || ["y", "n", "yes", "no", "on", "off", "<<"].contains(&lower.as_str())
}
