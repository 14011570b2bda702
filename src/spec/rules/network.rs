//! Address ranges and subnets.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;

use super::names;
use super::repeats::{repeats, unique};
use crate::cluster::region::region_of_zone;
use crate::spec::allocate::PREFIX_LENGTHS;
use crate::spec::problems::{Problems, listed, quoted};
use crate::spec::{ClusterSpec, allocate_subnets, overlap, suggest};

/// The most ranges that AWS lets a VPC have, after a quota increase.
const MOST_NETWORKS: usize = 50;
/// Five times AWS's default quota. Subnets are looked up by name in a list, which this keeps short.
pub const MOST_SUBNETS: usize = 1000;

/// The ranges of the VPC, the pods and the Services.
pub(super) fn ranges(cluster: &ClusterSpec, problems: &mut Problems) {
    if cluster.network_cidr.is_none() && cluster.network_id.is_none() {
        problems
            .error("spec.networkCIDR", "is missing")
            .hint("give a range such as 172.20.0.0/16, or borrow a VPC with `networkID`");
    }
    let primary = cluster
        .network_cidr
        .map(|range| ("spec.networkCIDR".to_owned(), range));
    let others = cluster.additional_network_cidrs.iter().enumerate();
    let others =
        others.map(|(index, range)| (format!("spec.additionalNetworkCIDRs[{index}]"), *range));
    let mut networks = Taken::default();
    for (path, range) in primary.into_iter().chain(others) {
        size(&path, range, problems);
        if let Some((other, _)) = networks.claim(range, "") {
            problems
                .error(path, format!("{range} overlaps {other}"))
                .hint("a VPC's ranges must be apart");
        }
    }
    if cluster.additional_network_cidrs.len() >= MOST_NETWORKS {
        let message = format!("a VPC has at most {MOST_NETWORKS} ranges");
        problems
            .error("spec.additionalNetworkCIDRs", message)
            .hint("use fewer, larger ranges");
    }
    pods_and_services(cluster, problems);
}

fn pods_and_services(cluster: &ClusterSpec, problems: &mut Problems) {
    let (pods, services) = (cluster.pod_range(), cluster.service_range());
    let has_pod_range = !cluster.networking.pods_use_vpc_addresses();
    let path_of =
        |own: Option<Ipv4Net>, path: &'static str| match (own, cluster.non_masquerade_cidr) {
            (Some(_), _) => path,
            (None, Some(_)) if has_pod_range => "spec.nonMasqueradeCIDR",
            (None, _) => "spec.networkCIDR",
        };
    let mut vpc = cluster.networks();
    vpc.extend(cluster.subnets.iter().filter_map(|subnet| subnet.cidr));
    // kubeadm gives each node a /24, and takes 16 bits of nodes and 20 of Services at most.
    let ranges = [
        (
            "Service",
            services,
            cluster.service_cluster_ip_range,
            "spec.serviceClusterIPRange",
            12..=28,
        ),
        ("pod", pods, cluster.pod_cidr, "spec.podCIDR", 8..=23),
    ];
    for (what, range, own, field, lengths) in
        ranges.into_iter().take(1 + usize::from(has_pod_range))
    {
        let path = path_of(own, field);
        let (widest, narrowest) = (lengths.start(), lengths.end());
        if !lengths.contains(&range.prefix_len()) {
            problems
                .error(
                    path,
                    format!("the {what} range {range} is too large or too small"),
                )
                .hint(format!(
                    "set `{field}` to a range from /{widest} to /{narrowest}"
                ));
        } else if let Some(network) = vpc.iter().find(|network| overlap(network, &range)) {
            problems
                .error(
                    path,
                    format!("the {what} range {range} overlaps the VPC's {network}"),
                )
                .hint(format!("set `{field}` to a range outside the VPC"));
        }
    }
    if has_pod_range && overlap(&pods, &services) {
        let path = match cluster.service_cluster_ip_range {
            Some(_) => "spec.serviceClusterIPRange",
            None => path_of(cluster.pod_cidr, "spec.podCIDR"),
        };
        problems
            .error(
                path,
                format!("the Service range {services} overlaps the pod range {pods}"),
            )
            .hint("set `serviceClusterIPRange` and `podCIDR` to ranges that are apart");
    }
}

