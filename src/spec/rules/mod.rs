//! The rules across fields and documents. The model relies on all of them.

mod access;
mod control_plane;
mod group;
mod iam;
mod labels;
mod names;
mod network;
mod routing;
mod tags;
mod volumes;

use std::collections::HashSet;
use std::hash::Hash;

use super::{
    AddonFields, ClusterSpec, ComponentFields, InstanceGroup, Manifest, NoEffect, Problems,
    SUPPORTED_MINORS,
};

pub(super) use access::{replace_gossip, ssh_key};
pub use names::cluster_name;
pub(super) use network::MOST_SUBNETS;

/// The rules and defaults of a family of fields. Checks also run on manifests with other errors.
pub trait Rules {
    const WITHOUT_EFFECT: &[NoEffect] = &[];

    fn check_cluster(_manifest: &Manifest, _problems: &mut Problems) {}

    fn check_group(_manifest: &Manifest, _group: &InstanceGroup, _problems: &mut Problems) {}

    /// For `get --full`.
    fn fill_defaults(_cluster: &mut ClusterSpec) {}
}

/// Whether the field at a path says where something runs.
pub(super) fn decides_placement(path: &str) -> bool {
    let last = path.rsplit('.').next().unwrap_or_default();
    let name = last.split('[').next().unwrap_or_default();
    let is_inside = |list| path.starts_with(list);
    ["spec", "spec.role"].contains(&path)
        || (is_inside("spec.subnets") && ["subnets", "name", "zone", "type"].contains(&name))
        || (is_inside("spec.etcdClusters") && ["etcdClusters", "etcdMembers"].contains(&name))
}

/// The `Cluster` document. `has_subnets` says that their names, zones and types could be read.
pub(super) fn cluster(manifest: &Manifest, has_subnets: bool, problems: &mut Problems) {
    names::cluster(manifest, problems);
    version(&manifest.cluster, problems);
    network::ranges(&manifest.cluster, problems);
    network::subnets(&manifest.cluster, problems);
    if has_subnets {
        network::one_region(&manifest.cluster, problems);
        routing::check(&manifest.cluster, problems);
        access::api_balancer(&manifest.cluster, problems);
    }
    access::dns(manifest, problems);
    access::sources(manifest, problems);
    control_plane::etcd(&manifest.cluster, problems);
    iam::check(manifest, problems);
    tags::cluster(manifest, problems);
    group::rolling_update(&manifest.cluster.rolling_update, problems);
    ComponentFields::check_cluster(manifest, problems);
    AddonFields::check_cluster(manifest, problems);
}

/// What the `Cluster` document says about its groups, once they are all known.
pub(super) fn placement(manifest: &Manifest, problems: &mut Problems) {
    control_plane::members_and_groups(manifest, problems);
    access::balancer_zones(manifest, problems);
}

/// A group, as far as it can be judged without its cluster.
pub(super) fn group_alone(group: &InstanceGroup, problems: &mut Problems) {
    names::check("metadata.name", &group.name, problems);
    group::alone(&group.spec, problems);
    labels::check(&group.spec, problems);
    volumes::group(&group.spec, problems);
    tags::group_alone(group, problems);
}

pub(super) fn group(
    manifest: &Manifest,
    group: &InstanceGroup,
    has_subnets: bool,
    problems: &mut Problems,
) {
    names::group(manifest, group, problems);
    if has_subnets {
        group::subnets(&manifest.cluster, &group.spec, problems);
    }
    group::inherited(&manifest.cluster, &group.spec, problems);
    tags::group(manifest, group, problems);
    ComponentFields::check_group(manifest, group, problems);
    AddonFields::check_group(manifest, group, problems);
}

fn version(cluster: &ClusterSpec, problems: &mut Problems) {
    let version = &cluster.kubernetes_version;
    let (oldest, newest) = SUPPORTED_MINORS.into_inner();
    if version.major != 1 || !SUPPORTED_MINORS.contains(&version.minor) {
        let message = format!("Kubernetes {version} is not supported");
        problems
            .error("spec.kubernetesVersion", message)
            .hint(format!("use a version from 1.{oldest} to 1.{newest}"));
    }
}

/// The items that an earlier one equals, with their places.
fn repeats<T: Hash + Eq + Clone>(items: impl IntoIterator<Item = T>) -> Vec<(usize, T)> {
    let mut seen = HashSet::new();
    let numbered = items.into_iter().enumerate();
    numbered
        .filter(|(_, item)| !seen.insert(item.clone()))
        .collect()
}

/// Reports each item of the list at `path` that is there twice. `field` leads from item to text.
pub(super) fn unique<'a>(
    path: &str,
    field: &str,
    items: impl IntoIterator<Item = &'a String>,
    problems: &mut Problems,
) {
    for (index, item) in repeats(items) {
        let message = format!("{} is listed twice", super::problems::quoted(item));
        problems
            .error(format!("{path}[{index}]{field}"), message)
            .hint("change or remove one of the two");
    }
}
