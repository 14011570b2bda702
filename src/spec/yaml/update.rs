//! Makes a document hold another value, and leaves the text of all that stays the same.

use serde_json::Value as Json;

use super::rewrite::parse;
use super::{Node, Step, remove, set, to_text};
use crate::error::Result;

/// One document, as Kubernetes reads it.
pub fn read(text: &str) -> Result<Json> {
    Ok(parse(text)?.root.to_json())
}

/// `wanted` is a mapping. JSON stays JSON, and YAML keeps its comments.
pub fn update(text: &str, wanted: &Json) -> Result<String> {
    let found = read(text)?;
    if found.is_null() {
        let comments = text.lines().filter(|line| line.starts_with('#'));
        let comments: String = comments.flat_map(|line| [line, "\n"]).collect();
        Ok(comments + &to_text(&Node::from_json(wanted)))
    } else if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() {
        Ok(super::emit::escaped(&format!("{wanted:#}\n")))
    } else {
        update_at(text.to_owned(), &[], &found, wanted)
    }
}

fn update_at(mut text: String, path: &[Step], found: &Json, wanted: &Json) -> Result<String> {
    let at = |step| [path, &[step]].concat();
    let put = |text: String, step, found: Option<&Json>, wanted| match found {
        Some(found) => update_at(text, &at(step), found, wanted),
        None => set(&text, &at(step), &Node::from_json(wanted)),
    };
    match (found, wanted) {
        _ if found == wanted => {}
        (Json::Object(found), Json::Object(wanted)) => {
            for (key, value) in wanted {
                text = put(text, Step::Key(key.clone()), found.get(key), value)?;
            }
            for key in found.keys().filter(|key| !wanted.contains_key(*key)) {
                text = remove(&text, &at(Step::Key(key.clone())))?;
            }
        }
        (Json::Array(found), Json::Array(wanted)) => {
            let mut kept: Vec<&Json> = found.iter().collect();
            while kept.len() > wanted.len() {
                let gone = kept.iter().position(|item| !wanted.contains(item));
                let gone = gone.unwrap_or(wanted.len());
                kept.remove(gone);
                text = remove(&text, &at(Step::Index(gone)))?;
            }
            for (index, item) in wanted.iter().enumerate() {
                text = put(text, Step::Index(index), kept.get(index).copied(), item)?;
            }
        }
        _ => text = set(&text, path, &Node::from_json(wanted))?,
    }
    Ok(text)
}
