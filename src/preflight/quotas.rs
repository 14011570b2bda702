//! The account's quotas on how many of a kind it may have.

use std::collections::BTreeMap;

use aws_sdk_iam::types::SummaryKeyType;

use super::{Check, Finding, Findings, Preflight, brief, check, in_chunks};
use crate::aws::{self, Listing, send};
use crate::error::{Context, Result};
use crate::plan::Action;
use crate::resources::compute::launch_template::LaunchTemplate;
use crate::resources::iam::role::Role;
use crate::resources::network::nat_gateway::NatGateway;
use crate::resources::network::rule::Peer;
use crate::resources::network::rules::Rules;
use crate::resources::{Kind, RegionalQuota};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Quota {
    pub service: &'static str,
    pub code: &'static str,
}

impl Quota {
    pub async fn read(self, preflight: &Preflight<'_>) -> Result<usize> {
        let request = preflight.aws.quotas().get_service_quota();
        let request = request.service_code(self.service).quota_code(self.code);
        let quota = send!("servicequotas:GetServiceQuota", request).await?.quota;
        let value = quota.and_then(|quota| quota.value);
        Ok(value.context("Service Quotas gave no value")? as usize)
    }

    pub fn raise_to(self, value: usize, preflight: &Preflight) -> String {
        let (Self { service, code }, region) = (self, &preflight.identity.region);
        format!(
            "raise the quota with `aws service-quotas request-service-quota-increase --region {region} --service-code {service} --quota-code {code} --desired-value {value}`"
        )
    }
}

/// A quota, the value that every account starts with, and how else to keep within it.
struct Limit(Quota, usize, &'static str);

const fn limit(
    service: &'static str,
    code: &'static str,
    default: usize,
    or: &'static str,
) -> Limit {
    Limit(Quota { service, code }, default, or)
}

const RANGES: Limit = limit("vpc", "L-83CA0A9D", 5, "use fewer `additionalNetworkCIDRs`");
const NAT_GATEWAYS: Limit = limit("vpc", "L-FE5A380F", 5, "name an existing one in `egress`");
const RULES: Limit = limit("vpc", "L-0EA8095F", 60, "list fewer, wider ranges");
const GROUPS_OF_INTERFACE: Limit = limit(
    "vpc",
    "L-2AFB9258",
    5,
    "list fewer `additionalSecurityGroups`",
);

impl Limit {
    /// The quota is read only if the default would not do. `needs` says who needs the `total`.
    async fn holds(
        &self,
        preflight: &Preflight<'_>,
        total: usize,
        needs: String,
    ) -> Option<Finding> {
        let Self(quota, default, otherwise) = self;
        if total <= *default {
            return None;
        }
        let way_out = format!("{otherwise}, or {}", quota.raise_to(total, preflight));
        match quota.read(preflight).await {
            Ok(allowed) if total <= allowed => None,
            Ok(allowed) => Some(Finding::new(
                format!("{needs}, and the quota is {allowed}"),
                way_out,
            )),
            Err(error) => {
                let problem = format!(
                    "{needs}, and the quota is {default} unless it was raised ({})",
                    brief(&error)
                );
                Some(Finding::new(problem, way_out).certain_if(false))
            }
        }
    }
}

impl Preflight<'_> {
    fn creates(&self, kind: Kind) -> usize {
        let changes = self.plan.changes.iter();
        changes
            .filter(|it| it.action() == Action::Create && it.key().kind == kind)
            .count()
    }
}

/// Deletes come last in an apply, so they make no room for its creates.
async fn regional(preflight: &Preflight<'_>, kind: Kind, quota: &RegionalQuota) -> Findings {
    let added = preflight.creates(kind);
    if added == 0 {
        return Ok(Vec::new());
    }
    let used = kind.count(preflight.aws, preflight.identity).await?;
    let (plural, region) = (quota.words.1, &preflight.identity.region);
    let needs = format!("{plural}: {region} has {used}, the plan adds {added}");
    let mut finding = None;
    for (service, code) in quota.quotas {
        let limit = limit(service, code, quota.default, quota.way_out);
        finding = limit.holds(preflight, used + added, needs.clone()).await;
        if finding.is_none() {
            break;
        }
    }
    Ok(Vec::from_iter(finding))
}

