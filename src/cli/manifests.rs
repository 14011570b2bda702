//! What `-f` names, as files: directories opened, and `--set` applied.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::files::read_file;
use crate::error::{Context, Error, Result};
use crate::spec::{self, File};
use crate::ui;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Settings {
    /// Set a field of the files' Cluster, or of another document as in ig/nodes:spec.maxSize=5
    #[arg(long, value_name = "PATH=VALUE", requires = "files")]
    set: Vec<String>,
    /// Remove a field from the files; this comes before any --set
    #[arg(long, value_name = "PATH", requires = "files")]
    unset: Vec<String>,
}

impl Settings {
    /// The manifests at these paths, with the settings made.
    pub fn read(&self, paths: &[String]) -> Result<Vec<File>> {
        let mut files = Vec::new();
        for path in paths {
            match path != "-" && Path::new(path).is_dir() {
                true => files.extend(read_directory(path)?),
                false => files.push(read_file(path)?),
            }
        }
        let (files, warnings) = spec::with_overrides(files, &self.unset, &self.set)?;
        warnings.iter().for_each(ui::warn);
        Ok(files)
    }
}

/// Its manifests in the order of their names. With `--prune` a file that is passed over would
/// delete a group, so whatever could hold one is mentioned.
fn read_directory(directory: &str) -> Result<Vec<File>> {
    let list = || -> Result<Vec<_>> { fs::read_dir(directory)?.map(|it| Ok(it?.path())).collect() };
    let mut paths = list().context(format_args!("cannot read {directory}"))?;
    paths.sort();
    let (mut files, mut passed_over) = (Vec::new(), Vec::new());
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let extension = extension.to_lowercase();
        if KUSTOMIZATIONS.contains(&&*name) {
            let quoted = shlex::try_quote(directory)?;
            return Err(Error::new(format!(
                "{directory} has a {name}, which kedger does not apply"
            ))
            .hint(format!(
                "pipe `kustomize build {quoted}` into this command, and give -f -"
            )));
        } else if name.starts_with('.') {
            continue;
        } else if path.is_dir() {
            passed_over.push(format!("{name}/"));
        } else if EXTENSIONS.contains(&extension.as_str()) {
            let file = read_file(&path.to_string_lossy())?;
            match is_ours_but_no_manifest(&file) {
                true => passed_over.push(name.into_owned()),
                false => files.push(file),
            }
        }
    }
    if !passed_over.is_empty() {
        let names = passed_over.join(", ");
        ui::note(format_args!("not read in {directory}: {names}"));
    }
    if files.is_empty() {
        return Err(Error::new(format!("{directory} holds no manifest"))
            .hint("a directory's files are read if they end in .yaml, .yml or .json, and its subdirectories are not"));
    }
    Ok(files)
}

/// The JSON Schema and saved plans, which people keep beside their manifests.
fn is_ours_but_no_manifest(file: &File) -> bool {
    let (text, ..) = encoding_rs::UTF_8.decode(&file.bytes);
    serde_json::from_str::<Value>(&text).is_ok_and(|json| {
        let has = |key: &str| json.get(key).is_some();
        !has("kind") && (has("$schema") || has("clusterId"))
    })
}
