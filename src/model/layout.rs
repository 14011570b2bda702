//! Which range each subnet has, checked against the VPC as it is.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;

use super::facts::BorrowedVpc;
use crate::cluster::names::NAME_TAG;
use crate::cluster::ownership;
use crate::error::{Context, Error, Result};
use crate::resources::Inventory;
use crate::resources::network::subnet;
use crate::resources::network::subnet::LiveSubnet;
use crate::spec::{self, ClusterSpec, Manifest, Subnet};

#[derive(Debug, Default)]
pub struct Layout {
    /// The ranges of the subnets that we make, by name.
    pub ranges: BTreeMap<String, Ipv4Net>,
    /// By name.
    pub borrowed: BTreeMap<String, LiveSubnet>,
}

/// A range that is in use, by a subnet that has this logical name if it is ours.
struct Taken {
    range: Ipv4Net,
    id: String,
    ours: Option<String>,
}

impl Layout {
    /// `pinned` has the ranges that were chosen before.
    pub fn new(
        manifest: &Manifest,
        cluster_id: &str,
        vpc: Option<&BorrowedVpc>,
        live: &Inventory,
        pinned: &BTreeMap<String, Ipv4Net>,
    ) -> Result<Self> {
        let cluster = &manifest.cluster;
        let networks = vpc.map_or_else(
            || Ok(cluster.networks()),
            |vpc| borrowed_networks(cluster, vpc),
        )?;
        let taken = taken(cluster_id, vpc, live);
        let mut layout = Self::default();
        let mut undecided = Vec::new();
        for subnet in &cluster.subnets {
            let name = format!("{}.{}", subnet.name, manifest.name);
            let existing = taken
                .iter()
                .find(|taken| taken.ours.as_ref() == Some(&name))
                .map(|taken| taken.range);
            match (
                &subnet.id,
                subnet
                    .cidr
                    .or(existing)
                    .or(pinned.get(&subnet.name).copied()),
            ) {
                (Some(id), _) => drop(
                    layout
                        .borrowed
                        .insert(subnet.name.clone(), borrowed_subnet(subnet, id, vpc)?),
                ),
                (None, Some(range)) => {
                    if existing.is_none() {
                        check_free(range, &networks, &taken)
                            .context(format_args!("subnet {}", subnet.name))?;
                    }
                    layout.ranges.insert(subnet.name.clone(), range);
                }
                (None, None) => undecided.push(subnet),
            }
        }
        if !undecided.is_empty() {
            let used: Vec<Ipv4Net> = taken
                .iter()
                .map(|taken| taken.range)
                .chain(layout.ranges.values().copied())
                .collect();
            let kinds: Vec<_> = undecided.iter().map(|subnet| subnet.kind).collect();
            let chosen = spec::allocate_subnets(
                *networks.first().context("the VPC has no range")?,
                cluster.widest_subnet(),
                &used,
                &kinds,
            )?;
            layout.ranges.extend(
                undecided
                    .iter()
                    .map(|subnet| subnet.name.clone())
                    .zip(chosen),
            );
        }
        Ok(layout)
    }

    /// The ranges that the spec left to us.
    pub fn chosen(&self, cluster: &ClusterSpec) -> BTreeMap<String, Ipv4Net> {
        let mut chosen = self.ranges.clone();
        chosen.retain(|name, _| {
            cluster
                .subnet(name)
                .is_some_and(|subnet| subnet.cidr.is_none())
        });
        chosen
    }
}

