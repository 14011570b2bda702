//! Writes a cluster's entries into the user's kubeconfig, leaving all else in it as it was.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::error::{Context, Error, Result};
use crate::names::internal_api_name;
use crate::ops::{self, Session};
use crate::pki::Keys;
use crate::spec::DnsType;
use crate::{env, ui};

pub const DEFAULT_ADMIN_LIFETIME: &str = "18h";

type Object = Map<String, Value>;

#[derive(Debug, Clone, Default)]
pub struct ExportOptions {
    /// Also writes an administrator's credential that lasts this long.
    pub admin: Option<Duration>,
    /// Default: `KUBECONFIG`, else `~/.kube/config`.
    pub path: Option<PathBuf>,
    /// An existing user for the context.
    pub user: Option<String>,
    /// Uses one of the load balancer's private addresses.
    pub internal: bool,
    pub api_server: Option<String>,
}

/// Reads the value of `--admin`.
pub fn parse_lifetime(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("a credential must last for some time".to_owned()),
        outcome => outcome.map_err(|error| error.to_string()),
    }
}

pub async fn export(session: &Session, options: &ExportOptions) -> Result<()> {
    let name = &session.manifest.name;
    let (discovery, keys) = tokio::try_join!(ops::discovery(session), ops::keys(session))?;
    let spec = &session.manifest.cluster;
    let host = if options.internal {
        let address = discovery.api_addresses.first();
        address
            .context("the load balancer has no private address yet")?
            .to_string()
    } else if spec.dns_type() == DnsType::Public {
        spec.api_name(name)
    } else {
        // A private zone's record resolves only inside the VPC; the balancer's name does anywhere.
        discovery.api_dns_name
    };
    let server = options
        .api_server
        .clone()
        .unwrap_or_else(|| format!("https://{host}"));
    let cluster = cluster_entry(&server, &internal_api_name(name), &keys);
    let admin = options
        .admin
        .map(|lifetime| admin_entry(&keys, lifetime))
        .transpose()?;

    let files = files(options.path.as_deref())?;
    if let Some(user) = &options.user
        && defining(&files, "users", user)?.is_none()
    {
        return Err(Error::new(format!("the kubeconfig has no user {user:?}"))
            .hint("`kubectl config get-users` lists them"));
    }
    // kubectl takes each entry from the first file that has it.
    let path = defining(&files, "contexts", name)?
        .or_else(|| files.iter().find(|path| path.exists()))
        .unwrap_or(&files[0]);
    let has_user = edit(path, |file| {
        merge(file, name, cluster, admin, options.user.as_deref())
    })?;
    ui::status(format_args!(
        "kubectl's context is now {name}, in {}.",
        path.display()
    ));
    if !has_user {
        ui::note("the context has no credential; `kedger export kubeconfig --admin` adds one");
    }
    Ok(())
}

/// Takes out what [`export`] wrote for a cluster that is gone. Entries that another tool wrote stay.
pub fn remove(name: &str) -> Result<()> {
    for path in files(None)? {
        let file = read(&path)?;
        let is_ours = |item: &Value| item["cluster"]["tls-server-name"] == internal_api_name(name);
        if named(&file, "clusters", name).is_some_and(is_ours) {
            edit(&path, |file| {
                forget(file, name);
                Ok(())
            })?;
            ui::status(format_args!("Removed {name} from {}.", path.display()));
        }
    }
    Ok(())
}

fn forget(file: &mut Object, name: &str) {
    let drop_from = |file: &mut Object, list: &str| {
        if let Some(Value::Array(items)) = file.get_mut(list) {
            items.retain(|item| item["name"] != name);
        }
    };
    drop_from(file, "clusters");
    if named(file, "contexts", name).is_some_and(|item| item["context"]["cluster"] == name) {
        drop_from(file, "contexts");
        if let Some(current) = file.get_mut("current-context").filter(|now| *now == name) {
            *current = "".into();
        }
    }
    if !items(file, "contexts").any(|item| item["context"]["user"] == name) {
        drop_from(file, "users");
    }
}

fn items<'a>(file: &'a Object, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    let list = file.get(list).and_then(Value::as_array);
    list.into_iter().flatten()
}

fn named<'a>(file: &'a Object, list: &str, name: &str) -> Option<&'a Value> {
    items(file, list).find(|item| item["name"] == name)
}

pub(super) fn cluster_entry(server: &str, certificate_name: &str, keys: &Keys) -> Object {
    object([
        ("server", server.to_owned()),
        ("tls-server-name", certificate_name.to_owned()),
        (
            "certificate-authority-data",
            BASE64_STANDARD.encode(keys.ca_pem()),
        ),
    ])
}

