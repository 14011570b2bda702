//! What the user probably meant.

use super::Document;
use super::classes;
use super::problems::{Dropped, listed};
use super::shape::Shape;

/// Names from eksctl and the AWS API that turn up in groups and subnets.
const SYNONYMS: &[(&str, &str)] = &[
    ("instanceType", "machineType"),
    ("instanceTypes", "mixedInstancesPolicy"),
    ("instanceLifecycle", "mixedInstancesPolicy"),
    ("spot", "mixedInstancesPolicy"),
    ("spotPrice", "maxPrice"),
    ("desiredCapacity", "minSize"),
    ("ami", "image"),
    ("labels", "nodeLabels"),
    ("tags", "cloudLabels"),
    ("availabilityZone", "zone"),
    ("az", "zone"),
    ("availabilityZones", "subnets"),
    ("cidrBlock", "cidr"),
];

/// The candidate that is a typo away, whatever its case.
pub(super) fn nearest<'a>(word: &str, all: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = (word.len() / 4).clamp(1, 3);
    let close = |other: &&str| other.len().abs_diff(word.len()) <= allowed;
    let distance = |other: &str| strsim::osa_distance(&word.to_lowercase(), &other.to_lowercase());
    let ranked = all.into_iter().filter(close).map(|it| (distance(it), it));
    let (distance, best) = ranked.min_by_key(|(distance, _)| *distance)?;
    (distance <= allowed).then_some(best)
}

/// A hint for a value that is none of the choices.
pub(super) fn choice<S: AsRef<str>>(word: &str, choices: &[S]) -> String {
    let all = listed(choices);
    match nearest(word, choices.iter().map(S::as_ref)) {
        Some(best) => format!("did you mean `{best}`? The choices are {all}"),
        None => format!("the choices are {all}"),
    }
}

/// A hint for an unknown field: its right spelling or place, or else what may stand there.
pub(super) fn field(unknown: &Dropped) -> String {
    let Dropped {
        parent, key, inner, ..
    } = unknown;
    if key.contains('\u{a0}') {
        return "this line has no-break spaces; use ordinary ones".to_owned();
    }
    let known = known_paths();
    let split = known.iter().filter_map(|path| path.rsplit_once('.'));
    let beside = split.clone().filter(|(object, _)| object == parent);
    let siblings: Vec<&str> = beside.map(|(_, name)| name).collect();
    let kind = parent.split('.').next().unwrap_or_default();

    let sibling = |name: &str| format!("did you mean `{name}`?");
    let synonym = SYNONYMS
        .iter()
        .find(|(other, ours)| other == key && siblings.contains(ours));
    let respelt = || nearest(key, siblings.iter().copied()).map(sibling);
    let respelt_unsupported = || {
        let name = nearest(key, classes::kops_fields(parent))?;
        Some(format!("kops has `{name}`, which is not supported"))
    };
    let longer = || {
        let part = key.to_lowercase();
        let holds = |name: &&&str| part.len() > 3 && name.to_lowercase().contains(&part);
        let shortest = siblings.iter().filter(holds).min_by_key(|name| name.len());
        shortest.map(|name| sibling(name))
    };
    // A level too many, unless a field of this name elsewhere has the same inside it.
    let unwrapped = || {
        let inner = inner.as_deref()?;
        let is_sibling =
            siblings.contains(&inner) || classes::kops_fields(parent).any(|name| name == inner);
        let both = format!(".{key}.{inner}");
        let (_, path) = parent.split_once('.')?;
        (is_sibling && !known.iter().any(|path| path.ends_with(&both)))
            .then(|| format!("`{inner}` belongs directly under `{path}`, without `{key}`"))
    };
    let moved = |same_kind: bool| {
        let (object, _) = split
            .clone()
            .filter(|(object, name)| name == key && object.starts_with(kind) == same_kind)
            .min_by_key(|(object, _)| steps_between(object, parent))?;
        Some(match object.split_once('.') {
            Some((_, path)) if same_kind => format!("`{key}` belongs under `{path}`"),
            Some((kind, path)) => format!("`{key}` belongs in the {kind}, under `{path}`"),
            None => format!("`{key}` belongs at the top of the document, not indented"),
        })
    };
    synonym
        .map(|(_, ours)| sibling(ours))
        .or_else(|| respelt().filter(|_| key.len() > 4))
        .or_else(unwrapped)
        .or_else(|| moved(true))
        .or_else(respelt)
        .or_else(longer)
        .or_else(|| moved(false))
        .or_else(respelt_unsupported)
        .unwrap_or_else(|| match siblings.as_slice() {
            [] => "remove it: nothing can be set here".to_owned(),
            _ => format!("the fields here are {}", listed(&siblings)),
        })
}

/// Every field that is accepted.
fn known_paths() -> Vec<String> {
    let of_kind = |kind: &'static str| {
        let fields = Shape::of_kind(kind).map(|shape| shape.descendants(kind));
        let honoured = fields.into_iter().flatten().map(|(path, _)| path);
        let entries = classes::WITHOUT_EFFECT.iter();
        let without_effect = entries.filter_map(move |entry| entry.path_in(kind));
        honoured.chain(without_effect.map(move |path| format!("{kind}.{path}")))
    };
    Document::KINDS.into_iter().flat_map(of_kind).collect()
}

fn steps_between(first: &str, second: &str) -> usize {
    let (first, second) = (first.split('.').skip(1), second.split('.').skip(1));
    let pairs = first.clone().zip(second.clone());
    let shared = pairs.take_while(|(a, b)| a == b).count();
    first.count() + second.count() - 2 * shared
}
