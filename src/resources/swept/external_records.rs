//! The records that ExternalDNS made. Left behind, they would point at names and addresses that others can get.
//!
//! Its registry marks each with a TXT record, which holds the cluster's name and not its id.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_route53::types::{ResourceRecordSet, RrType};

use futures::future::try_join;

use super::services::ServiceBalancer;
use crate::aws::During;
use crate::cluster::names;
use crate::cluster::protocol;
use crate::resources::network::dns::{self, OWNER_PREFIX, RecordSets, name_and_zone};
use crate::resources::network::in_vpc::{Balancer, balancers};
use crate::resources::network::load_balancer;
use crate::resources::prelude::*;

/// A record with its mark. Either can be missing.
#[derive(Debug, Clone, Default)]
pub struct ExternalRecord {
    zone: String,
    targets: Vec<String>,
    mark: Option<String>,
    sets: RecordSets,
}

/// One hosted zone's sets, by name, type and set identifier.
struct Zone<'a>(BTreeMap<(&'a str, &'a str, Option<&'a str>), &'a ResourceRecordSet>);

impl<'a> Zone<'a> {
    fn new(sets: &'a [ResourceRecordSet]) -> Self {
        let entry = |set: &'a ResourceRecordSet| {
            let key = (set.name(), set.r#type().as_str(), set.set_identifier());
            (key, set)
        };
        Self(sets.iter().map(entry).collect())
    }

    /// The mark that kedger put beside a record of its own, for whichever cluster.
    fn kedgers_mark(&self, record: &ResourceRecordSet) -> Option<&'a ResourceRecordSet> {
        let name = format!("{OWNER_PREFIX}{}", record.name());
        self.0.get(&(name.as_str(), "TXT", None)).copied()
    }

    /// The address records, but for kedger's own, each with the mark of this owner; and such marks that are alone.
    fn pairs(
        &self,
        owner: &str,
    ) -> Vec<(Option<&'a ResourceRecordSet>, Option<&'a ResourceRecordSet>)> {
        let marks = self.0.values().filter(|set| is_mark_of(owner, set));
        let mut marks: BTreeMap<_, _> = marks
            .map(|set| ((set.name().to_owned(), set.set_identifier()), *set))
            .collect();
        let mut pairs = Vec::new();
        for record in self.0.values().copied() {
            let prefix = match record.r#type() {
                RrType::A if record.alias_target().is_none() => "a",
                // The registry files an alias under the type that it stands in for.
                RrType::A | RrType::Cname => "cname",
                RrType::Aaaa => "aaaa",
                _ => continue,
            };
            let name = format!("{prefix}-{}", record.name());
            let mark = marks.remove(&(name, record.set_identifier()));
            if self.kedgers_mark(record).is_none() {
                pairs.push((Some(record), mark));
            }
        }
        pairs.extend(marks.into_values().map(|mark| (None, Some(mark))));
        pairs
    }

    /// The API's name of another cluster that is called like ours, and so has our owner id.
    fn namesake(&self, cluster: &str, cluster_id: &str) -> Option<&'a str> {
        let balancer = format!("{}-", names::balancer_name(load_balancer::API, cluster));
        let is_its = |record: &&&ResourceRecordSet| {
            targets(record).iter().any(|to| to.starts_with(&balancer))
                && self
                    .kedgers_mark(record)
                    .is_some_and(|mark| !values(mark).any(|text| text.contains(cluster_id)))
        };
        let record = self.0.values().find(is_its)?;
        Some(record.name().trim_end_matches('.'))
    }
}

fn values(set: &ResourceRecordSet) -> impl Iterator<Item = &str> {
    set.resource_records().iter().map(|record| record.value())
}

fn is_mark_of(owner: &str, set: &ResourceRecordSet) -> bool {
    let (RrType::Txt, [only]) = (set.r#type(), set.resource_records()) else {
        return false;
    };
    let labels: Vec<&str> = only.value().trim_matches('"').split(',').collect();
    labels.contains(&"heritage=external-dns")
        && labels.contains(&format!("external-dns/owner={owner}").as_str())
}

/// In the form in which a load balancer gives its own name.
fn targets(record: &ResourceRecordSet) -> Vec<String> {
    let plain = |target: &String| target.trim_start_matches("dualstack.").to_owned();
    dns::targets(record).iter().map(plain).collect()
}

fn shown_name(set: &ResourceRecordSet) -> String {
    set.name().trim_end_matches('.').replace("\\052", "*")
}

