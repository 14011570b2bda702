//! The Route 53 zone for the cluster's records.

use futures::future::try_join_all;

use crate::aws::{self, Aws, During, Listing};
use crate::cluster::names::ID_TAG;
use crate::error::{Error, Result};
use crate::model::facts::{HostedZone, canonical};
use crate::spec::{DnsType, Manifest};

/// The one of these private zones that resolves in the cluster's VPC.
async fn associated<'a>(
    aws: &Aws,
    manifest: &Manifest,
    cluster_id: &str,
    zones: Vec<&'a HostedZone>,
) -> Result<Option<&'a HostedZone>> {
    let vpcs: Vec<String> = match &manifest.cluster.network_id {
        Some(id) => vec![id.clone()],
        None => {
            let ours = aws::filter(format!("tag:{ID_TAG}"), [cluster_id]);
            let found = aws.ec2().describe_vpcs().filters(ours).all().await?;
            found.into_iter().filter_map(|vpc| vpc.vpc_id).collect()
        }
    };
    let get = |zone: &&HostedZone| aws.route53().get_hosted_zone().id(&zone.id).send();
    let described = try_join_all(zones.iter().map(get)).await;
    let place = described
        .during("route53:GetHostedZone")?
        .iter()
        .position(|zone| {
            let mut linked = zone.vpcs().iter().filter_map(|vpc| vpc.vpc_id.as_ref());
            linked.any(|id| vpcs.contains(id))
        });
    Ok(place.map(|place| zones[place]))
}

pub(super) async fn find(
    aws: &Aws,
    manifest: &Manifest,
    cluster_id: &str,
) -> Result<Option<HostedZone>> {
    let cluster = &manifest.cluster;
    let is_required = cluster.dns_type() != DnsType::None;
    let bastion = cluster.topology.bastion.as_ref();
    let is_named = cluster.master_public_name.is_some()
        || bastion.is_some_and(|it| it.bastion_public_name.is_some());
    let has_names = cluster.topology.dns.kind.is_none() && is_named;
    if !is_required && !has_names {
        return Ok(None);
    }
    let listed = aws.route53().list_hosted_zones().all().await?;
    let zones = listed.iter().map(|zone| HostedZone {
        id: zone.id().trim_start_matches("/hostedzone/").to_owned(),
        name: canonical(zone.name()),
        is_private: zone.config().is_some_and(|config| config.private_zone()),
    });
    let api = cluster.api_name(&manifest.name);
    let wants_private = cluster.dns_type() == DnsType::Private;
    let mut zones: Vec<HostedZone> = zones
        .filter(|zone| match &cluster.dns_zone {
            Some(asked) if zone.id == *asked => true,
            Some(asked) => zone.name == canonical(asked) && zone.is_private == wants_private,
            None => zone.covers(&api) && zone.is_private == wants_private,
        })
        .collect();
    zones.sort_by_key(|zone| (std::cmp::Reverse(zone.name.len()), zone.id.clone()));
    match zones.as_slice() {
        [] if !is_required => Ok(None),
        [] => {
            let kind = if wants_private { "private" } else { "public" };
            let which = cluster.dns_zone.clone().unwrap_or(format!("for {api}"));
            let error = Error::new(format!("Route 53 has no {kind} hosted zone {which}"));
            Err(error.hint(
                "create the zone, or set `topology.dns.type: None`: the cluster needs no DNS",
            ))
        }
        [first, second, ..] if first.name == second.name => {
            let namesakes = zones.iter().filter(|zone| zone.name == first.name);
            if wants_private
                && let Some(zone) =
                    associated(aws, manifest, cluster_id, namesakes.collect()).await?
            {
                return Ok(Some(zone.clone()));
            }
            Err(Error::new(format!(
                "several hosted zones are named {}: {} and {}",
                first.name, first.id, second.id
            ))
            .hint("set `dnsZone` to the id of one"))
        }
        [zone, ..] => Ok(Some(zone.clone())),
    }
}
