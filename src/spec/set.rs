//! `--set` and `--unset`, with kops's paths.

use std::collections::BTreeMap;

use super::problems::Dropped;
use super::shape::Shape;
use super::yaml::{self, Node, Step};
use super::{Document, classes, suggest};
use crate::error::{Context, Error, Result};

impl Document {
    /// Applies `path=value`. A list gains the comma-separated values, unless they are in brackets.
    pub fn set(&mut self, assignment: &str) -> Result<()> {
        let (path, value) = assignment.split_once('=').ok_or_else(|| {
            Error::new(format!("cannot set `{assignment}`: it has no value"))
                .hint("write path=value, such as spec.minSize=3")
        })?;
        let text = self.with_value(path, value);
        self.text = text.context(format_args!("cannot set {path}"))?;
        Ok(())
    }

    /// For a path that [`Self::set`] refuses, or could not tell the keys of.
    pub(super) fn set_text(&mut self, keys: &[&str], text: &str) -> Result<()> {
        let steps = Vec::from_iter(keys.iter().map(|key| Step::Key((*key).to_owned())));
        self.text = yaml::set(&self.text, &steps, &Node::scalar(text, true))?;
        Ok(())
    }

    /// Every index counts from the document as it is now.
    pub fn unset(&mut self, paths: &[&str]) -> Result<()> {
        let mut places = BTreeMap::new();
        for path in paths {
            let found = self.places(path).context(format!("cannot unset {path}"))?;
            places.extend(found.into_iter().map(|steps| (steps, path)));
        }
        let mut last_first = places.iter().rev();
        self.text = last_first.try_fold(self.text.clone(), |text, (steps, path)| {
            yaml::remove(&text, steps).context(format_args!("cannot unset {path}"))
        })?;
        Ok(())
    }

    fn with_value(&self, path: &str, value: &str) -> Result<String> {
        let root = self.root()?;
        let target = Target::parse(self, path)?;
        let paths = target.paths(&root);
        if paths.is_empty() {
            return Err(Error::new("the list has no items"));
        }
        let mut text = self.text.clone();
        for mut steps in paths {
            let is_bracketed = value.starts_with(['[', '{']);
            let node = match target.shape {
                Some(Shape::Text(_)) => Node::scalar(value, true),
                _ if is_bracketed => bracketed(value)?,
                Some(Shape::List(_)) if value.is_empty() => Node::list(Vec::new()),
                Some(Shape::Record(_) | Shape::Map(_)) if value.is_empty() => Node::map([]),
                Some(Shape::List(item)) => {
                    text = append(text, &steps, find(&root, &steps), value, item)?;
                    continue;
                }
                Some(Shape::Map(shape)) => {
                    let (key, value) = value.split_once('=').context("write path.key=value")?;
                    steps.push(Step::Key(key.to_owned()));
                    scalar(value, Some(shape))
                }
                shape => scalar(value, shape),
            };
            text = yaml::set(&text, &steps, &node)?;
        }
        Ok(text)
    }

    fn places(&self, path: &str) -> Result<Vec<Vec<Step>>> {
        let root = self.root()?;
        let target = Target::parse(self, path)?;
        let mut paths = target.paths(&root);
        paths.retain(|steps| find(&root, steps).is_some());
        if let Some(unknown) = target.unknown.filter(|_| paths.is_empty()) {
            let message = format!("`{}` is not a field", unknown.key);
            return Err(Error::new(message).hint(suggest::field(&unknown)));
        }
        Ok(paths)
    }
}

/// What a path names.
struct Target {
    /// `None` stands for `[*]`.
    steps: Vec<Option<Step>>,
    shape: Option<&'static Shape>,
    unknown: Option<Dropped>,
}

