//! A network load balancer with its one listener.

use std::collections::BTreeMap;

use aws_sdk_elasticloadbalancingv2::types::{
    self as elb, Action, ActionTypeEnum, LoadBalancerAttribute, LoadBalancerStateEnum,
    LoadBalancerTypeEnum, ProtocolEnum, SubnetMapping,
};
use futures::future::{try_join_all, try_join4};

use crate::aws::{self, Aws, During, Listing};
use crate::cluster::names;
use crate::error::{Context, Error, Result};
use crate::resources::tags::elb_tags;
use crate::resources::{
    Cloud, Created, Cx, Diff, Fields, Found, Output, Outputs, Reader, Ref, Resource, Tagger, Tags,
};

/// What load balancers' names start with.
pub const API: &str = "api";
pub const BASTION: &str = "bastion";

const CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";

#[derive(Debug, Clone)]
pub struct Placement {
    pub subnet: Ref,
    pub allocation_id: Option<String>,
    pub private_address: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Listener {
    pub target_group: Ref,
    /// None is TCP.
    pub protocol: Option<String>,
    pub arn: String,
}

#[derive(Debug, Clone)]
pub struct LoadBalancer {
    pub scheme: String,
    /// By zone.
    pub placements: BTreeMap<String, Placement>,
    pub security_groups: Vec<Ref>,
    pub cross_zone: bool,
    /// By port.
    pub listeners: BTreeMap<i32, Listener>,
    /// Whether it has an address in each of its subnets. It need not be active for nodes to learn them.
    pub has_addresses: bool,
}

/// The tags of load balancers or target groups, by ARN.
pub async fn tags_of(cloud: &Cloud<'_>, arns: &[String]) -> Result<BTreeMap<String, Tags>> {
    let calls = arns.chunks(20).map(|arns| {
        cloud
            .aws
            .elb()
            .describe_tags()
            .set_resource_arns(Some(arns.to_vec()))
            .send()
    });
    let replies = try_join_all(calls)
        .await
        .during("elasticloadbalancing:DescribeTags")?;
    let described = replies.iter().flat_map(|reply| reply.tag_descriptions());
    Ok(described
        .map(|it| {
            (
                aws::string(it.resource_arn()),
                aws::tag_map(it.tags().iter().map(|tag| (tag.key(), tag.value()))),
            )
        })
        .collect())
}

/// How a load balancer's network interfaces are described, which is all that ties them to it.
pub fn interface_description(arn_or_name: &str) -> String {
    format!(
        "ELB {}",
        arn_or_name
            .split_once(":loadbalancer/")
            .map_or(arn_or_name, |(_, path)| path)
    )
}

/// Its private addresses, once there is one in each of these subnets.
async fn addresses(aws: &Aws, arn: &str, subnets: &[String]) -> Result<Option<String>> {
    let request = aws
        .ec2()
        .describe_network_interfaces()
        .filters(aws::filter("description", [interface_description(arn)]));
    let interfaces = request.all().await?;
    let address_in = |subnet: &String| {
        interfaces
            .iter()
            .filter(|it| it.subnet_id() == Some(subnet))
            .filter_map(|it| it.private_ip_address())
            .min()
    };
    Ok(subnets
        .iter()
        .map(address_in)
        .collect::<Option<Vec<_>>>()
        .map(|mut addresses| {
            addresses.sort_unstable();
            addresses.join(" ")
        }))
}

fn dns_outputs(balancer: &elb::LoadBalancer) -> Outputs {
    Outputs::from([
        (
            Output::DnsName,
            aws::string(balancer.dns_name()).to_lowercase(),
        ),
        (
            Output::HostedZone,
            aws::string(balancer.canonical_hosted_zone_id()),
        ),
    ])
}

async fn describe(reader: &Reader<'_>, prefix: &str) -> Result<Option<Found>> {
    let (client, name) = (
        reader.aws.elb(),
        names::balancer_name(prefix, reader.cluster),
    );
    let listed = client
        .describe_load_balancers()
        .names(&name)
        .send()
        .await
        .during("elasticloadbalancing:DescribeLoadBalancers");
    let Some(balancer) = aws::absent(listed)?.and_then(|reply| reply.load_balancers?.pop()) else {
        return Ok(None);
    };
    let arn = aws::string(balancer.load_balancer_arn());
    let subnets: Vec<String> = balancer
        .availability_zones()
        .iter()
        .map(|zone| aws::string(zone.subnet_id()))
        .collect();
    let attributes = async {
        client
            .describe_load_balancer_attributes()
            .load_balancer_arn(&arn)
            .send()
            .await
            .during("elasticloadbalancing:DescribeLoadBalancerAttributes")
    };
    let listeners = client.describe_listeners().load_balancer_arn(&arn).all();
    let (attributes, listeners, mut tags, addresses) = try_join4(
        attributes,
        listeners,
        tags_of(reader, std::slice::from_ref(&arn)),
        addresses(reader.aws, &arn, &subnets),
    )
    .await?;
    let placement = |zone: &elb::AvailabilityZone| {
        let fixed = zone.load_balancer_addresses().first();
        let placement = Placement {
            subnet: Ref::found(zone.subnet_id()),
            allocation_id: fixed.and_then(|address| aws::non_empty(address.allocation_id())),
            private_address: fixed
                .and_then(|address| aws::non_empty(address.private_ipv4_address())),
        };
        (aws::string(zone.zone_name()), placement)
    };
    let listener = |listener: &elb::Listener| {
        let target_group = Ref::found(
            listener
                .default_actions()
                .first()
                .and_then(Action::target_group_arn),
        );
        (
            listener.port().unwrap_or_default(),
            Listener {
                target_group,
                protocol: listener
                    .protocol()
                    .filter(|it| **it != ProtocolEnum::Tcp)
                    .map(ToString::to_string),
                arn: aws::string(listener.listener_arn()),
            },
        )
    };
    let have = LoadBalancer {
        scheme: aws::string(balancer.scheme().map(|scheme| scheme.as_str())),
        placements: balancer
            .availability_zones()
            .iter()
            .map(placement)
            .collect(),
        security_groups: balancer.security_groups().iter().map(Ref::id).collect(),
        cross_zone: attributes
            .attributes()
            .iter()
            .any(|it| it.key() == Some(CROSS_ZONE) && it.value() == Some("true")),
        listeners: listeners.iter().map(listener).collect(),
        has_addresses: addresses.is_some(),
    };
    let mut outputs = dns_outputs(&balancer);
    outputs.extend(addresses.map(|addresses| (Output::Addresses, addresses)));
    Ok(Some(Found {
        outputs,
        ..Found::tagged(
            reader,
            Some(&arn),
            tags.remove(&arn).unwrap_or_default(),
            have,
        )
        .named(name)
    }))
}

pub async fn delete_balancer(cx: &Cx<'_>) -> Result<()> {
    cx.remove("elasticloadbalancing:DeleteLoadBalancer", || {
        cx.aws
            .elb()
            .delete_load_balancer()
            .load_balancer_arn(&cx.id)
            .send()
    })
    .await
}

impl LoadBalancer {
    /// Whether this change gives it other private addresses.
    pub fn moves(diff: &Diff) -> bool {
        diff.has("subnets") || diff.has("hasAddresses")
    }