async fn nat_gateways(preflight: &Preflight<'_>) -> Findings {
    let mut added: BTreeMap<&str, usize> = BTreeMap::new();
    let new = preflight.created::<NatGateway>();
    for subnet in new.filter_map(|it| preflight.subnet(&it.want.subnet)) {
        *added.entry(&subnet.zone).or_default() += 1;
    }
    let Some(most) = added.values().max() else {
        return Ok(Vec::new());
    };
    let ec2 = preflight.aws.ec2();
    let alive = aws::filter("state", ["pending", "available"]);
    let gateways = ec2.describe_nat_gateways().filter(alive).all().await?;
    if gateways.len() + most <= NAT_GATEWAYS.1 {
        return Ok(Vec::new());
    }
    let homes = gateways.iter().filter_map(|gateway| gateway.subnet_id());
    let mut subnets = in_chunks(homes.clone(), aws::FILTER_VALUES, async |ids| {
        ec2.describe_subnets()
            .filters(aws::filter("subnet-id", ids))
            .all()
            .await
    })
    .await?;
    subnets.retain(|it| {
        it.owner_id()
            .is_none_or(|owner| owner == preflight.identity.account)
    });
    let mut findings = Vec::new();
    for (zone, added) in added {
        let is_there = |id: &&str| {
            (subnets.iter())
                .any(|it| it.subnet_id() == Some(id) && it.availability_zone() == Some(zone))
        };
        let used = homes.clone().filter(is_there).count();
        let needs = format!("NAT gateways: {zone} has {used}, the plan adds {added}");
        findings.extend(NAT_GATEWAYS.holds(preflight, used + added, needs).await);
    }
    Ok(findings)
}

/// Of those that gain inbound rules. A prefix list counts as all the entries that it may have.
async fn fullest_security_group<'a>(preflight: &Preflight<'a>) -> Result<Option<(usize, &'a str)>> {
    let gaining = Vec::from_iter(preflight.changed::<Rules>().filter(|it| {
        let had = Vec::from_iter(it.have.into_iter().flat_map(Rules::inbound_ipv4_peers));
        let peers = || it.want.inbound_ipv4_peers();
        peers().count() > had.len()
            || peers().any(|peer| list_of(peer).is_some() && !had.contains(&peer))
    }));
    let peers = gaining.iter().flat_map(|it| it.want.inbound_ipv4_peers());
    let lists = in_chunks(peers.filter_map(list_of), aws::FILTER_VALUES, async |ids| {
        let request = preflight.aws.ec2().describe_managed_prefix_lists();
        request
            .filters(aws::filter("prefix-list-id", ids))
            .all()
            .await
    })
    .await?;
    let weight = |peer| match lists.iter().find(|it| it.prefix_list_id() == list_of(peer)) {
        Some(list) if list.address_family() == Some("IPv6") => 0,
        Some(list) => list.max_entries().unwrap_or(1).unsigned_abs() as usize,
        None => 1,
    };
    let totals = gaining
        .iter()
        .map(|it| (it.want.inbound_ipv4_peers().map(weight).sum(), it.name));
    Ok(totals.max())
}

fn list_of(peer: &Peer) -> Option<&str> {
    match peer {
        Peer::PrefixList(id) => Some(id),
        _ => None,
    }
}

/// The quotas on what one of the cluster's own resources holds.
async fn within_resources(preflight: &Preflight<'_>) -> Findings {
    let mut findings = Vec::new();
    if preflight.creates(Kind::VpcCidr) > 0 {
        let total = preflight.manifest.cluster.networks().len();
        findings.extend(
            RANGES
                .holds(preflight, total, format!("the VPC needs {total} ranges"))
                .await,
        );
    }
    if let Some((total, name)) = fullest_security_group(preflight).await? {
        let needs = format!("security group {name} needs {total} inbound rules");
        findings.extend(RULES.holds(preflight, total, needs).await);
    }
    let templates = preflight.changed::<LaunchTemplate>();
    if let Some((total, name)) = templates
        .map(|it| (it.want.security_groups.len(), it.name))
        .max()
    {
        let needs = format!("the instances of {name} need {total} security groups");
        findings.extend(GROUPS_OF_INTERFACE.holds(preflight, total, needs).await);
    }
    Ok(findings)
}

