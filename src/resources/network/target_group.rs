use aws_sdk_elasticloadbalancingv2::types::{
    Matcher, ProtocolEnum, TargetGroupAttribute, TargetTypeEnum,
};
use futures::future::{try_join, try_join_all};

use super::load_balancer::tags_of;
use crate::aws::{self, During};
use crate::cluster::names;
use crate::error::Result;
use crate::resources::tags::elb_tags;
use crate::resources::{Created, Cx, Diff, Fields, Found, Reader, Ref, Resource, Tagger, Tags};

/// What target groups' names start with: the API's, and the bastions'.
pub const API: &str = "tcp";
pub const BASTION: &str = "bastion";

const TRAFFIC_PORT: &str = "traffic-port";

#[derive(Debug, Clone)]
pub struct TargetGroup {
    pub vpc: Ref,
    pub port: i32,
    pub check_protocol: String,
    /// None is the port that takes the traffic.
    pub check_port: Option<String>,
    pub check_path: Option<String>,
    /// The statuses that count as healthy.
    pub check_codes: Option<String>,
    pub check_interval: i32,
    pub healthy_threshold: i32,
    pub unhealthy_threshold: i32,
    pub attributes: Tags,
}

async fn describe(reader: &Reader<'_>, prefix: &str) -> Result<Option<Found>> {
    let (elb, name) = (
        reader.aws.elb(),
        names::balancer_name(prefix, reader.cluster),
    );
    let listed = elb
        .describe_target_groups()
        .names(&name)
        .send()
        .await
        .during("elasticloadbalancing:DescribeTargetGroups");
    let Some(group) = aws::absent(listed)?.and_then(|reply| reply.target_groups?.pop()) else {
        return Ok(None);
    };
    let arn = aws::string(group.target_group_arn());
    let attributes = async {
        elb.describe_target_group_attributes()
            .target_group_arn(&arn)
            .send()
            .await
            .during("elasticloadbalancing:DescribeTargetGroupAttributes")
    };
    let (attributes, mut tags) =
        try_join(attributes, tags_of(reader, std::slice::from_ref(&arn))).await?;
    let have = TargetGroup {
        vpc: Ref::found(group.vpc_id()),
        port: group.port().unwrap_or_default(),
        check_protocol: aws::string(group.health_check_protocol().map(ProtocolEnum::as_str)),
        check_port: aws::non_empty(group.health_check_port()).filter(|port| port != TRAFFIC_PORT),
        check_path: aws::non_empty(group.health_check_path()),
        check_codes: aws::non_empty(group.matcher().and_then(Matcher::http_code)),
        check_interval: group.health_check_interval_seconds().unwrap_or_default(),
        healthy_threshold: group.healthy_threshold_count().unwrap_or_default(),
        unhealthy_threshold: group.unhealthy_threshold_count().unwrap_or_default(),
        attributes: aws::tag_map(
            attributes
                .attributes()
                .iter()
                .map(|attribute| (attribute.key(), attribute.value())),
        ),
    };
    Ok(Some(
        Found::tagged(
            reader,
            Some(&arn),
            tags.remove(&arn).unwrap_or_default(),
            have,
        )
        .named(name),
    ))
}

pub async fn delete_target_group(cx: &Cx<'_>) -> Result<()> {
    cx.remove("elasticloadbalancing:DeleteTargetGroup", || {
        cx.aws
            .elb()
            .delete_target_group()
            .target_group_arn(&cx.id)
            .send()
    })
    .await
}

impl TargetGroup {
    fn matcher(&self) -> Option<Matcher> {
        let codes = self.check_codes.as_ref()?;
        Some(Matcher::builder().http_code(codes).build())
    }
}

impl Resource for TargetGroup {
    const TAGGER: Tagger = Tagger::Elb;

    fn fields(&self, fields: &mut Fields) {
        let Self {
            vpc,
            port,
            check_protocol,
            check_port,
            check_path,
            check_codes,
            check_interval,
            healthy_threshold,
            unhealthy_threshold,
            attributes,
        } = self;
        fields
            .refs("vpc", [vpc])
            .immutable()
            .text("port", port)
            .immutable();
        fields
            .text("healthCheck", check_protocol)
            .optional("healthCheckPort", check_port.as_ref())
            .if_set("healthCheckPath", check_path.as_ref())
            .if_set("healthCheckCodes", check_codes.as_ref())
            .text("healthCheckInterval", check_interval);
        fields
            .text("healthyThreshold", healthy_threshold)
            .text("unhealthyThreshold", unhealthy_threshold);
        for (key, value) in attributes {
            fields.entry("attribute", key, value);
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
            .create_target_group()
            .name(cx.name())
            .vpc_id(cx.id_of(&self.vpc)?)
            .protocol(ProtocolEnum::Tcp)
            .port(self.port)
            .target_type(TargetTypeEnum::Instance)
            .health_check_protocol(self.check_protocol.as_str().into())
            .health_check_port(self.check_port.as_deref().unwrap_or(TRAFFIC_PORT))
            .set_health_check_path(self.check_path.clone())
            .set_matcher(self.matcher())
            .health_check_interval_seconds(self.check_interval)
            .healthy_threshold_count(self.healthy_threshold)
            .unhealthy_threshold_count(self.unhealthy_threshold)
            .set_tags(Some(elb_tags(cx.tags)));
        let made = cx
            .call("elasticloadbalancing:CreateTargetGroup", || {
                request.clone().send()
            })
            .await?;
        Created::new(
            made.target_groups()
                .first()
                .and_then(|group| group.target_group_arn()),
            Self {
                attributes: Tags::new(),
                ..self.clone()
            },
        )
    }

    async fn update(&self, _have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        let elb = cx.aws.elb();
        if diff.has_other_than(&["attribute", "tag"]) {
            let request = elb
                .modify_target_group()
                .target_group_arn(&cx.id)
                .health_check_protocol(self.check_protocol.as_str().into())
                .health_check_port(self.check_port.as_deref().unwrap_or(TRAFFIC_PORT))
                .set_health_check_path(self.check_path.clone())
                .set_matcher(self.matcher())
                .health_check_interval_seconds(self.check_interval)
                .healthy_threshold_count(self.healthy_threshold)
                .unhealthy_threshold_count(self.unhealthy_threshold);
            cx.call("elasticloadbalancing:ModifyTargetGroup", || {
                request.clone().send()
            })
            .await?;
        }
        if diff.has("attribute") {
            let attributes = self.attributes.iter().map(|(key, value)| {
                TargetGroupAttribute::builder()
                    .key(key)
                    .value(value)
                    .build()
            });
            let request = elb
                .modify_target_group_attributes()
                .target_group_arn(&cx.id)
                .set_attributes(Some(attributes.collect()));
            cx.call("elasticloadbalancing:ModifyTargetGroupAttributes", || {
                request.clone().send()
            })
            .await?;
        }
        Ok(())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        delete_target_group(cx).await
    }
}
