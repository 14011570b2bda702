//! The account's quotas on how many of a kind it may have.

use std::collections::BTreeMap;

use aws_sdk_elasticloadbalancingv2::types::LoadBalancerTypeEnum;
use aws_sdk_iam::types::SummaryKeyType;

use super::{Check, Finding, Findings, Preflight, brief, check, in_chunks};
use crate::aws::{self, During, Listing};
use crate::error::{Context, Result};
use crate::plan::Action;
use crate::resources::Kind;
use crate::resources::compute::launch_template::LaunchTemplate;
use crate::resources::iam::role::Role;
use crate::resources::network::nat_gateway::NatGateway;
use crate::resources::network::rules::Rules;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Quota {
    pub service: &'static str,
    pub code: &'static str,
}

impl Quota {
    pub async fn read(self, preflight: &Preflight<'_>) -> Result<usize> {
        let request = preflight.aws.quotas().get_service_quota();
        let reply = request
            .service_code(self.service)
            .quota_code(self.code)
            .send()
            .await;
        let quota = reply.during("servicequotas:GetServiceQuota")?.quota;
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

const VPCS: Limit = limit("vpc", "L-F678F1CE", 5, "borrow a VPC with `networkID`");
/// Raising the quota of VPCs raises this one too, so the larger counts.
const GATEWAYS: [Limit; 2] = [
    limit("vpc", "L-A4707A72", 5, "delete one that is not attached"),
    limit("vpc", "L-F678F1CE", 5, "delete one that is not attached"),
];
const RANGES: Limit = limit("vpc", "L-83CA0A9D", 5, "use fewer `additionalNetworkCIDRs`");
const ADDRESSES: Limit = limit(
    "ec2",
    "L-0263D0A3",
    5,
    "release some, or set `topology.natGateways: Single`",
);
const NAT_GATEWAYS: Limit = limit("vpc", "L-FE5A380F", 5, "name an existing one in `egress`");
const ENDPOINTS: Limit = limit("vpc", "L-1B52E74A", 20, "delete one");
const RULES: Limit = limit("vpc", "L-0EA8095F", 60, "list fewer, wider ranges");
const GROUPS_OF_INTERFACE: Limit = limit(
    "vpc",
    "L-2AFB9258",
    5,
    "list fewer `additionalSecurityGroups`",
);
const BALANCERS: Limit = limit("elasticloadbalancing", "L-69A177A2", 50, "delete one");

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
async fn regional(
    preflight: &Preflight<'_>,
    (kind, plural, limits): (Kind, &str, &[Limit]),
    count: impl AsyncFnOnce() -> Result<usize>,
) -> Findings {
    let added = preflight.creates(kind);
    if added == 0 {
        return Ok(Vec::new());
    }
    let used = count().await?;
    let needs = format!(
        "{plural}: {} has {used}, the plan adds {added}",
        preflight.identity.region
    );
    let mut finding = None;
    for limit in limits {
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
    let rules = preflight.changed::<Rules>().filter_map(|it| {
        let count = it.want.inbound_ipv4_count();
        (count > it.have.map_or(0, Rules::inbound_ipv4_count)).then_some((count, it.name))
    });
    if let Some((total, name)) = rules.max() {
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
    let reply = preflight
        .aws
        .autoscaling()
        .describe_account_limits()
        .send()
        .await;
    let limits = reply.during("autoscaling:DescribeAccountLimits")?;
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
    let reply = preflight.aws.iam().get_account_summary().send().await;
    let summary = reply
        .during("iam:GetAccountSummary")?
        .summary_map
        .unwrap_or_default();
    let value = |key: &str| Some(summary.get(&SummaryKeyType::from(key))?.unsigned_abs() as usize);
    let counted = [
        ("roles", "Roles", roles),
        ("instance profiles", "InstanceProfiles", profiles),
    ];
    let counted = counted.into_iter().filter_map(|(plural, key, added)| {
        let (used, allowed) = (value(key)?, value(&format!("{key}Quota"))?);
        let problem = format!(
            "{plural}: the account has {used}, the plan adds {added}, and the quota is {allowed}"
        );
        (added > 0 && used + added > allowed).then(|| {
            Finding::new(
                problem,
                "delete some, or raise IAM's quota in Service Quotas",
            )
        })
    });
    let attached =
        fullest
            .zip(value("AttachedPoliciesPerRoleQuota"))
            .and_then(|((total, name), allowed)| {
                let problem = format!(
                    "role {name} needs {total} managed policies, and the quota is {allowed}"
                );
                (total > allowed).then(|| {
                    Finding::new(
                        problem,
                        "merge some of them, or raise IAM's quota in Service Quotas",
                    )
                })
            });
    Ok(counted.chain(attached).collect())
}

pub(super) fn checks<'a>(preflight: &'a Preflight<'a>) -> Vec<Check<'a>> {
    let (aws, identity) = (preflight.aws, preflight.identity);
    // What another account shares with this one counts there.
    let owned = move || aws::filter("owner-id", [&identity.account]);
    let vpcs = regional(preflight, (Kind::Vpc, "VPCs", &[VPCS]), async move || {
        Ok(aws
            .ec2()
            .describe_vpcs()
            .filters(owned())
            .all()
            .await?
            .len())
    });
    let gateways = regional(
        preflight,
        (Kind::InternetGateway, "internet gateways", &GATEWAYS),
        async move || {
            Ok(aws
                .ec2()
                .describe_internet_gateways()
                .filters(owned())
                .all()
                .await?
                .len())
        },
    );
    let addresses = regional(
        preflight,
        (Kind::Address, "Elastic IPs", &[ADDRESSES]),
        async move || {
            let reply = aws.ec2().describe_addresses().send().await;
            let mut all = reply
                .during("ec2:DescribeAddresses")?
                .addresses
                .unwrap_or_default();
            // Those of load balancers, of the account's own pools and of edge zones may not count.
            all.retain(|it| {
                it.service_managed().is_none()
                    && it.public_ipv4_pool().is_none_or(|pool| pool == "amazon")
                    && it
                        .network_border_group()
                        .is_none_or(|group| group == identity.region)
            });
            Ok(all.len())
        },
    );
    let endpoints = regional(
        preflight,
        (Kind::S3Endpoint, "gateway endpoints", &[ENDPOINTS]),
        async move || {
            let request = aws.ec2().describe_vpc_endpoints();
            let request = request.filters(aws::filter("vpc-endpoint-type", ["Gateway"]));
            Ok(request
                .filters(aws::filter("vpc-endpoint-state", ["available"]))
                .all()
                .await?
                .len())
        },
    );
    let balancers = regional(
        preflight,
        (Kind::LoadBalancer, "network load balancers", &[BALANCERS]),
        async move || {
            let all = aws.elb().describe_load_balancers().all().await?;
            Ok(all
                .iter()
                .filter(|it| it.r#type() == Some(&LoadBalancerTypeEnum::Network))
                .count())
        },
    );
    vec![
        check("the quota of VPCs", vpcs),
        check("the quota of internet gateways", gateways),
        check("the quota of Elastic IPs", addresses),
        check("the quota of NAT gateways", nat_gateways(preflight)),
        check("the quota of endpoints", endpoints),
        check("the quota of load balancers", balancers),
        check(
            "the quotas of ranges and rules",
            within_resources(preflight),
        ),
        check(
            "the quota of auto scaling groups",
            scaling_groups(preflight),
        ),
        check("IAM's quotas", iam(preflight)),
    ]
}
