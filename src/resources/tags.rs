//! Changes to tags, and the tags of the services that several kinds share.

use std::collections::BTreeMap;

use aws_sdk_elasticloadbalancingv2::types as elb;

use super::prelude::*;

/// Other people's tags are in neither `set` nor `removed`, and stay.
#[derive(Debug, Clone, Default)]
pub struct TagChange {
    pub set: Tags,
    pub removed: Vec<String>,
    /// All that the resource has now.
    pub had: Tags,
}

impl TagChange {
    pub fn new(wanted: &Tags, had: &Tags, diff: &Diff) -> Self {
        let (mut set, keys) = (wanted.clone(), diff.set(Field::TAG));
        set.retain(|key, _| keys.contains(key));
        Self {
            set,
            removed: diff.removed(Field::TAG),
            had: had.clone(),
        }
    }

    pub fn to_set(&self) -> Option<&Tags> {
        Some(&self.set).filter(|tags| !tags.is_empty())
    }

    pub fn to_remove(&self) -> Option<Vec<String>> {
        Some(self.removed.clone()).filter(|keys| !keys.is_empty())
    }

    /// For a resource with parts, which carry its labels. They go first: no plan reads their
    /// tags, so the whole's must differ until they are done.
    pub(super) async fn with_parts(
        &self,
        cx: &Cx<'_>,
        parts: impl Future<Output = Result<Vec<String>>>,
        retag: impl AsyncFn(&Self, &Cx<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut labels = self.clone();
        labels.set.retain(|key, _| cx.labels.contains_key(key));
        if !labels.set.is_empty() || !labels.removed.is_empty() {
            let of_part = async |id: String| aws::absent(retag(&labels, &cx.on(&id)).await);
            aws::gather(parts.await?.into_iter().map(of_part)).await?;
        }
        retag(self, cx).await
    }

    pub(super) async fn in_ec2(&self, cx: &Cx<'_>) -> Result<()> {
        if let Some(keys) = self.to_remove() {
            let tag = |key| aws_sdk_ec2::types::Tag::builder().key(key).build();
            let tags = Some(keys.into_iter().map(tag).collect());
            let request = cx.ec2().delete_tags().resources(&cx.id);
            remove!(cx, "ec2:DeleteTags", request.set_tags(tags)).await?;
        }
        if let Some(tags) = self.to_set().map(aws::to_ec2_tags) {
            let request = cx.ec2().create_tags().resources(&cx.id);
            change!(cx, "ec2:CreateTags", request.set_tags(Some(tags))).await?;
        }
        Ok(())
    }

    pub(super) async fn in_elb(&self, cx: &Cx<'_>) -> Result<()> {
        if let keys @ Some(_) = self.to_remove() {
            let request = cx.elb().remove_tags().set_tag_keys(keys);
            let request = request.resource_arns(&cx.id);
            remove!(cx, "elasticloadbalancing:RemoveTags", request).await?;
        }
        if let Some(tags) = self.to_set().map(elb_tags) {
            let request = cx.elb().add_tags().resource_arns(&cx.id);
            change!(cx, "elasticloadbalancing:AddTags", request.set_tags(tags)).await?;
        }
        Ok(())
    }
}

pub(super) fn elb_tags(tags: &Tags) -> Option<Vec<elb::Tag>> {
    let tag = |(key, value)| elb::Tag::builder().key(key).value(value).build();
    Some(tags.iter().map(tag).collect())
}

/// The tags of load balancers, listeners or target groups, by ARN.
pub(super) async fn read_elb_tags(
    cloud: &Cloud<'_>,
    arns: &[String],
) -> Result<BTreeMap<String, Tags>> {
    let calls = arns.chunks(20).map(async |arns| {
        let request = cloud.elb().describe_tags();
        let request = request.set_resource_arns(Some(arns.to_vec()));
        let reply = send!("elasticloadbalancing:DescribeTags", request).await?;
        Ok(reply.tag_descriptions.unwrap_or_default())
    });
    let entry = |it: elb::TagDescription| {
        let tags = it.tags().iter().map(|tag| (tag.key(), tag.value()));
        (aws::string(it.resource_arn()), aws::tag_map(tags))
    };
    Ok(aws::gather(calls).await?.into_iter().map(entry).collect())
}
