//! The rules of one security group. Ours are tagged, and those of Kubernetes's controllers always stay.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use aws_sdk_ec2::types::{
    self as ec2, IpPermission, IpRange, Ipv6Range, PrefixListId, ResourceType, TagSpecification,
    UserIdGroupPair,
};
use futures::future::try_join_all;
use ipnet::IpNet;

use super::in_vpc;
use super::security_group::our_groups;
use crate::aws::{self, Listing};
use crate::cluster::names;
use crate::error::Result;
use crate::resources::{
    Created, Cx, Diff, Fields, Found, Key, Kind, Ownership, Reader, Ref, Resource,
};

/// How the cloud controller and the load balancer controller begin their rules' descriptions.
const CONTROLLERS_MARKS: [&str; 2] = [
    "kubernetes.io/rule/nlb/",
    "elbv2.k8s.aws/targetGroupBinding=",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Traffic {
    All,
    Tcp(i32, i32),
    Udp(i32, i32),
    Icmp,
    /// Any other protocol, or part of one, as AWS spells it.
    Other(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Peer {
    Range(IpNet),
    PrefixList(String),
    Group(Ref),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    pub egress: bool,
    pub traffic: Traffic,
    pub peer: Peer,
}

impl Rule {
    pub fn from(peer: Peer, traffic: Traffic) -> Self {
        Self {
            egress: false,
            traffic,
            peer,
        }
    }

    /// The rule that AWS gives every new group.
    pub fn to_anywhere() -> Self {
        Self {
            egress: true,
            traffic: Traffic::All,
            peer: Peer::Range(IpNet::default()),
        }
    }

    fn from_aws(rule: &ec2::SecurityGroupRule, ours: &[Found]) -> Self {
        let (low, high) = (rule.from_port().unwrap_or(-1), rule.to_port().unwrap_or(-1));
        let traffic = match rule.ip_protocol().unwrap_or_default() {
            "-1" => Traffic::All,
            "tcp" => Traffic::Tcp(low, high),
            "udp" => Traffic::Udp(low, high),
            "icmp" if low == -1 => Traffic::Icmp,
            other if low == -1 => Traffic::Other(other.to_owned()),
            other if high == -1 => Traffic::Other(format!("{other} {low}")),
            other => Traffic::Other(format!("{other} {low}/{high}")),
        };
        let range = rule
            .cidr_ipv4()
            .or(rule.cidr_ipv6())
            .and_then(|range| range.parse().ok());
        let peer = match (range, rule.prefix_list_id()) {
            (Some(range), _) => Peer::Range(range),
            (None, Some(list)) => Peer::PrefixList(list.to_owned()),
            (None, None) => Peer::Group(Ref::found(
                rule.referenced_group_info()
                    .and_then(|group| group.group_id()),
            )),
        };
        let peer = match ours.iter().find(|group| {
            peer == Peer::Group(Ref::id(&group.id)) && group.ownership != Ownership::Foreign
        }) {
            Some(group) => Peer::Group(Ref::Ours(group.key.clone())),
            None => peer,
        };
        Self {
            egress: rule.is_egress().unwrap_or_default(),
            traffic,
            peer,
        }
    }

    fn to_aws(&self, cx: &Cx<'_>) -> Result<IpPermission> {
        let (protocol, low, high) = match &self.traffic {
            Traffic::All => ("-1", -1, -1),
            Traffic::Tcp(low, high) => ("tcp", *low, *high),
            Traffic::Udp(low, high) => ("udp", *low, *high),
            Traffic::Icmp => ("icmp", -1, -1),
            Traffic::Other(protocol) => (protocol.as_str(), -1, -1),
        };
        let permission = IpPermission::builder()
            .ip_protocol(protocol)
            .from_port(low)
            .to_port(high);
        Ok(match &self.peer {
            Peer::Range(IpNet::V4(range)) => {
                permission.ip_ranges(IpRange::builder().cidr_ip(range.to_string()).build())
            }
            Peer::Range(IpNet::V6(range)) => {
                permission.ipv6_ranges(Ipv6Range::builder().cidr_ipv6(range.to_string()).build())
            }
            Peer::PrefixList(id) => {
                permission.prefix_list_ids(PrefixListId::builder().prefix_list_id(id).build())
            }
            Peer::Group(group) => permission.user_id_group_pairs(
                UserIdGroupPair::builder()
                    .group_id(cx.id_of(group)?)
                    .build(),
            ),
        }
        .build())
    }
}

impl Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = |low: &i32, high: &i32| {
            if low == high {
                low.to_string()
            } else {
                format!("{low}-{high}")
            }
        };
        match &self.traffic {
            Traffic::All => write!(f, "all"),
            Traffic::Tcp(low, high) => write!(f, "tcp {}", ports(low, high)),
            Traffic::Udp(low, high) => write!(f, "udp {}", ports(low, high)),
            Traffic::Icmp => write!(f, "icmp"),
            Traffic::Other(protocol) => write!(f, "protocol {protocol}"),
        }?;
        f.write_str(if self.egress { " to " } else { " from " })?;
        match &self.peer {
            Peer::Range(range) => write!(f, "{range}"),
            Peer::PrefixList(name) | Peer::Group(Ref::Id(name) | Ref::Ours(Key { name, .. })) => {
                f.write_str(name)
            }
        }
    }
}

#[derive(Debug, Clone)]
struct Entry {
    rule: Rule,
    id: String,
    author: Author,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Author {
    Us,
    /// Kubernetes's controllers, or AWS when it makes a group.
    Platform,
    Stranger,
}

impl Author {
    fn of(reader: &Reader<'_>, found: &ec2::SecurityGroupRule) -> Self {
        let description = found.description().unwrap_or_default();
        let is_default = found.is_egress() == Some(true)
            && found.ip_protocol() == Some("-1")
            && found.cidr_ipv6() == Some("::/0");
        if reader.ownership("", &aws::ec2_tags(found.tags())) == Ownership::Ours {
            Self::Us
        } else if is_default
            || CONTROLLERS_MARKS
                .iter()
                .any(|mark| description.starts_with(mark))
        {
            Self::Platform
        } else {
            Self::Stranger
        }
    }
}

/// Named as its group is.
#[derive(Debug, Clone)]
pub struct Rules(BTreeMap<String, Entry>);

impl Rules {
    /// As AWS's quota counts them, but for a prefix list's further entries.
    pub fn inbound_ipv4_count(&self) -> usize {
        let inbound = self.0.values().map(|it| &it.rule).filter(|it| !it.egress);
        let is_ipv6 = |rule: &&Rule| matches!(rule.peer, Peer::Range(IpNet::V6(_)));
        inbound.filter(|rule| !is_ipv6(rule)).count()
    }

    pub fn new(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self(
            rules
                .into_iter()
                .map(|rule| {
                    (
                        rule.to_string(),
                        Entry {
                            rule,
                            id: String::new(),
                            author: Author::Us,
                        },
                    )
                })
                .collect(),
        )
    }

    /// The groups that our rules name.
    pub fn peers(&self) -> Vec<Ref> {
        let group = |entry: &Entry| {
            if let Peer::Group(group) = &entry.rule.peer {
                Some(group.clone())
            } else {
                None
            }
        };
        self.0
            .values()
            .filter(|entry| entry.author == Author::Us)
            .filter_map(group)
            .collect()
    }

    /// The cloud controller leaves no mark on the rule with which it admits a Classic load balancer.
    async fn recognise_balancers(&mut self, reader: &Reader<'_>) -> Result<()> {
        let tag = names::cluster_tag(reader.cluster);
        for entry in self.0.values_mut() {
            if let Rule {
                egress: false,
                traffic: Traffic::All,
                peer: Peer::Group(Ref::Id(group)),
            } = &entry.rule
                && entry.author == Author::Stranger
                && (in_vpc::balancers(reader).await?.iter())
                    .any(|it| it.tags.contains_key(&tag) && it.uses.contains(group))
            {
                entry.author = Author::Platform;
            }
        }
        Ok(())
    }

    fn group_id(cx: &Cx<'_>) -> Result<String> {
        cx.id_of(&Ref::Ours(Key::new(Kind::SecurityGroup, cx.name())))
    }
}

async fn revoke_together(cx: &Cx<'_>, group: &str, egress: bool, ids: &[String]) -> Result<()> {
    let (ec2, ids, done) = (
        cx.aws.ec2(),
        || Some(ids.to_vec()),
        &["InvalidGroup.NotFound"],
    );
    if egress {
        let request = ec2
            .revoke_security_group_egress()
            .group_id(group)
            .set_security_group_rule_ids(ids());
        cx.settled()
            .ensure("ec2:RevokeSecurityGroupEgress", done, || {
                request.clone().send()
            })
            .await
    } else {
        let request = ec2
            .revoke_security_group_ingress()
            .group_id(group)
            .set_security_group_rule_ids(ids());
        cx.settled()
            .ensure("ec2:RevokeSecurityGroupIngress", done, || {
                request.clone().send()
            })
            .await
    }
}

async fn revoke(cx: &Cx<'_>, group: &str, entries: Vec<&Entry>) -> Result<()> {
    for egress in [false, true] {
        let ids: Vec<String> = entries
            .iter()
            .filter(|entry| entry.rule.egress == egress)
            .map(|entry| entry.id.clone())
            .collect();
        // One rule that is already gone fails the call for the others too.
        if !ids.is_empty() && aws::absent(revoke_together(cx, group, egress, &ids).await)?.is_none()
        {
            for id in ids.chunks(1) {
                aws::absent(revoke_together(cx, group, egress, id).await)?;
            }
        }
    }
    Ok(())
}

async fn authorize_together(
    cx: &Cx<'_>,
    group: &str,
    egress: bool,
    permissions: &[IpPermission],
) -> Result<()> {
    let tags = TagSpecification::builder()
        .resource_type(ResourceType::SecurityGroupRule)
        .set_tags(Some(aws::to_ec2_tags(&cx.part_tags())))
        .build();
    let (ec2, permissions) = (cx.aws.ec2(), Some(permissions.to_vec()));
    if egress {
        let request = ec2
            .authorize_security_group_egress()
            .group_id(group)
            .set_ip_permissions(permissions)
            .tag_specifications(tags);
        cx.ensure("ec2:AuthorizeSecurityGroupEgress", &[], || {
            request.clone().send()
        })
        .await
    } else {
        let request = ec2
            .authorize_security_group_ingress()
            .group_id(group)
            .set_ip_permissions(permissions)
            .tag_specifications(tags);
        cx.ensure("ec2:AuthorizeSecurityGroupIngress", &[], || {
            request.clone().send()
        })
        .await
    }
}

async fn authorize(cx: &Cx<'_>, group: &str, rules: Vec<&Rule>) -> Result<()> {
    let is_added = async |egress, permissions: &[IpPermission]| match authorize_together(
        cx,
        group,
        egress,
        permissions,
    )
    .await
    {
        Err(error) if error.has_code("InvalidPermission.Duplicate") => Ok(false),
        outcome => outcome.map(|()| true),
    };
    for egress in [false, true] {
        let permissions = rules
            .iter()
            .filter(|rule| rule.egress == egress)
            .map(|rule| rule.to_aws(cx))
            .collect::<Result<Vec<_>>>()?;
        // One rule that is already there fails the call for the others too.
        if !permissions.is_empty() && !is_added(egress, &permissions).await? {
            for permission in permissions.chunks(1) {
                is_added(egress, permission).await?;
            }
        }
    }
    Ok(())
}

/// The rules of these security groups. Each needs the groups that it names.
pub async fn rules_of(reader: &Reader<'_>, groups: &[Found]) -> Result<Vec<Found>> {
    let mut rules = Vec::new();
    for groups in groups.chunks(aws::FILTER_VALUES) {
        let of_groups = aws::filter("group-id", groups.iter().map(|group| &group.id));
        let request = reader
            .aws
            .ec2()
            .describe_security_group_rules()
            .filters(of_groups);
        rules.extend(request.all().await?);
    }
    let found = async |group: &Found| {
        let own = || {
            rules
                .iter()
                .filter(|rule| rule.group_id() == Some(&group.id))
        };
        let entries = own().map(|found| {
            let rule = Rule::from_aws(found, groups);
            (
                rule.to_string(),
                Entry {
                    rule,
                    id: aws::string(found.security_group_rule_id()),
                    author: Author::of(reader, found),
                },
            )
        });
        let mut rules = Rules(entries.collect());
        if !reader.is_teardown {
            rules.recognise_balancers(reader).await?;
        }
        let peers = own().filter_map(|rule| rule.referenced_group_info()?.group_id());
        let id = format!("rules of {}", group.id);
        Ok(group.part(&group.key.name, id, rules).using(peers))
    };
    try_join_all(groups.iter().map(found)).await
}

impl Resource for Rules {
    fn fields(&self, fields: &mut Fields) {
        for (text, entry) in &self.0 {
            fields.entry("allow", text, "");
            match entry.author {
                Author::Us => fields.owned(),
                Author::Stranger => fields.grant(),
                Author::Platform => fields,
            };
        }
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        rules_of(reader, &our_groups(reader).await?).await
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        Created::new(
            Some(&format!("rules of {}", Self::group_id(cx)?)),
            Self::new([Rule::to_anywhere()]),
        )
    }

    async fn update(&self, have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        let group = Self::group_id(cx)?;
        // New rules first, so that moving access from one range to another never locks anyone out.
        authorize(
            cx,
            &group,
            diff.set("allow")
                .iter()
                .map(|text| &self.0[text].rule)
                .collect(),
        )
        .await?;
        revoke(
            cx,
            &group,
            diff.removed("allow")
                .iter()
                .map(|text| &have.0[text])
                .collect(),
        )
        .await
    }

    /// The group is going too, and takes its rules with it. Only those that hold another group must go first.
    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        let holding = self
            .0
            .values()
            .filter(|entry| matches!(entry.rule.peer, Peer::Group(_)));
        revoke(cx, cx.id.trim_start_matches("rules of "), holding.collect()).await
    }
}