    fn subnets(&self) -> impl Iterator<Item = &Ref> {
        self.placements.values().map(|placement| &placement.subnet)
    }

    fn mappings(&self, cx: &Cx<'_>) -> Result<Vec<SubnetMapping>> {
        let mapping = |placement: &Placement| {
            Ok(SubnetMapping::builder()
                .subnet_id(cx.id_of(&placement.subnet)?)
                .set_allocation_id(placement.allocation_id.clone())
                .set_private_ipv4_address(placement.private_address.clone())
                .build())
        };
        self.placements.values().map(mapping).collect()
    }

    async fn set_listeners(&self, have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        let client = cx.aws.elb();
        let changed = [diff.set("listener"), diff.removed("listenerProtocol")].concat();
        for (port, listener) in self
            .listeners
            .iter()
            .filter(|(port, _)| changed.contains(&port.to_string()))
        {
            let forward = Action::builder()
                .r#type(ActionTypeEnum::Forward)
                .target_group_arn(cx.id_of(&listener.target_group)?)
                .build();
            match have.listeners.get(port) {
                Some(old) => {
                    cx.ensure("elasticloadbalancing:ModifyListener", &[], || {
                        client
                            .modify_listener()
                            .listener_arn(&old.arn)
                            .protocol(ProtocolEnum::Tcp)
                            .default_actions(forward.clone())
                            .send()
                    })
                    .await?
                }
                None => {
                    cx.ensure("elasticloadbalancing:CreateListener", &[], || {
                        client
                            .create_listener()
                            .load_balancer_arn(&cx.id)
                            .protocol(ProtocolEnum::Tcp)
                            .port(*port)
                            .default_actions(forward.clone())
                            .set_tags(Some(elb_tags(&cx.part_tags())))
                            .send()
                    })
                    .await?
                }
            }
        }
        Ok(())
    }