async fn scaling_groups(preflight: &Preflight<'_>) -> Findings {
    let added = preflight.creates(Kind::AutoScalingGroup);
    if added == 0 {
        return Ok(Vec::new());
    }
    let request = preflight.aws.autoscaling().describe_account_limits();
    let limits = send!("autoscaling:DescribeAccountLimits", request).await?;
    let counts =
        (limits.number_of_auto_scaling_groups()).zip(limits.max_number_of_auto_scaling_groups());
    let finding = counts.and_then(|(used, allowed)| {
        let total = used.unsigned_abs() as usize + added;
        let quota = Quota { service: "autoscaling", code: "L-CDE20ADC" };
        (total > allowed.unsigned_abs() as usize).then(|| {
            Finding::new(
                format!("auto scaling groups: {} has {used}, the plan adds {added}, and the quota is {allowed}", preflight.identity.region),
                format!("delete some, or {}", quota.raise_to(total, preflight)),
            )
        })
    });
    Ok(Vec::from_iter(finding))
}

async fn iam(preflight: &Preflight<'_>) -> Findings {
    let (roles, profiles) = (
        preflight.creates(Kind::Role),
        preflight.creates(Kind::InstanceProfile),
    );
    let gaining = preflight.changed::<Role>();
    let gaining =
        gaining.filter(|it| it.want.attached.len() > it.have.map_or(0, |have| have.attached.len()));
    let fullest = gaining.map(|it| (it.want.attached.len(), it.name)).max();
    if roles + profiles == 0 && fullest.is_none() {
        return Ok(Vec::new());
    }
    let request = preflight.aws.iam().get_account_summary();
    let reply = send!("iam:GetAccountSummary", request).await?;
    let summary = reply.summary_map.unwrap_or_default();
    let value = |key: &str| Some(summary.get(&SummaryKeyType::from(key))?.unsigned_abs() as usize);
    let counted = [
        ("roles", "Roles", roles),
        ("instance profiles", "InstanceProfiles", profiles),
    ];
    let raise = "or raise IAM's quota in Service Quotas";
    let counted = counted.into_iter().filter_map(|(plural, key, added)| {
        let (used, allowed) = (value(key)?, value(&format!("{key}Quota"))?);
        let problem = format!(
            "{plural}: the account has {used}, the plan adds {added}, and the quota is {allowed}"
        );
        let is_exceeded = added > 0 && used + added > allowed;
        is_exceeded.then(|| Finding::new(problem, format!("delete some, {raise}")))
    });
    let attached = fullest.and_then(|(total, name)| {
        let allowed = value("AttachedPoliciesPerRoleQuota")?;
        let problem =
            format!("role {name} needs {total} managed policies, and the quota is {allowed}");
        (total > allowed).then(|| Finding::new(problem, format!("merge some of them, {raise}")))
    });
    Ok(counted.chain(attached).collect())
}

pub(super) fn checks<'a>(preflight: &'a Preflight<'a>) -> Vec<Check<'a>> {
    let of_kind = |kind: &Kind| {
        let quota = kind.traits().quota.as_ref()?;
        Some((
            *kind,
            check(quota.words.0, regional(preflight, *kind, quota)),
        ))
    };
    let mut counted = BTreeMap::from_iter(Kind::ALL.iter().filter_map(of_kind));
    let by_zone = check("the quota of NAT gateways", nat_gateways(preflight));
    counted.insert(Kind::NatGateway, by_zone);
    let others = [
        check(
            "the quotas of ranges and rules",
            within_resources(preflight),
        ),
        check(
            "the quota of auto scaling groups",
            scaling_groups(preflight),
        ),
        check("IAM's quotas", iam(preflight)),
    ];
    counted.into_values().chain(others).collect()
}
