//! What a plan refuses, before anything is written.

use semver::Version;

use crate::cluster::pins::Pins;
use crate::cluster::protocol;
use crate::error::{Error, Result};
use crate::resources::storage::volume::Volume;
use crate::resources::{Diff, Found, Ids, Inventory, Key, Kind, Wanted};
use crate::spec::Manifest;

/// How many minor versions a kubelet may be behind the API server.
const KUBELET_SKEW: u64 = 3;
/// The oldest patch of each minor that etcd's upgrade guides let go on to the next.
const ETCD_READY_TO_UPGRADE: [Version; 2] = [Version::new(3, 5, 26), Version::new(3, 6, 11)];

pub(super) fn check_update(wanted: &Wanted, found: &Found, diff: &Diff, ids: &Ids) -> Result<()> {
    let fields = wanted.resource.fields();
    let Some(change) = diff.0.iter().find(|change| fields.is_immutable(change)) else {
        return wanted.resource.check_change(&wanted.tags, found, ids);
    };
    let [old, new] = [&change.old, &change.new].map(|value| value.as_deref().unwrap_or("unset"));
    let (resource, field) = (found.described(), change.label());
    let message = format!("{resource}: AWS cannot change {field} from {old} to {new}");
    Err(Error::new(message).hint(wanted.key.kind.traits().immutable_hint))
}

/// Refuses a spec that running nodes could not follow.
pub fn check_pins(manifest: &Manifest, pins: &Pins) -> Result<()> {
    let wanted = manifest.cluster.networking.provider();
    match pins.networking.as_deref() {
        Some(applied) if applied != wanted => Err(Error::new(format!(
            "networking cannot change from {applied} to {wanted} once the cluster is applied"
        ))
        .hint("nodes of the two kinds could not reach each other's pods: create a new cluster")),
        _ => Ok(()),
    }
}

fn check_step(what: &str, from: &Version, to: &Version) -> Result<()> {
    if to < from {
        let error = Error::new(format!("{what} cannot go back from {from} to {to}"));
        return Err(error.hint(format!("set the version to {from} or later")));
    }
    if to.minor > from.minor + 1 {
        let next = format!("{}.{}", from.major, from.minor + 1);
        let error = Error::new(format!("{what} cannot skip from {from} to {to}"));
        return Err(error.hint(format!("upgrade to {next} and roll the cluster first")));
    }
    Ok(())
}

fn check_etcd_patch(from: &Version, to: &Version) -> Result<()> {
    let is_ahead = |ready: &&Version| ready.minor == from.minor && *ready > from;
    match ETCD_READY_TO_UPGRADE.iter().find(is_ahead) {
        Some(ready) if to.minor > from.minor => Err(Error::new(format!(
            "etcd cannot go safely from {from} to {to}"
        ))
        .hint(format!(
            "set `etcdClusters[].version` to {ready} or a later patch, and roll the cluster first"
        ))),
        _ => Ok(()),
    }
}

/// `control_plane` and `workers` are the versions that instances run.
pub fn check_versions(
    manifest: &Manifest,
    pins: &Pins,
    control_plane: &[Version],
    workers: &[Version],
) -> Result<()> {
    let (cluster, wanted) = (&manifest.cluster, &manifest.cluster.kubernetes_version);
    // What runs counts for more than what was applied, so that an upgrade can be taken back until its roll begins.
    let applied = pins.kubernetes_version.as_ref();
    let stand_in = applied.filter(|_| control_plane.is_empty());
    for running in control_plane.iter().chain(stand_in) {
        check_step("Kubernetes", running, wanted)?;
    }
    if let Some(oldest) = workers.iter().min()
        && wanted.minor > oldest.minor + KUBELET_SKEW
    {
        return Err(Error::new(format!(
            "some workers run {oldest}, which is too old for a control plane at {wanted}"
        ))
        .hint("run `kedger rolling-update cluster --yes` first"));
    }
    let is_taken_back = applied.is_some_and(|applied| wanted < applied);
    let etcd = crate::node::etcd_version(cluster, wanted);
    let follows_kubernetes = cluster
        .etcd()
        .is_none_or(|etcd| etcd.settings.version.is_none());
    match &pins.etcd_version {
        Some(applied) if !(is_taken_back && follows_kubernetes) => {
            check_step("etcd", applied, &etcd)?;
            check_etcd_patch(applied, &etcd)
        }
        _ => Ok(()),
    }
}

/// Refuses a spec that lacks one of the members that have a volume.
pub fn check_members<'a>(
    manifest: &Manifest,
    mut known: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let members = manifest.cluster.etcd_members();
    match known.find(|name| members.iter().all(|member| member.name != *name)) {
        Some(dropped) => Err(Error::new(format!(
            "etcd member {dropped} has a volume, and is not in the spec"
        ))
        .hint("put it back, since a member cannot be renamed; `kedger delete member` removes members, and finishes a removal that was begun")),
        None => Ok(()),
    }
}

/// Refuses to put something empty in the place of lost data.
pub fn check_data(manifest: &Manifest, pins: &Pins, live: &Inventory) -> Result<()> {
    let cluster = &manifest.name;
    let present: Vec<&str> = live
        .of::<Volume>()
        .filter(|(found, _)| !Volume::is_retired(found))
        .map(|(found, _)| Volume::member(&found.key.name))
        .collect();
    let pinned = pins.etcd_volumes.keys().map(String::as_str);
    check_members(manifest, present.iter().copied().chain(pinned))?;
    let lost: Vec<String> = pins
        .etcd_volumes
        .iter()
        .filter(|(member, _)| !present.contains(&member.as_str()))
        .map(|(member, id)| format!("{id} of member {member}"))
        .collect();
    if !lost.is_empty() {
        let list = lost.join(", ");
        let error = Error::new(format!("etcd's data is missing: AWS no longer has {list}"));
        return Err(if lost.len() < present.len() {
            error.hint(format!("the other members have it: `kedger restore volume --name {cluster} --yes` makes a new volume and lets them fill it"))
        } else {
            error.hint(format!("restore it with `kedger restore cluster --name {cluster} --backup ID --yes`; `kedger get backups` lists the ids"))
        });
    }
    let keys = live.get(&Key::new(Kind::ClusterKeys, protocol::KEYS));
    if !present.is_empty() && keys.is_none() {
        let place = pins.node_store.as_ref().map_or_else(
            || protocol::KEYS.to_owned(),
            |store| format!("s3://{}/{}", store.bucket, store.key(protocol::KEYS)),
        );
        return Err(Error::new(format!("the cluster has etcd volumes, but its keys are missing from {place}"))
            .hint("new keys could not read its Secrets or verify its tokens: put that object back, from an older version or a copy"));
    }
    Ok(())
}
