//! The clusters, contexts and users of a kubeconfig, and which of them are a cluster's own.

use ::kube::config::{AuthInfo, Cluster};
use serde_json::{Value, from_value, json};
use sha2::{Digest, Sha256};

use super::file::Object;
use super::plugin::is_iam_user;
use crate::cluster::names::internal_api_name;
use crate::error::{Context, Result};

const AUTHORITY: &str = "certificate-authority-data";
/// The extension that says whose an entry is, since clusters in different accounts can share a name.
const MARK: &str = "kedger.io/cluster";

/// A cluster, as its entries name it.
pub struct Owner<'a> {
    pub name: &'a str,
    pub id: &'a str,
    pub account: &'a str,
}

/// Whose a cluster entry is.
#[derive(PartialEq)]
pub enum Whose {
    Ours,
    /// An earlier cluster's of this name and account, which cannot exist beside this one.
    Predecessors,
    /// It names no authority, as an entry that was prepared by hand.
    Nobodys,
    Others,
}

impl Owner<'_> {
    /// What its entries may be called: the second is for when a namesake has the first.
    pub fn entry_names(&self) -> [String; 2] {
        let Self { name, account, .. } = *self;
        [name.to_owned(), format!("{name}@{account}")]
    }

    pub fn has_marked(&self, cluster: &Value) -> bool {
        mark(cluster).is_some_and(|mark| mark["id"] == self.id)
    }

    /// Whether the entry of its name is kedger's, and does not say for which cluster.
    pub fn may_own_unmarked(&self, file: &Object) -> bool {
        body(file, "cluster", self.name).is_some_and(|cluster| {
            cluster["tls-server-name"] == internal_api_name(self.name) && mark(cluster).is_none()
        })
    }

    /// `ours` is the entry that would be written.
    pub fn whose(&self, cluster: &Value, ours: &Cluster) -> Whose {
        let has = |key: &str| cluster.get(key).is_some();
        if self.has_marked(cluster) || cluster[AUTHORITY] == json!(ours.certificate_authority_data)
        {
            Whose::Ours
        } else if mark(cluster).is_some_and(|mark| mark["account"] == self.account) {
            Whose::Predecessors
        } else if has(AUTHORITY) || has("certificate-authority") {
            Whose::Others
        } else {
            Whose::Nobodys
        }
    }

    /// The name that its entries have in these files, or else the first that is free.
    pub fn entry_name(&self, files: &[Object], ours: &Cluster) -> Option<String> {
        let whose = |name: &str| {
            // kubectl takes each entry from the first file that has it.
            let found = files.iter().find_map(|file| body(file, "cluster", name));
            found.map_or(Whose::Nobodys, |cluster| self.whose(cluster, ours))
        };
        let serves_another = |name: &str| {
            let mut contexts = files.iter().flat_map(|file| items(file, "context"));
            contexts.any(|item| {
                let cluster = item["context"]["cluster"].as_str().unwrap_or_default();
                (item["name"] == name || item["context"]["user"] == name)
                    && !["", name].contains(&cluster)
            })
        };
        let names = self.entry_names();
        let own = names.iter().find(|name| whose(name) == Whose::Ours);
        let is_free = |name: &&String| whose(name) != Whose::Others && !serves_another(name);
        own.or_else(|| names.iter().find(is_free)).cloned()
    }

    pub fn mark(&self, file: &mut Object, name: &str) -> Result<()> {
        let cluster = entry(file, "cluster", name)?;
        let authority = fingerprint(cluster.get(AUTHORITY).unwrap_or(&Value::Null));
        let mark = json!({"id": self.id, "account": self.account, "authority": authority});
        entry(cluster, "extension", MARK)?.extend(from_value::<Object>(mark)?);
        Ok(())
    }

    /// Gives its entries other authorities and perhaps another credential, and changes nothing else.
    pub fn rekey(
        &self,
        file: &mut Object,
        name: &str,
        authorities: &str,
        admin: Option<AuthInfo>,
    ) -> Result<()> {
        entry(file, "cluster", name)?.insert(AUTHORITY.into(), authorities.into());
        if let Some(admin) = admin {
            entry(file, "user", name)?.extend(from_value::<Object>(json!(admin))?);
        }
        self.mark(file, name)
    }

    /// Returns whether the context has a user.
    pub fn merge(
        &self,
        file: &mut Object,
        name: &str,
        cluster: &Cluster,
        admin: Option<AuthInfo>,
        user: Option<&str>,
    ) -> Result<bool> {
        file.entry("apiVersion").or_insert("v1".into());
        file.entry("kind").or_insert("Config".into());
        let whose = body(file, "cluster", name).map(|found| self.whose(found, cluster));
        let has_certificate = body(file, "user", name)
            .is_some_and(|user| user.get("client-certificate-data").is_some());
        if whose == Some(Whose::Predecessors) && has_certificate && user != Some(name) {
            drop_entry(file, "user", name);
            entry(file, "context", name)?.retain(|key, value| key != "user" || value != name);
        }
        let existing = entry(file, "cluster", name)?;
        // kubectl refuses either of these beside the embedded authority.
        existing.shift_remove("certificate-authority");
        existing.shift_remove("insecure-skip-tls-verify");
        existing.extend(from_value::<Object>(json!(cluster))?);
        self.mark(file, name)?;
        let user = user.or(admin.is_some().then_some(name));
        if let Some(admin) = admin {
            *entry(file, "user", name)? = from_value(json!(admin))?;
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
}

/// Gives a context without a user the IAM login, and returns whether the context has that one.
/// A login that is there follows the cluster's settings, and keeps its profile.
pub fn offer_login(file: &mut Object, name: &str, login: &AuthInfo) -> Result<bool> {
    let chosen = body(file, "context", name).and_then(|context| context["user"].as_str());
    let is_another = chosen.is_some_and(|user| !["", name].contains(&user));
    if is_another || body(file, "user", name).is_some_and(|user| !is_iam_user(user)) {
        return Ok(false);
    }
    let exec = json!(login.exec);
    let arguments = exec["args"].clone();
    entry(file, "user", name)?.entry("exec").or_insert(exec)["args"] = arguments;
    entry(file, "context", name)?.insert("user".into(), name.into());
    Ok(true)
}

/// A mark counts only while the entry has the authority that it was made for: other tools write
/// over an entry and leave its extensions.
pub fn mark(cluster: &Value) -> Option<&Value> {
    let mark = body(cluster.as_object()?, "extension", MARK)?;
    (mark["authority"] == fingerprint(&cluster[AUTHORITY])).then_some(mark)
}

fn fingerprint(authority: &Value) -> String {
    let digest = Sha256::digest(authority.as_str().unwrap_or_default());
    hex::encode(&digest[..8])
}

pub fn forget(file: &mut Object, name: &str) {
    drop_entry(file, "cluster", name);
    if body(file, "context", name).is_some_and(|context| context["cluster"] == name) {
        drop_entry(file, "context", name);
        if let Some(current) = file.get_mut("current-context").filter(|now| *now == name) {
            *current = "".into();
        }
    }
    if !items(file, "context").any(|item| item["context"]["user"] == name) {
        drop_entry(file, "user", name);
    }
}

fn drop_entry(file: &mut Object, kind: &str, name: &str) {
    if let Some(Value::Array(items)) = file.get_mut(&format!("{kind}s")) {
        items.retain(|item| item["name"] != name);
    }
}

fn items<'a>(file: &'a Object, kind: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    let list = file.get(&format!("{kind}s")).and_then(Value::as_array);
    list.into_iter().flatten()
}

/// The body of the cluster, user, context or extension of this name.
pub fn body<'a>(file: &'a Object, kind: &str, name: &str) -> Option<&'a Value> {
    Some(&items(file, kind).find(|item| item["name"] == name)?[kind])
}

/// Like [`body`], but added if there is none.
fn entry<'a>(file: &'a mut Object, kind: &str, name: &str) -> Result<&'a mut Object> {
    let list = file.entry(format!("{kind}s")).or_insert(Value::Null);
    if list.is_null() {
        *list = json!([]);
    }
    let list = (list.as_array_mut()).context(format_args!("`{kind}s` is not a list"))?;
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