pub(super) fn subnets(cluster: &ClusterSpec, problems: &mut Problems) {
    let all = &cluster.subnets;
    if all.is_empty() {
        problems
            .error("spec.subnets", "the cluster has no subnets")
            .hint("add one with a `name`, a `zone` and a `type`");
    } else if all.len() > MOST_SUBNETS {
        problems
            .error(
                "spec.subnets",
                format!("the cluster has {} subnets", all.len()),
            )
            .hint(format!("keep to {MOST_SUBNETS}"));
    }
    let names = all.iter().map(|subnet| &subnet.name);
    unique("spec.subnets[].name", names, problems);
    for (index, id) in repeats(all.iter().map(|subnet| subnet.id.as_ref())) {
        if let Some(id) = id {
            let message = format!("{id} is listed twice");
            problems
                .error(format!("spec.subnets[{index}].id"), message)
                .hint("list a borrowed subnet once; any group can use it");
        }
    }

    let mut networks = cluster.networks();
    networks.truncate(MOST_NETWORKS);
    let mut taken = Taken::default();
    for (index, subnet) in all.iter().enumerate() {
        let path = |field| format!("spec.subnets[{index}].{field}");
        names::check(path("name"), &subnet.name, problems);
        if subnet.id.is_some() && cluster.network_id.is_none() {
            problems
                .error(path("id"), "a borrowed subnet needs a borrowed VPC")
                .hint("set `spec.networkID` to the subnet's VPC");
        }
        let Some(range) = subnet.cidr else { continue };
        size(&path("cidr"), range, problems);
        if cluster.network_cidr.is_some() && !networks.iter().any(|it| it.contains(&range)) {
            let message = format!("{range} is outside the network");
            let networks = listed(networks.iter().map(Ipv4Net::to_string));
            // A borrowed VPC can have ranges that the spec does not list.
            match cluster.network_id {
                Some(_) => problems.warn(path("cidr"), message),
                None => problems.error(path("cidr"), message),
            }
            .hint(format!(
                "it must lie in {networks}, or in a range in `additionalNetworkCIDRs`"
            ));
        } else if let Some((other, name)) = taken.claim(range, &subnet.name) {
            problems
                .error(
                    path("cidr"),
                    format!("{range} overlaps {other} of the subnet {}", quoted(name)),
                )
                .hint("choose another range, or leave `cidr` out to get a free one");
        }
    }
    room(cluster, problems);
}

/// Whether the subnets without a range will fit in a VPC of our own.
fn room(cluster: &ClusterSpec, problems: &mut Problems) {
    /// AWS's default quota. Beyond it, the answer can wait for the plan.
    const MOST_TRIED: usize = 200;
    let own = cluster
        .network_cidr
        .filter(|it| PREFIX_LENGTHS.contains(&it.prefix_len()));
    let Some(network) = own.filter(|_| cluster.network_id.is_none()) else {
        return;
    };
    let taken: Vec<_> = cluster.subnets.iter().filter_map(|it| it.cidr).collect();
    let open = cluster.subnets.iter().filter(|it| it.cidr.is_none());
    let wanted: Vec<_> = open.map(|subnet| subnet.kind).collect();
    if cluster.subnets.len() <= MOST_TRIED
        && let Err(error) = allocate_subnets(network, cluster.widest_subnet(), &taken, &wanted)
    {
        problems
            .error("spec.networkCIDR", error.message())
            .hint(error.hints().concat());
    }
}

pub(super) fn one_region(cluster: &ClusterSpec, problems: &mut Problems) {
    let Some(first) = cluster.subnets.first() else {
        return;
    };
    let region = region_of_zone(&first.zone).unwrap_or_default();
    for (index, subnet) in cluster.subnets.iter().enumerate() {
        if region_of_zone(&subnet.zone) != Some(region) {
            let message = format!("{} is not in {region}, as the first subnet is", subnet.zone);
            problems
                .error(format!("spec.subnets[{index}].zone"), message)
                .hint("a cluster lives in one region");
        }
    }
}

pub(super) fn no_such_subnet(
    cluster: &ClusterSpec,
    path: String,
    name: &str,
    problems: &mut Problems,
) {
    let names = cluster.subnets.iter().map(|subnet| subnet.name.as_str());
    let all = format!("the cluster's subnets are {}", listed(names.clone()));
    let hint = match suggest::nearest(name, names.take(50)) {
        Some(best) if best.eq_ignore_ascii_case(name) => format!("did you mean `{best}`?"),
        _ => all,
    };
    problems
        .error(path, format!("there is no subnet {}", quoted(name)))
        .hint(hint);
}

fn size(path: &str, range: Ipv4Net, problems: &mut Problems) {
    if !PREFIX_LENGTHS.contains(&range.prefix_len()) {
        let too = if range.prefix_len() < *PREFIX_LENGTHS.start() {
            "large"
        } else {
            "small"
        };
        problems
            .error(path, format!("{range} is too {too} for AWS"))
            .hint("use a range from /16 to /28");
    }
}

/// Ranges that are apart, and whose they are.
#[derive(Default)]
struct Taken<'a>(BTreeMap<std::net::Ipv4Addr, (Ipv4Net, &'a str)>);

impl<'a> Taken<'a> {
    /// Takes a range, or tells which one is in its way.
    fn claim(&mut self, range: Ipv4Net, owner: &'a str) -> Option<(Ipv4Net, &'a str)> {
        let before = self.0.range(..=range.broadcast()).next_back();
        let clash = before
            .map(|(_, it)| *it)
            .filter(|(other, _)| overlap(other, &range));
        if clash.is_none() {
            self.0.insert(range.network(), (range, owner));
        }
        clash
    }
}