    async fn wait_for_addresses(&self, cx: &Cx<'_>) -> Result<()> {
        let subnets = cx.ids_of(self.subnets())?;
        let found = cx.wait_for("the load balancer's addresses", async || {
            if let Some(found) = addresses(cx.aws, &cx.id, &subnets).await? {
                return Ok(Some(found));
            }
            let described = cx
                .call("elasticloadbalancing:DescribeLoadBalancers", || {
                    cx.aws
                        .elb()
                        .describe_load_balancers()
                        .load_balancer_arns(&cx.id)
                        .send()
                })
                .await?;
            match described
                .load_balancers()
                .first()
                .and_then(elb::LoadBalancer::state)
            {
                Some(state) if state.code() == Some(&LoadBalancerStateEnum::Failed) => {
                    Err(Error::new(format!(
                        "AWS could not set it up: {}",
                        aws::string(state.reason())
                    ))
                    .hint("Delete the load balancer, then run the same command again."))
                }
                _ => Ok(None),
            }
        });
        cx.publish(Output::Addresses, found.await?);
        Ok(())
    }
}

impl Resource for LoadBalancer {
    const TAGGER: Tagger = Tagger::Elb;

    fn fields(&self, fields: &mut Fields) {
        let Self {
            scheme,
            placements,
            security_groups,
            cross_zone,
            listeners,
            has_addresses,
        } = self;
        fields
            .text("scheme", scheme)
            .immutable()
            .refs("subnets", self.subnets())
            .refs("securityGroups", security_groups);
        fields
            .text("crossZone", cross_zone)
            .text("hasAddresses", has_addresses);
        for (zone, placement) in placements {
            if let Some(address) = placement
                .allocation_id
                .as_ref()
                .or(placement.private_address.as_ref())
            {
                fields.entry("fixedAddress", zone, address);
            }
        }
        for (port, listener) in listeners {
            fields
                .ref_entry("listener", port, &listener.target_group)
                .setting_of("listenerProtocol", port, listener.protocol.clone());
        }
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let found = try_join_all([API, BASTION].map(|prefix| describe(reader, prefix))).await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .elb()
            .create_load_balancer()
            .name(cx.name())
            .r#type(LoadBalancerTypeEnum::Network)
            .scheme(self.scheme.as_str().into())
            .set_subnet_mappings(Some(self.mappings(cx)?))
            .set_security_groups(Some(cx.ids_of(&self.security_groups)?))
            .set_tags(Some(elb_tags(cx.tags)));
        let made = cx
            .call("elasticloadbalancing:CreateLoadBalancer", || {
                request.clone().send()
            })
            .await?;
        let made = made
            .load_balancers()
            .first()
            .context("AWS's reply has no load balancer")?;
        let have = Self {
            cross_zone: false,
            listeners: BTreeMap::new(),
            has_addresses: false,
            ..self.clone()
        };
        Ok(Created {
            outputs: dns_outputs(made),
            ..Created::new(made.load_balancer_arn(), have)?
        })
    }

    async fn update(&self, have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        let client = cx.aws.elb();
        if diff.has("subnets") || diff.has("fixedAddress") {
            let request = client
                .set_subnets()
                .load_balancer_arn(&cx.id)
                .set_subnet_mappings(Some(self.mappings(cx)?));
            cx.call("elasticloadbalancing:SetSubnets", || request.clone().send())
                .await?;
        }
        if diff.has("securityGroups") {
            let request = client
                .set_security_groups()
                .load_balancer_arn(&cx.id)
                .set_security_groups(Some(cx.ids_of(&self.security_groups)?));
            cx.call("elasticloadbalancing:SetSecurityGroups", || {
                request.clone().send()
            })
            .await?;
        }
        if diff.has("crossZone") {
            let attribute = LoadBalancerAttribute::builder()
                .key(CROSS_ZONE)
                .value(self.cross_zone.to_string())
                .build();
            cx.call("elasticloadbalancing:ModifyLoadBalancerAttributes", || {
                client
                    .modify_load_balancer_attributes()
                    .load_balancer_arn(&cx.id)
                    .attributes(attribute.clone())
                    .send()
            })
            .await?;
        }
        self.set_listeners(have, diff, cx).await?;
        if Self::moves(diff) {
            self.wait_for_addresses(cx).await?;
        }
        Ok(())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        delete_balancer(cx).await
    }
}