fn listed(ranges: &[Ipv4Net]) -> String {
    ranges
        .iter()
        .map(Ipv4Net::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

/// The VPC's ranges, starting with the one in which to make subnets.
fn borrowed_networks(cluster: &ClusterSpec, vpc: &BorrowedVpc) -> Result<Vec<Ipv4Net>> {
    if let Some(range) = cluster
        .networks()
        .iter()
        .find(|range| !vpc.ranges.contains(range))
    {
        let hint = format!(
            "it has {}; a borrowed VPC is never changed, so correct `networkCIDR` or `additionalNetworkCIDRs`",
            listed(&vpc.ranges)
        );
        return Err(Error::new(format!("{} has no range {range}", vpc.id)).hint(hint));
    }
    let pods =
        (!cluster.networking.pods_use_vpc_addresses()).then(|| ("podCIDR", cluster.pod_range()));
    for (field, range) in pods
        .into_iter()
        .chain([("serviceClusterIPRange", cluster.service_range())])
    {
        if let Some(network) = vpc
            .ranges
            .iter()
            .find(|network| spec::overlap(network, &range))
        {
            return Err(Error::new(format!(
                "{field} {range} overlaps {network}, a range of {}",
                vpc.id
            ))
            .hint(format!("set `{field}` to a range outside the VPC")));
        }
    }
    Ok(cluster
        .network_cidr
        .iter()
        .chain(
            vpc.ranges
                .iter()
                .filter(|range| Some(**range) != cluster.network_cidr),
        )
        .copied()
        .collect())
}

fn taken(cluster_id: &str, vpc: Option<&BorrowedVpc>, live: &Inventory) -> Vec<Taken> {
    let ours = live.of::<subnet::Subnet>().map(|(found, subnet)| Taken {
        range: subnet.cidr,
        id: found.id.clone(),
        ours: Some(found.key.name.clone()),
    });
    let in_vpc = vpc.iter().flat_map(|vpc| &vpc.subnets).map(|subnet| {
        let is_ours = ownership::has_id(&subnet.tags, cluster_id);
        Taken {
            range: subnet.settings.cidr,
            id: subnet.id.clone(),
            ours: subnet.tags.get(NAME_TAG).filter(|_| is_ours).cloned(),
        }
    });
    let mut taken: Vec<Taken> = ours.chain(in_vpc).collect();
    taken.sort_by_key(|taken| taken.range);
    taken
}

fn check_free(range: Ipv4Net, networks: &[Ipv4Net], taken: &[Taken]) -> Result<()> {
    if !networks.iter().any(|network| network.contains(&range)) {
        return Err(Error::new(format!("{range} is outside the VPC"))
            .hint(format!("choose a range in {}", listed(networks))));
    }
    match taken.iter().find(|taken| spec::overlap(&taken.range, &range)) {
        None => Ok(()),
        Some(Taken { range: theirs, id, ours: None }) => {
            Err(Error::new(format!("{range} overlaps {theirs}, the range of {id}")).hint("choose another `cidr`, remove it to get a free one, or borrow that subnet with `id`"))
        }
        Some(Taken { range: theirs, id, ours: Some(name) }) => Err(Error::new(format!("{range} overlaps {theirs}, the range of the cluster's subnet {name} ({id})"))
            .hint("a subnet cannot be renamed: choose another `cidr`, or first remove the old subnet and apply")),
    }
}

fn borrowed_subnet(subnet: &Subnet, id: &str, vpc: Option<&BorrowedVpc>) -> Result<LiveSubnet> {
    let problem = |message: String| Error::new(format!("subnet {}: {message}", subnet.name));
    let vpc = vpc.ok_or_else(|| {
        problem("only a borrowed VPC's subnets can be borrowed".to_owned()).hint("set `networkID`")
    })?;
    let live = vpc.subnets.iter().find(|live| live.id == id);
    let live = live.ok_or_else(|| {
        problem(format!("{} has no subnet {id}", vpc.id)).hint(format!(
            "`aws ec2 describe-subnets --filters Name=vpc-id,Values={}` lists its subnets",
            vpc.id
        ))
    })?;
    let subnet::Subnet { zone, cidr, .. } = &live.settings;
    if *zone != subnet.zone {
        return Err(
            problem(format!("{id} is in {zone}, not {}", subnet.zone)).hint("correct its `zone`")
        );
    }
    match subnet.cidr {
        Some(asked) if asked != *cidr => {
            Err(problem(format!("{id} has the range {cidr}, not {asked}"))
                .hint("correct its `cidr`, or remove it"))
        }
        _ => Ok(live.clone()),
    }
}