pub async fn all_sets(reader: &Reader<'_>, zone: &str) -> Result<Vec<ResourceRecordSet>> {
    let first = reader.route53().list_resource_record_sets();
    let mut request = first.hosted_zone_id(zone);
    let mut sets = Vec::new();
    // The SDK has no paginator for this call.
    loop {
        let reply = request.clone().send().await;
        let Some(page) = aws::absent(reply.during("route53:ListResourceRecordSets"))? else {
            return Ok(Vec::new());
        };
        sets.extend(page.resource_record_sets);
        if !page.is_truncated {
            return Ok(sets);
        }
        request = request
            .set_start_record_name(page.next_record_name)
            .set_start_record_type(page.next_record_type)
            .set_start_record_identifier(page.next_record_identifier);
    }
}

/// Whether the add-ons, as last applied, run ExternalDNS in this zone. It then has made every record with its mark its own.
async fn is_run_in(reader: &Reader<'_>, zone: &str) -> Result<bool> {
    let key = reader.node_store.key(protocol::ADDONS);
    let bundle = aws::absent(reader.node_bucket.get(&key).await)?.flatten();
    let bundle = String::from_utf8(bundle.map(|(bytes, _)| bytes).unwrap_or_default())?;
    Ok(protocol::bundle_installs(&bundle, "external-dns")
        && bundle.contains(&protocol::external_dns_owner(reader.cluster))
        && bundle.contains(zone))
}

async fn in_zone(reader: &Reader<'_>, id: &str) -> Result<Vec<Found>> {
    let (sets, (balancers, of_services)) = try_join(
        all_sets(reader, id),
        try_join(balancers(reader), ServiceBalancer::list(reader)),
    )
    .await?;
    let zone = Zone::new(&sets);
    let pairs = zone.pairs(&protocol::external_dns_owner(reader.cluster));
    let is_run = pairs.iter().any(|(_, mark)| mark.is_some()) && is_run_in(reader, id).await?;
    let namesake = zone.namesake(reader.cluster, reader.cluster_id);
    let goes = |balancer: &Balancer| {
        let is_swept = |it: &Found| it.id == balancer.id && it.is_ours();
        reader.ownership(&balancer.id, &balancer.tags) == Ownership::Ours
            || of_services.iter().any(is_swept)
    };
    let store = &reader.node_store;
    let node_files = format!("s3://{}/{}", store.bucket, store.root);

    let found = |(record, mark): (Option<&ResourceRecordSet>, Option<&ResourceRecordSet>)| {
        let targets = record.map(targets).unwrap_or_default();
        let balancer = balancers.iter().find(|it| targets.contains(&it.dns_name));
        let doubt = match (mark, balancer, namesake) {
            (Some(_), Some(to), _) if goes(to) => None,
            (None, Some(to), _) if goes(to) => Some(format!(
                "it is not marked as this cluster's, and will still point at load balancer {} once that is gone",
                to.name
            )),
            (None, ..) => return None,
            (_, Some(to), _) => Some(format!(
                "it points at load balancer {}, which stays",
                to.name
            )),
            (_, None, Some(api)) => Some(format!(
                "another cluster of this name, at {api}, has the same mark in this zone"
            )),
            _ if is_run => None,
            _ => Some(
                "its mark has only the cluster's name, and this cluster runs no ExternalDNS in this zone"
                    .to_owned(),
            ),
        };
        let set = record.or(mark)?;
        let variant = set.set_identifier().map(|it| format!(" ({it})"));
        let name = format!(
            "{} {}{} in {id}",
            shown_name(set),
            set.r#type(),
            variant.unwrap_or_default()
        );
        let have = ExternalRecord {
            zone: id.to_owned(),
            targets: record.map(dns::targets).unwrap_or_default(),
            mark: mark.map(shown_name),
            sets: RecordSets::new([record, mark]),
        };
        // Its target must outlive it, and so must the add-ons' file, by which a rerun knows it.
        let needs = balancer.map(|it| &it.id).into_iter().chain([&node_files]);
        Some(Found::ours(&name, &name, have).doubted(doubt).using(needs))
    };
    Ok(pairs.into_iter().filter_map(found).collect())
}

impl Resource for ExternalRecord {
    const TRAITS: Traits = Traits::SWEPT;

    fn fields(&self, fields: &mut Fields) {
        fields
            .list("target", &self.targets)
            .optional("mark", self.mark.as_ref());
    }

    /// ExternalDNS runs in the zone of the API's record.
    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let records = reader.names(Kind::DnsRecord);
        let zones: BTreeSet<&str> = records.iter().map(|name| name_and_zone(name).1).collect();
        aws::gather(zones.into_iter().map(|zone| in_zone(reader, zone))).await
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        self.sets.delete(cx, &self.zone).await
    }
}
