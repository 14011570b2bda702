//! Sets and removes tags, in each service's own way.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::{Cx, Diff, Kind};
use crate::aws::{self, Listing};
use crate::error::Result;

pub type Tags = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tagger {
    Ec2,
    AutoScaling,
    Elb,
    Role,
    InstanceProfile,
    OidcProvider,
    Bucket,
    Queue,
    Events,
}

/// Makes the tag changes of `diff`. Other people's tags, which are in `had`, stay.
pub async fn retag(cx: &Cx<'_>, had: &Tags, diff: &Diff) -> Result<()> {
    let (set, removed) = (diff.set("tag"), diff.removed("tag"));
    let set: Tags = cx
        .tags
        .clone()
        .into_iter()
        .filter(|(key, _)| set.contains(key))
        .collect();
    if cx.key.kind.tagger() == Tagger::Bucket && diff.has("tag") {
        // S3 replaces the whole set.
        let mut all = had.clone();
        all.retain(|key, _| !removed.contains(key));
        all.extend(set);
        return set_tags(cx, &all).await;
    }
    let mut labels = set.clone();
    labels.retain(|key, _| cx.labels.contains_key(key));
    // Parts first: no plan reads their tags, so the whole's must differ until they are done.
    if !labels.is_empty() || !removed.is_empty() {
        let of_part =
            async |id: &String| aws::absent(change_tags(&cx.on(id), &labels, &removed).await);
        try_join_all(tagged_parts(cx).await?.iter().map(of_part)).await?;
    }
    change_tags(cx, &set, &removed).await
}

/// The ids of what is tagged when it is made, and then follows the resource that it is part of.
async fn tagged_parts(cx: &Cx<'_>) -> Result<Vec<String>> {
    Ok(match cx.key.kind {
        Kind::SecurityGroup => {
            let request = cx.aws.ec2().describe_security_group_rules();
            let request = request
                .filters(aws::filter("group-id", [&cx.id]))
                .filters(cx.our_tag());
            let rules = cx
                .call("ec2:DescribeSecurityGroupRules", || request.clone().all())
                .await?;
            rules
                .into_iter()
                .filter_map(|it| it.security_group_rule_id)
                .collect()
        }
        Kind::LoadBalancer => {
            let request = cx.aws.elb().describe_listeners().load_balancer_arn(&cx.id);
            let listeners = cx
                .call("elasticloadbalancing:DescribeListeners", || {
                    request.clone().all()
                })
                .await?;
            let arns = Vec::from_iter(listeners.into_iter().filter_map(|it| it.listener_arn));
            let mut tags = super::network::load_balancer::tags_of(cx, &arns).await?;
            tags.retain(|arn, tags| cx.ownership(arn, tags) == super::Ownership::Ours);
            tags.into_keys().collect()
        }
        _ => Vec::new(),
    })
}

async fn change_tags(cx: &Cx<'_>, set: &Tags, removed: &[String]) -> Result<()> {
    if !removed.is_empty() {
        remove_tags(cx, removed).await?;
    }
    if !set.is_empty() {
        set_tags(cx, set).await?;
    }
    Ok(())
}

pub(super) async fn set_tags(cx: &Cx<'_>, tags: &Tags) -> Result<()> {
    let (aws, id, name) = (cx.aws, &cx.id, cx.name());
    match cx.key.kind.tagger() {
        Tagger::Ec2 => {
            cx.ensure("ec2:CreateTags", &[], || {
                aws.ec2()
                    .create_tags()
                    .resources(id)
                    .set_tags(Some(aws::to_ec2_tags(tags)))
                    .send()
            })
            .await
        }
        Tagger::AutoScaling => {
            cx.ensure("autoscaling:CreateOrUpdateTags", &[], || {
                aws.autoscaling()
                    .create_or_update_tags()
                    .set_tags(Some(group_tags(id, tags)))
                    .send()
            })
            .await
        }
        Tagger::Elb => {
            cx.ensure("elasticloadbalancing:AddTags", &[], || {
                aws.elb()
                    .add_tags()
                    .resource_arns(id)
                    .set_tags(Some(elb_tags(tags)))
                    .send()
            })
            .await
        }
        Tagger::Role => {
            cx.ensure("iam:TagRole", &[], || {
                aws.iam()
                    .tag_role()
                    .role_name(name)
                    .set_tags(iam_tags(tags))
                    .send()
            })
            .await
        }
        Tagger::InstanceProfile => {
            cx.ensure("iam:TagInstanceProfile", &[], || {
                aws.iam()
                    .tag_instance_profile()
                    .instance_profile_name(name)
                    .set_tags(iam_tags(tags))
                    .send()
            })
            .await
        }
        Tagger::OidcProvider => {
            cx.ensure("iam:TagOpenIDConnectProvider", &[], || {
                aws.iam()
                    .tag_open_id_connect_provider()
                    .open_id_connect_provider_arn(id)
                    .set_tags(iam_tags(tags))
                    .send()
            })
            .await
        }
        Tagger::Queue => {
            cx.ensure("sqs:TagQueue", &[], || {
                aws.sqs()
                    .tag_queue()
                    .queue_url(id)
                    .set_tags(Some(tags.clone().into_iter().collect()))
                    .send()
            })
            .await
        }
        Tagger::Events => {
            cx.ensure("events:TagResource", &[], || {
                aws.events()
                    .tag_resource()
                    .resource_arn(id)
                    .set_tags(event_tags(tags))
                    .send()
            })
            .await
        }
        Tagger::Bucket => {
            use aws_sdk_s3::types::{Tag, Tagging};
            let tags = tags
                .iter()
                .map(|(key, value)| Tag::builder().key(key).value(value).build());
            let tagging = Tagging::builder()
                .set_tag_set(Some(tags.collect::<Result<_, _>>()?))
                .build()?;
            cx.ensure("s3:PutBucketTagging", &[], || {
                aws.s3()
                    .put_bucket_tagging()
                    .bucket(name)
                    .tagging(tagging.clone())
                    .send()
            })
            .await
        }
    }
}

