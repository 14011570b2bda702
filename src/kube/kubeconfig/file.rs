//! Finds, reads and changes kubeconfig files.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{Context, Error, Result};
use crate::spec::yaml;

pub type Object = serde_json::Map<String, Value>;

/// The files that kubectl would read, in its order. Never empty.
pub fn paths(given: Option<&Path>) -> Result<Vec<PathBuf>> {
    if let Some(path) = given {
        return Ok(vec![path.to_owned()]);
    }
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty());
    let listed = Vec::from_iter(listed);
    if !listed.is_empty() {
        return Ok(listed);
    }
    let home = std::env::home_dir().context("there is no home directory; set KUBECONFIG")?;
    Ok(vec![home.join(".kube").join("config")])
}

pub fn read(path: &Path) -> Result<Object> {
    Ok(load(path)?.1)
}

/// The file's text, and what it holds.
fn load(path: &Path) -> Result<(String, Object)> {
    let parse = || -> Result<(String, Object)> {
        match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Default::default()),
            Ok(found) if !found.is_file() => return Err(Error::new("it is not a regular file")),
            _ => {}
        }
        let text = fs::read_to_string(path)?.replace("\r\n", "\n");
        let text = text.trim_start_matches('\u{feff}').to_owned();
        match yaml::read(&text)? {
            Value::Null => Ok((text, Object::new())),
            Value::Object(fields) => Ok((text, fields)),
            _ => Err(Error::new("it is not a mapping")),
        }
    };
    let hint = "it was left as it is; mend it, or name another file in KUBECONFIG";
    let parsed = parse().context(format!("cannot use {} as a kubeconfig", path.display()));
    parsed.map_err(|error| error.hint(hint))
}

/// Replaces the file in one step, with mode 0600, through any symbolic link. Only the
/// values that change are written anew.
pub fn edit<T>(path: &Path, change: impl FnOnce(&mut Object) -> Result<T>) -> Result<T> {
    let write = || -> Result<T> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let directory = target.parent().context("it is not a file")?;
        fs::create_dir_all(directory)?;
        let guard = File::open(directory)?;
        guard.lock()?;
        let (text, mut file) = load(&target)?;
        let outcome = change(&mut file)?;
        let mut draft = tempfile::NamedTempFile::new_in(directory)?;
        draft.write_all(yaml::update(&text, &file.into())?.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        Ok(outcome)
    };
    write().context(format_args!("writing {}", path.display()))
}
