//! Writes a cluster's entries into the user's kubeconfig, leaving all else in it as it was.

mod entries;
mod file;

use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use crate::cluster::names::internal_api_name;
use crate::cluster::pki::{AdminGroup, Keys};
use crate::error::{Context, Error, Result};
use crate::ops::{self, Session};
use crate::spec::DnsType;
use crate::{env, ui};
use entries::{Claim, Owner, body};

pub const DEFAULT_ADMIN_LIFETIME: &str = "18h";

type Object = Map<String, Value>;

#[derive(Debug, Clone, Default)]
pub struct ExportOptions {
    /// Also writes an administrator's credential that lasts this long.
    pub admin: Option<Duration>,
    pub group: AdminGroup,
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
        .map(|lifetime| credential(&keys, options.group, lifetime))
        .transpose()?;

    let paths = file::paths(options.path.as_deref())?;
    let files = paths.iter().map(|path| file::read(path));
    let files = files.collect::<Result<Vec<_>>>()?;
    let defining = |kinds: &[&str], name: &str| {
        let defines = |file| kinds.iter().any(|kind| body(file, kind, name).is_some());
        Some(&paths[files.iter().position(defines)?])
    };
    if let Some(user) = &options.user
        && defining(&["user"], user).is_none()
    {
        return Err(Error::new(format!("the kubeconfig has no user {user:?}"))
            .hint("`kubectl config get-users` lists them"));
    }
    let owner = owner(session);
    let entry = owner.entry_name(&files, &cluster).ok_or_else(|| {
        let names = owner.entry_names().join(" and ");
        Error::new(format!("in your kubeconfig, {names} are other clusters'"))
            .hint("remove the entries of one of them, or name another file in KUBECONFIG")
    })?;
    let path = defining(&["cluster", "context"], &entry)
        .or_else(|| paths.iter().find(|path| path.exists()))
        .unwrap_or(&paths[0]);
    let has_user = file::edit(path, |file| {
        owner.merge(file, &entry, cluster, admin, options.user.as_deref())
    })?;
    ui::status(format_args!(
        "kubectl's context is now {entry}, in {}.",
        path.display()
    ));
    if entry != *name && defining(&["cluster", "context"], name).is_some() {
        ui::note(format_args!(
            "the entries called {name} are another cluster's, and stay"
        ));
    }
    if !has_user {
        ui::note("the context has no credential; `kedger export kubeconfig --admin` adds one");
    }
    Ok(())
}

/// Marks the entries that show only by their authority whose they are, while the keys still exist.
pub async fn mark_own_entries(session: &Session) -> Result<()> {
    let owner = owner(session);
    // No trouble here stops a delete: `remove` reports the entries that stay.
    for path in file::paths(None).unwrap_or_default() {
        if file::read(&path).is_ok_and(|found| is_unmarked(&found, owner.name))
            && let Ok(keys) = ops::keys(session).await
        {
            let ours = cluster_entry("", "", &keys);
            let _ = file::edit(&path, |file| {
                let claim = body(file, "cluster", owner.name).map(|it| owner.claim(it, &ours));
                match claim {
                    Some(Claim::Ours) => owner.mark(file, owner.name),
                    _ => Ok(()),
                }
            });
        }
    }
    Ok(())
}

/// Takes out what [`export`] wrote for a cluster that is gone. A namesake's entries stay.
pub fn remove(session: &Session) -> Result<()> {
    let owner = owner(session);
    for path in file::paths(None)? {
        let found = file::read(&path)?;
        let is_ours = |file: &Object, name: &str| {
            body(file, "cluster", name).is_some_and(|cluster| owner.has_marked(cluster))
        };
        let names = owner.entry_names();
        if let Some(name) = names.iter().find(|name| is_ours(&found, name)) {
            file::edit(&path, |file| {
                if is_ours(file, name) {
                    entries::forget(file, name);
                }
                Ok(())
            })?;
            ui::status(format_args!("Removed {name} from {}.", path.display()));
        } else if is_unmarked(&found, owner.name) {
            ui::note(format_args!(
                "{} stays in {}, since it may be another cluster of that name",
                owner.name,
                path.display()
            ));
        }
    }
    Ok(())
}

/// The account that a cluster entry is marked with, or named after.
pub fn account_of(entry: &str) -> Option<String> {
    let paths = file::paths(None).ok()?;
    let mut files = paths.iter().filter_map(|path| file::read(path).ok());
    let cluster = files.find_map(|file| body(&file, "cluster", entry).cloned())?;
    let marked = entries::mark(&cluster).and_then(|mark| mark["account"].as_str());
    let named = entry.split_once('@').map(|(_, account)| account);
    marked.or(named).map(str::to_owned)
}

/// Whether the entry of this name is kedger's, and does not say for which cluster.
fn is_unmarked(file: &Object, name: &str) -> bool {
    body(file, "cluster", name).is_some_and(|cluster| {
        cluster["tls-server-name"] == internal_api_name(name) && entries::mark(cluster).is_none()
    })
}

fn owner(session: &Session) -> Owner<'_> {
    let state = &session.state;
    Owner {
        name: &state.name,
        id: &state.id,
        account: state.pins.account.as_deref().unwrap_or_default(),
    }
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

/// For kedger's own calls, which must work when RBAC does not. It is never written down.
pub(super) fn admin_entry(keys: &Keys, lifetime: Duration) -> Result<Object> {
    credential(keys, AdminGroup::Masters, lifetime)
}

fn credential(keys: &Keys, group: AdminGroup, lifetime: Duration) -> Result<Object> {
    // The name shows in the audit log.
    let user = env::setting("USER").map_or("kedger".to_owned(), |user| format!("kedger-{user}"));
    let (certificate, key) = keys.admin_credential(&user, group, lifetime)?;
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