pub(super) async fn remove_tags(cx: &Cx<'_>, keys: &[String]) -> Result<()> {
    let (aws, id, name) = (cx.aws, &cx.id, cx.name());
    let listed = || Some(keys.to_vec());
    match cx.key.kind.tagger() {
        Tagger::Ec2 => {
            let tags: Vec<_> = keys
                .iter()
                .map(|key| aws_sdk_ec2::types::Tag::builder().key(key).build())
                .collect();
            cx.remove("ec2:DeleteTags", || {
                aws.ec2()
                    .delete_tags()
                    .resources(id)
                    .set_tags(Some(tags.clone()))
                    .send()
            })
            .await
        }
        Tagger::AutoScaling => {
            let tags: Vec<_> = keys.iter().map(|key| group_tag(id, key).build()).collect();
            cx.remove("autoscaling:DeleteTags", || {
                aws.autoscaling()
                    .delete_tags()
                    .set_tags(Some(tags.clone()))
                    .send()
            })
            .await
        }
        Tagger::Elb => {
            cx.remove("elasticloadbalancing:RemoveTags", || {
                aws.elb()
                    .remove_tags()
                    .resource_arns(id)
                    .set_tag_keys(listed())
                    .send()
            })
            .await
        }
        Tagger::Role => {
            cx.remove("iam:UntagRole", || {
                aws.iam()
                    .untag_role()
                    .role_name(name)
                    .set_tag_keys(listed())
                    .send()
            })
            .await
        }
        Tagger::InstanceProfile => {
            cx.remove("iam:UntagInstanceProfile", || {
                aws.iam()
                    .untag_instance_profile()
                    .instance_profile_name(name)
                    .set_tag_keys(listed())
                    .send()
            })
            .await
        }
        Tagger::OidcProvider => {
            cx.remove("iam:UntagOpenIDConnectProvider", || {
                aws.iam()
                    .untag_open_id_connect_provider()
                    .open_id_connect_provider_arn(id)
                    .set_tag_keys(listed())
                    .send()
            })
            .await
        }
        Tagger::Queue => {
            cx.remove("sqs:UntagQueue", || {
                aws.sqs()
                    .untag_queue()
                    .queue_url(id)
                    .set_tag_keys(listed())
                    .send()
            })
            .await
        }
        Tagger::Events => {
            cx.remove("events:UntagResource", || {
                aws.events()
                    .untag_resource()
                    .resource_arn(id)
                    .set_tag_keys(listed())
                    .send()
            })
            .await
        }
        Tagger::Bucket => unreachable!("a bucket's tags are replaced as a whole"),
    }
}

fn group_tag(group: &str, key: &str) -> aws_sdk_autoscaling::types::builders::TagBuilder {
    aws_sdk_autoscaling::types::Tag::builder()
        .resource_type("auto-scaling-group")
        .resource_id(group)
        .key(key)
}

pub(super) fn group_tags(group: &str, tags: &Tags) -> Vec<aws_sdk_autoscaling::types::Tag> {
    tags.iter()
        .map(|(key, value)| {
            group_tag(group, key)
                .value(value)
                .propagate_at_launch(true)
                .build()
        })
        .collect()
}

pub(super) fn elb_tags(tags: &Tags) -> Vec<aws_sdk_elasticloadbalancingv2::types::Tag> {
    tags.iter()
        .map(|(key, value)| {
            aws_sdk_elasticloadbalancingv2::types::Tag::builder()
                .key(key)
                .value(value)
                .build()
        })
        .collect()
}

pub(super) fn iam_tags(tags: &Tags) -> Option<Vec<aws_sdk_iam::types::Tag>> {
    tags.iter()
        .map(|(key, value)| {
            aws_sdk_iam::types::Tag::builder()
                .key(key)
                .value(value)
                .build()
                .ok()
        })
        .collect()
}

pub(super) fn from_iam_tags(tags: &[aws_sdk_iam::types::Tag]) -> Tags {
    tags.iter()
        .map(|tag| (tag.key().to_owned(), tag.value().to_owned()))
        .collect()
}

pub(super) fn event_tags(tags: &Tags) -> Option<Vec<aws_sdk_eventbridge::types::Tag>> {
    tags.iter()
        .map(|(key, value)| {
            aws_sdk_eventbridge::types::Tag::builder()
                .key(key)
                .value(value)
                .build()
                .ok()
        })
        .collect()
}
