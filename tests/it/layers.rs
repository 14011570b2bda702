//! The shape of `src`, which docs/architecture.md describes.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top. A module may import only those on later lines.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["ops"],
    &["preflight"],
    &["plan", "roll"],
    &["facts", "kube", "store"],
    &["model"],
    &["node"],
    &["resources", "spec"],
    &["aws", "graph"],
    &["cluster", "wait"],
    &["env", "ui"],
    &["error"],
];
const PURE: [&str; 6] = ["cluster", "model", "node", "plan", "roll", "spec"];
/// It dates the certificates that it makes, which no plan holds.
const MAKES_KEYS: &str = "cluster/pki";
const EFFECTS: [&str; 13] = [
    "async ",
    "aws_sdk",
    "aws::",
    "tokio",
    "std::fs",
    "std::env",
    "env::setting",
    "::now",
    "ui::data",
    "ui::status",
    "ui::note",
    "ui::warn",
    "Progress",
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|it| it.unwrap().path());
    let below = paths.flat_map(|path| {
        if path.is_dir() {
            files(&path)
        } else {
            vec![path]
        }
    });
    below
        .filter(|it| it.extension() == Some("rs".as_ref()))
        .collect()
}

/// Each file's module path, such as `plan/update/world`, and its text.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().with_extension("");
        let name = name.to_str().unwrap().trim_end_matches("/mod").to_owned();
        (name, fs::read_to_string(path).unwrap())
    };
    let mut sources: Vec<_> = files(&root).into_iter().map(read).collect();
    sources.retain(|(name, _)| name != "lib" && name != "main");
    sources
}

fn top(module: &str) -> &str {
    module.split('/').next().unwrap()
}

/// The top modules of later layers are the only ones that a path from the crate's root may name.
fn upward_imports<'a>(module: &str, text: &'a str) -> Vec<&'a str> {
    let own = layer(top(module)).unwrap_or_else(|| panic!("{module} is in no layer"));
    let climb = "super::".repeat(module.split('/').count());
    let paths = text
        .split("crate::")
        .skip(1)
        .chain(text.split(&climb).skip(1));
    let heads = paths.flat_map(|path| match path.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![path],
    });
    let names = heads.filter_map(|head| {
        head.trim()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
    });
    names
        .filter(|name| *name != top(module) && layer(name).is_some_and(|it| it <= own))
        .collect()
}

#[test]
fn imports_point_down() {
    for (module, text) in sources() {
        assert_eq!(upward_imports(&module, &text), [""; 0], "in src/{module}");
    }
}

#[test]
fn an_import_from_above_or_beside_is_seen_in_any_form() {
    for (module, text, expected) in [
        ("plan/file", "use crate::ops::Session;", &["ops"][..]),
        (
            "plan/file",
            "use crate::{\n    ui,\n    roll::view,\n};",
            &["roll"],
        ),
        ("plan", "let it = super::cli::run();", &["cli"]),
        ("plan/file", "use super::super::preflight;", &["preflight"]),
        ("plan/file", "use crate::{plan, spec}; use super::cli;", &[]),
    ] {
        assert_eq!(upward_imports(module, text), expected, "{text}");
    }
}

#[test]
fn the_pure_modules_neither_read_nor_print_nor_ask_the_time() {
    for (module, text) in sources() {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        if PURE.contains(&top(&module)) && !module.contains("/tests") && module != MAKES_KEYS {
            let effect = EFFECTS.iter().find(|effect| code.contains(*effect));
            assert_eq!(effect, None, "in src/{module}");
        }
    }
}
