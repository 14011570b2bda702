//! What a cluster's resources tell of a spec that is lost, as far as a delete needs to know.

use std::collections::BTreeSet;

use crate::cluster::safeguards::{PROTECTION_TAG, Safeguards};
use crate::error::{Error, Result};
use crate::resources::compute::auto_scaling_group::AutoScalingGroup;
use crate::resources::compute::instances;
use crate::resources::storage::volume::Volume;
use crate::resources::swept::services::ServiceBalancer;
use crate::resources::{Found, Inventory, Kind, Ownership};

fn safeguards(live: &Inventory) -> Safeguards {
    Safeguards::read(live.of::<Volume>().map(|(found, _)| &found.tags))
}

pub fn refuse_if_protected(cluster: &str, region: &str, live: &Inventory) -> Result<()> {
    if !safeguards(live).is_protected {
        return Ok(());
    }
    let volumes = Vec::from_iter(live.of::<Volume>().map(|(found, _)| found.id.as_str())).join(" ");
    Err(Error::new(format!("cluster {cluster} has deletionProtection"))
        .hint(format!("to delete it, first run `aws ec2 delete-tags --region {region} --resources {volumes} --tags Key={PROTECTION_TAG}`")))
}

/// What the cluster's resources use and it did not make, and what its safeguards name.
pub fn borrowed(live: &Inventory) -> BTreeSet<String> {
    let made = || live.iter().filter(|it| it.ownership != Ownership::Foreign);
    // Kubernetes adds its own groups to our rules, and its own interfaces to our instances.
    let follows_spec = |it: &&Found| ![Kind::Rules, Kind::Instances].contains(&it.key.kind);
    let mut used = BTreeSet::from_iter(made().filter(follows_spec).flat_map(Found::needs));
    let machines = instances::all(live).map(|instance| &instance.id);
    for id in made().map(|found| &found.id).chain(machines) {
        used.remove(id);
    }
    let groups = live.of::<AutoScalingGroup>();
    let classic = groups.flat_map(|(_, group)| &group.classic_balancers);
    used.extend(classic.map(|name| ServiceBalancer::borrowed_as(name)));
    used.extend(safeguards(live).borrowed);
    used.retain(|id| !id.is_empty());
    used
}

/// Not one of a VPC's ranges, whose ids start the same.
pub fn vpc_among(ids: &BTreeSet<String>) -> Option<String> {
    let is_vpc = |id: &&String| id.rsplit_once('-').is_some_and(|(kind, _)| kind == "vpc");
    ids.iter().find(is_vpc).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::instance::Instance;
    use crate::resources::compute::instances::Instances;
    use crate::resources::fixtures::{inventory, with};

    #[test]
    fn what_our_resources_use_and_we_did_not_make_is_borrowed() {
        let mut live = inventory(&[
            "security-group ours needs=their-vpc",
            "security-group-rules rules part-of=ours needs=a-services-group",
            "launch-template template needs=ours,their-group",
            "route-table table needs=our-node,their-nat",
            "subnet own-but-named",
            "load-balancer namesakes foreign needs=elsewhere",
            "etcd-volume a tag:kedger.io/borrowed/1=own-but-named",
        ]);
        let node = Instance {
            id: "our-node".to_owned(),
            ..Instance::default()
        };
        let group = AutoScalingGroup {
            classic_balancers: ["legacy".to_owned()].into(),
            ..AutoScalingGroup::default()
        };
        live.extend([
            with("instances nodes", Instances::new(vec![node])),
            with("auto-scaling-group group", group),
        ]);
        assert_eq!(
            Vec::from_iter(borrowed(&live)).join(", "),
            "load balancer legacy, own-but-named, their-group, their-nat, their-vpc"
        );
    }

    #[test]
    fn only_a_vpc_is_taken_for_the_borrowed_one() {
        let mut ids = BTreeSet::from(["vpc-cidr-assoc-0a", "vpce-0a"].map(str::to_owned));
        assert_eq!(vpc_among(&ids), None);
        ids.insert("vpc-f0".to_owned());
        assert_eq!(vpc_among(&ids).as_deref(), Some("vpc-f0"));
    }

    #[test]
    fn one_protected_volume_protects_the_cluster() {
        let refusal = |second: &str| {
            refuse_if_protected("c", "eu-west-1", &inventory(&["etcd-volume a", second])).err()
        };
        assert!(refusal("etcd-volume b").is_none());
        let error = refusal("etcd-volume b tag:kedger.io/deletion-protection=true").unwrap();
        assert!(error.hints()[0].contains("--resources a b "));
    }
}
