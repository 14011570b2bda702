//! What a node does on boot, rendered from the spec. No clock, network or SDK here.
//!
//! User data fetches one script by its digest. That script writes the files made here and runs
//! `templates/node/bin/boot`, which finds out only what differs between a group's instances.

pub mod addons;
mod containerd;
mod control_plane;
mod downloads;
mod etcd;
mod files;
mod kubelet;
mod machine;
mod permissions;
mod pod_role;
mod redact;
mod user_data;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use semver::Version;
use serde_json::json;

use crate::cluster::Role;
use crate::cluster::names::{Identity, NodeStore};
use crate::error::Result;
use crate::spec::{InstanceGroup, Manifest};
use files::{Files, digest, script};

pub use downloads::{Download, default_patch, unpinned_downloads};
pub use etcd::version as etcd_version;
pub use kubelet::node_labels;
pub use permissions::{control_plane_role, permissions};
pub use redact::redacted;
pub use user_data::bastion_user_data;

/// The least that the certificates which a node gets at its first boot last.
pub const NODE_CERTIFICATE_DAYS: u32 = 455;

pub struct Context<'a> {
    pub manifest: &'a Manifest,
    pub identity: &'a Identity,
    pub store: &'a NodeStore,
    /// Digests from publishers, by URL.
    pub checksums: &'a BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub struct NodeConfig {
    /// Relative to the node store's root. It ends in the body's digest.
    pub key: String,
    pub body: String,
    pub user_data: Vec<u8>,
    /// A short value for each thing that the body is made from, to tell why it changed.
    pub parts: BTreeMap<String, String>,
}

/// One group at one version.
struct Node<'a> {
    context: &'a Context<'a>,
    group: &'a InstanceGroup,
    architecture: &'a str,
    version: &'a Version,
}

impl Node<'_> {
    fn cluster(&self) -> &crate::spec::ClusterSpec {
        &self.context.manifest.cluster
    }

    fn is_control_plane(&self) -> bool {
        self.group.spec.role == Role::ControlPlane
    }
}

pub fn render(
    context: &Context,
    group: &InstanceGroup,
    architecture: &str,
    version: &Version,
) -> Result<NodeConfig> {
    let node = Node {
        context,
        group,
        architecture,
        version,
    };
    let mut files = Files::default();
    add_scripts(&node, &mut files)?;
    downloads::add(&node, &mut files)?;
    containerd::add(&node, &mut files);
    kubelet::add(&node, &mut files)?;
    let prefix = if node.is_control_plane() {
        etcd::add(&node, &mut files)?;
        control_plane::add(&node, &mut files)?;
        pod_role::add(&node, &mut files)?;
        NodeStore::CONTROL_PLANE_CONFIG
    } else {
        NodeStore::WORKER_CONFIG
    };
    machine::add(&node, &mut files)?;

    let components = &group.spec.components;
    files.part("additionalUserData", &components.additional_user_data);
    files.part("compressUserData", components.compress_user_data);
    files.part("nodeStore", (context.store, &context.identity.id));
    let (body, parts) = files.finish(&group.name, &node_labels(group))?;
    let key = format!("{prefix}{}/{}", group.name, digest(&body));
    let user_data = user_data::for_node(&node, &key)?;
    Ok(NodeConfig {
        key,
        body,
        user_data,
        parts,
    })
}

fn add_scripts(node: &Node, files: &mut Files) -> Result<()> {
    let identity = node.context.identity;
    let mut scripts = vec![
        script!("lib/common.sh"),
        script!("lib/install.sh"),
        script!("bin/boot"),
        script!("bin/kubelet"),
        script!("bin/watch"),
    ];
    let mut services = vec![("watch", "Follow the cluster's addresses")];
    let client = if node.is_control_plane() {
        scripts.extend([
            ("lib/role.sh", script!("lib/control-plane.sh").1),
            script!("lib/identity.sh"),
            script!("lib/batch.sh"),
            script!("lib/admission.sh"),
            script!("lib/etcd.sh"),
            script!("lib/space.sh"),
            script!("lib/retention.sh"),
            script!("lib/pod-role.sh"),
            script!("lib/metadata.py"),
            script!("bin/metadata"),
            script!("bin/admit"),
            script!("bin/addons"),
            script!("bin/backup"),
            script!("bin/upkeep"),
            ("bin/install-addons", crate::node::addons::INSTALLER),
        ]);
        services.extend([
            ("admit", "Admit workers to the cluster"),
            ("addons", "Install the cluster's add-ons"),
            ("backup", "Back etcd up"),
            ("metadata", "Answer pods in place of the metadata service"),
            ("upkeep", "Keep etcd from filling up"),
        ]);
        "admin"
    } else {
        scripts.push(("lib/role.sh", script!("lib/worker.sh").1));
        "kubelet-client"
    };
    for (path, text) in &scripts {
        let mode = if path.starts_with("bin/") {
            "0755"
        } else {
            "0644"
        };
        files.write_as(&format!("/opt/kedger/{path}"), mode, *text);
    }
    for (name, description) in services {
        let unit = files::render("service", json!({"name": name, "description": description}))?;
        files.unit(&format!("kedger-{name}.service"), unit);
    }
    files.part("bootScripts", (scripts, user_data::AWS_LIBRARY));

    files.set("CLUSTER_NAME", &identity.name);
    files.set("CLUSTER_ID", &identity.id);
    files.set("REGION", &identity.region);
    files.set("API_HOST", identity.internal_api_name());
    files.set("API_CLIENT", format!("/etc/kubernetes/pki/{client}"));
    Ok(())
}