impl Target {
    fn parse(document: &Document, path: &str) -> Result<Self> {
        let kind_prefix = format!("{}.", document.kind.to_lowercase());
        let mut rest = path.strip_prefix(&kind_prefix).unwrap_or(path);
        if ["apiVersion", "kind", "metadata", "metadata.name", ""].contains(&rest) {
            return Err(Error::new("that would make it another object"));
        }
        let mut target = Self {
            steps: Vec::new(),
            shape: Shape::of_kind(&document.kind),
            unknown: None,
        };
        let mut pattern = document.kind.clone();
        while !rest.is_empty() {
            let step;
            (step, rest) = next_step(rest, target.shape).ok_or_else(|| {
                Error::new("that is not a path").hint("write it like spec.subnets[0].cidr")
            })?;
            if let Some(Step::Key(key)) = &step {
                let parent = pattern.clone();
                pattern = format!("{parent}.{key}");
                let child = target.shape.and_then(|shape| shape.child(key));
                if target.shape.is_some() && child.is_none() && classes::is_unknown(&parent, key) {
                    target.unknown = Some(Dropped {
                        parent,
                        key: key.clone(),
                        is_unknown: true,
                        inner: None,
                    });
                }
                target.shape = child;
            } else {
                pattern += "[]";
                target.shape = match target.shape {
                    Some(Shape::List(item)) => Some(item),
                    _ => None,
                };
            }
            target.steps.push(step);
        }
        Ok(target)
    }

    /// The paths with each `[*]` filled in.
    fn paths(&self, root: &Node) -> Vec<Vec<Step>> {
        let mut paths = vec![Vec::new()];
        for step in &self.steps {
            for path in std::mem::take(&mut paths) {
                let items = find(root, &path).and_then(Node::items).unwrap_or_default();
                let steps = match step {
                    Some(step) => vec![step.clone()],
                    None => (0..items.len()).map(Step::Index).collect(),
                };
                paths.extend(steps.into_iter().map(|it| [&path[..], &[it]].concat()));
            }
        }
        paths
    }
}

fn next_step<'a>(path: &'a str, shape: Option<&Shape>) -> Option<(Option<Step>, &'a str)> {
    let is_map = matches!(shape, Some(Shape::Map(_)));
    if let Some(inside) = path.strip_prefix('[') {
        let (inside, rest) = inside.split_once(']')?;
        let step = match inside.parse() {
            _ if inside == "*" && !is_map => None,
            Ok(index) if !is_map => Some(Step::Index(index)),
            _ => Some(Step::Key(inside.trim_matches(['"', '\'']).to_owned())),
        };
        return Some((step, rest));
    }
    let path = path.strip_prefix('.').unwrap_or(path);
    // The key of a label, tag or registry holds dots itself.
    let end = match shape {
        Some(Shape::Map(value)) if matches!(**value, Shape::Text(_) | Shape::Flag) => None,
        Some(Shape::Map(value)) if matches!(**value, Shape::List(_)) => path.find('['),
        _ => path.find(['.', '[']),
    };
    let (key, rest) = path.split_at(end.unwrap_or(path.len()));
    (!key.is_empty()).then(|| (Some(Step::Key(key.to_owned())), rest))
}

fn find<'a>(root: &'a Node, steps: &[Step]) -> Option<&'a Node> {
    steps.iter().try_fold(root, |node, step| match step {
        Step::Key(key) => node.get(key),
        Step::Index(index) => node.items()?.get(*index),
    })
}

fn scalar(value: &str, shape: Option<&Shape>) -> Node {
    let is_text = matches!(shape, Some(Shape::Text(_) | Shape::Choice(_)));
    Node::scalar(value, is_text || value.is_empty())
}

fn bracketed(value: &str) -> Result<Node> {
    let hint = "write a list as [a, b] and a mapping as {key: value}";
    let tree = yaml::parse_valid(value).map_err(|fault| Error::new(fault.message).hint(hint))?;
    Ok(tree.root)
}

/// Adds the values that the list lacks, so that running a command twice does no harm.
fn append(
    mut text: String,
    steps: &[Step],
    list: Option<&Node>,
    values: &str,
    item: &Shape,
) -> Result<String> {
    let items = list.and_then(Node::items).unwrap_or_default();
    let mut present: Vec<Option<&str>> = items.iter().map(Node::text).collect();
    for value in values.split(',').map(str::trim) {
        if !present.contains(&Some(value)) {
            let path = [steps, &[Step::Index(present.len())]].concat();
            text = yaml::set(&text, &path, &scalar(value, Some(item)))?;
            present.push(Some(value));
        }
    }
    Ok(text)
}
