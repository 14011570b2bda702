//! The stored documents after a repair. Each edit does nothing the second time.

use super::{members, seat, unknown};
use crate::cluster::pins::Pins;
use crate::error::{Error, Result};
use crate::spec::{Document, Manifest, Subnet};
use crate::ui;

#[derive(Debug, Clone)]
pub enum Destination {
    Zone(String),
    Subnet(String),
}

/// In a zone, the one subnet that is of the same type as the member's.
fn subnet_at<'a>(manifest: &'a Manifest, from: &Subnet, to: &Destination) -> Result<&'a Subnet> {
    let subnets = manifest.cluster.subnets.iter();
    let (fitting, wanted) = match to {
        Destination::Subnet(name) => (
            Vec::from_iter(subnets.filter(|it| it.name == *name)),
            format!("subnet {name:?}"),
        ),
        Destination::Zone(zone) => (
            Vec::from_iter(subnets.filter(|it| it.zone == *zone && it.kind == from.kind)),
            format!("{:?} subnet in {zone:?}", from.kind),
        ),
    };
    match fitting[..] {
        [subnet] => Ok(subnet),
        [] => Err(Error::new(format!("the spec has no {wanted}"))
            .hint("add it to `subnets`, and run `kedger update cluster --yes` first")),
        _ => {
            let names = Vec::from_iter(fitting.iter().map(|it| it.name.as_str())).join(", ");
            Err(Error::new(format!("the spec has more than one {wanted}"))
                .hint(format!("choose with --subnet among {names}")))
        }
    }
}

/// With the member's group in another subnet. Also gives that subnet's zone.
pub fn moved(
    manifest: &Manifest,
    documents: &[Document],
    member: &str,
    to: &Destination,
) -> Result<(Vec<Document>, String)> {
    let seat = seat(manifest, member)?;
    let subnet = subnet_at(manifest, seat.subnet, to)?;
    let mut documents = documents.to_vec();
    let is_its = |it: &&mut Document| it.kind == Document::GROUP && it.name == seat.group.name;
    if !seat.group.spec.subnets.contains(&subnet.name)
        && let Some(group) = documents.iter_mut().find(is_its)
    {
        group.set(&format!(
            "spec.subnets={}",
            serde_json::json!([subnet.name])
        ))?;
    }
    Ok((documents, subnet.zone.clone()))
}

/// Without these members and their groups. One that has left the spec may still have a volume.
pub fn without_members(
    manifest: &Manifest,
    documents: &[Document],
    pins: &Pins,
    leaving: &[String],
) -> Result<Vec<Document>> {
    let all = members(manifest);
    let is_known = |member: &&String| {
        all.contains(member) || pins.etcd_volumes.contains_key(*member) || pins.is_repairing(member)
    };
    if let Some(member) = leaving.iter().find(|it| !is_known(it)) {
        return Err(unknown(manifest, member));
    }
    let left = all.iter().filter(|it| !leaving.contains(it)).count();
    if left % 2 == 0 {
        let message = format!("that would leave etcd {}", ui::count(left, "member"));
        return Err(Error::new(message).hint(format!(
            "name the members that go together, so that 3 or 1 of {} stay",
            all.join(", ")
        )));
    }
    let going = manifest.cluster.etcd_members().iter();
    let going = going.filter(|member| leaving.contains(&member.name));
    let groups = Vec::from_iter(going.map(|member| &member.instance_group));
    // kops's manifests list them again for the `events` cluster.
    let mut paths = Vec::new();
    for (index, etcd) in manifest.cluster.etcd_clusters.iter().enumerate() {
        let listed = etcd.etcd_members.iter().enumerate();
        let going = listed.filter(|(_, member)| groups.contains(&&member.instance_group));
        paths.extend(going.map(|(at, _)| format!("spec.etcdClusters[{index}].etcdMembers[{at}]")));
    }
    let mut documents = documents.to_vec();
    documents.retain(|it| it.kind != Document::GROUP || !groups.contains(&&it.name));
    if let Some(cluster) = documents.iter_mut().find(|it| it.kind == Document::CLUSTER) {
        cluster.unset(&Vec::from_iter(paths.iter().map(String::as_str)))?;
    }
    Ok(documents)
}
