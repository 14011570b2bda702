//! What the repairs of a control plane decide: the spec that follows, the volumes that go, and whether etcd allows it.
//!
//! A repair first retires a volume, in the pins. Listings then give it another name, so every plan
//! takes its member for one without a volume. It is deleted last, when the data is shown to be elsewhere.

mod edits;
mod proof;
mod volumes;

pub use edits::{Destination, moved, without_members};
pub use proof::{Voter, Voters, check_unused};
pub use volumes::{
    ensure_none_unfinished, forget, is_in_place, notes, retire_for_removal, retire_for_replacement,
    set_aside,
};

use crate::error::{Error, Result};
use crate::spec::{EtcdMember, InstanceGroup, Manifest, Subnet};

/// Where the spec puts a member.
pub struct Seat<'a> {
    pub group: &'a InstanceGroup,
    pub subnet: &'a Subnet,
}

pub fn seat<'a>(manifest: &'a Manifest, member: &str) -> Result<Seat<'a>> {
    let of = |member: &EtcdMember| {
        let group = manifest.group(&member.instance_group)?;
        let subnet = manifest.cluster.subnet(group.spec.subnets.first()?)?;
        Some(Seat { group, subnet })
    };
    let mut members = manifest.cluster.etcd_members().iter();
    let found = members.find(|it| it.name == member);
    found.and_then(of).ok_or_else(|| unknown(manifest, member))
}

pub fn members(manifest: &Manifest) -> Vec<String> {
    let members = manifest.cluster.etcd_members().iter();
    members.map(|member| member.name.clone()).collect()
}

fn unknown(manifest: &Manifest, member: &str) -> Error {
    let (name, members) = (&manifest.name, members(manifest).join(", "));
    Error::new(format!("cluster {name} has no etcd member {member:?}"))
        .hint(format!("it has {members}"))
}