pub(super) fn admin_entry(keys: &Keys, lifetime: Duration) -> Result<Object> {
    // The name shows in the audit log.
    let user = env::setting("USER").map_or("kedger".to_owned(), |user| format!("kedger-{user}"));
    let (certificate, key) = keys.admin_credential(&user, lifetime)?;
    Ok(object([
        (
            "client-certificate-data",
            BASE64_STANDARD.encode(certificate),
        ),
        ("client-key-data", BASE64_STANDARD.encode(key)),
    ]))
}

fn object<const N: usize>(fields: [(&str, String); N]) -> Object {
    let entry = |(key, value): (&str, String)| (key.to_owned(), value.into());
    fields.into_iter().map(entry).collect()
}

/// Returns whether the context has a user.
fn merge(
    file: &mut Object,
    name: &str,
    cluster: Object,
    admin: Option<Object>,
    user: Option<&str>,
) -> Result<bool> {
    file.entry("apiVersion").or_insert("v1".into());
    file.entry("kind").or_insert("Config".into());
    let existing = entry(file, "cluster", name)?;
    // kubectl refuses either of these beside the embedded authority.
    existing.shift_remove("certificate-authority");
    existing.shift_remove("insecure-skip-tls-verify");
    existing.extend(cluster);
    let user = user.or(admin.is_some().then_some(name));
    if let Some(admin) = admin {
        *entry(file, "user", name)? = admin;
    }
    let context = entry(file, "context", name)?;
    context.insert("cluster".into(), name.into());
    if let Some(user) = user {
        context.insert("user".into(), user.into());
    }
    let has_user = context.get("user").is_some_and(|user| user != "");
    file.insert("current-context".into(), name.into());
    Ok(has_user)
}

/// The body of the cluster, user or context of this name, added if there is none.
fn entry<'a>(file: &'a mut Object, kind: &str, name: &str) -> Result<&'a mut Object> {
    let list = file.entry(format!("{kind}s")).or_insert(Value::Null);
    if list.is_null() {
        *list = json!([]);
    }
    let list = list
        .as_array_mut()
        .context(format_args!("`{kind}s` is not a list"))?;
    let position = list.iter().position(|item| item["name"] == name);
    let position = position.unwrap_or_else(|| {
        list.push(json!({"name": name}));
        list.len() - 1
    });
    let body = &mut list[position][kind];
    if body.is_null() {
        *body = json!({});
    }
    body.as_object_mut()
        .context(format_args!("{kind} {name} is not a mapping"))
}

/// The files that kubectl would read, in its order. Never empty.
fn files(given: Option<&Path>) -> Result<Vec<PathBuf>> {
    if let Some(path) = given {
        return Ok(vec![path.to_owned()]);
    }
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<PathBuf> = std::env::split_paths(&listed)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    if !listed.is_empty() {
        return Ok(listed);
    }
    let home = std::env::home_dir().context("there is no home directory; set KUBECONFIG")?;
    Ok(vec![home.join(".kube").join("config")])
}

fn defining<'a>(files: &'a [PathBuf], list: &str, name: &str) -> Result<Option<&'a PathBuf>> {
    for path in files {
        if named(&read(path)?, list, name).is_some() {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

fn read(path: &Path) -> Result<Object> {
    let parse = || -> Result<Object> {
        match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Object::new()),
            Ok(found) if !found.is_file() => return Err(Error::new("it is not a regular file")),
            _ => {}
        }
        let mut yaml: serde_yaml::Value = serde_yaml::from_str(&fs::read_to_string(path)?)?;
        yaml.apply_merge()?;
        Ok(serde_yaml::from_value::<Option<Object>>(yaml)?.unwrap_or_default())
    };
    parse().map_err(|error| {
        error
            .prefixed(format_args!(
                "cannot use {} as a kubeconfig",
                path.display()
            ))
            .hint("it was left as it is; mend it, or name another file in KUBECONFIG")
    })
}

/// Replaces the file in one step, with mode 0600, through any symbolic link.
fn edit<T>(path: &Path, change: impl FnOnce(&mut Object) -> Result<T>) -> Result<T> {
    let write = || -> Result<T> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let directory = target.parent().context("it is not a file")?;
        fs::create_dir_all(directory)?;
        let guard = File::open(directory)?;
        guard.lock()?;
        let mut file = read(&target)?;
        let outcome = change(&mut file)?;
        let mut draft = tempfile::NamedTempFile::new_in(directory)?;
        draft.write_all(serde_yaml::to_string(&file)?.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        Ok(outcome)
    };
    write().context(format_args!("writing {}", path.display()))
}
