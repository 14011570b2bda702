use std::collections::HashMap;

use aws_sdk_sqs::types::QueueAttributeName;
use futures::future::{try_join, try_join_all};
use serde_json::Value;

use crate::aws::{self, During};
use crate::cluster::policy;
use crate::error::Result;
use crate::resources::iam::role::pretty;
use crate::resources::{Created, Cx, Diff, Fields, Found, Kind, Lookup, Reader, Resource, Tagger};

/// The queue from which the node termination handler reads. Its id is its URL.
#[derive(Debug, Clone)]
pub struct Queue {
    pub policy: Option<Value>,
    pub retention_seconds: String,
}

impl Queue {
    fn attributes(&self) -> HashMap<QueueAttributeName, String> {
        HashMap::from([
            (
                QueueAttributeName::Policy,
                self.policy
                    .as_ref()
                    .map(Value::to_string)
                    .unwrap_or_default(),
            ),
            (
                QueueAttributeName::MessageRetentionPeriod,
                self.retention_seconds.clone(),
            ),
        ])
    }
}

async fn describe(reader: &Reader<'_>, name: &str) -> Result<Found> {
    let sqs = reader.aws.sqs();
    let url = aws::string(
        sqs.get_queue_url()
            .queue_name(name)
            .send()
            .await
            .during("sqs:GetQueueUrl")?
            .queue_url(),
    );
    let attributes = async {
        sqs.get_queue_attributes()
            .queue_url(&url)
            .attribute_names(QueueAttributeName::All)
            .send()
            .await
            .during("sqs:GetQueueAttributes")
    };
    let tags = async {
        sqs.list_queue_tags()
            .queue_url(&url)
            .send()
            .await
            .during("sqs:ListQueueTags")
    };
    let (attributes, tags) = try_join(attributes, tags).await?;
    let mut attributes = attributes.attributes.unwrap_or_default();
    let policy = attributes
        .remove(&QueueAttributeName::Policy)
        .filter(|text| !text.is_empty());
    let have = Queue {
        policy: policy
            .map(|text| serde_json::from_str(&text))
            .transpose()?
            .map(policy::normalise),
        retention_seconds: attributes
            .remove(&QueueAttributeName::MessageRetentionPeriod)
            .unwrap_or_default(),
    };
    Ok(Found::tagged(
        reader,
        Some(&url),
        tags.tags.into_iter().flatten().collect(),
        have,
    )
    .named(name))
}

impl Resource for Queue {
    const LOOKUP: Lookup = Lookup::Named;
    const TAGGER: Tagger = Tagger::Queue;

    fn fields(&self, fields: &mut Fields) {
        let Self {
            policy,
            retention_seconds,
        } = self;
        fields
            .text("retentionSeconds", retention_seconds)
            .document("policy", policy.as_ref().map(pretty));
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let names = reader.names(Kind::Queue);
        let found = try_join_all(
            names
                .iter()
                .map(async |name| aws::absent(describe(reader, name).await)),
        )
        .await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .sqs()
            .create_queue()
            .queue_name(cx.name())
            .set_attributes(Some(self.attributes()))
            .set_tags(Some(cx.tags.clone().into_iter().collect()));
        let made = cx
            .call("sqs:CreateQueue", || request.clone().send())
            .await?;
        Created::new(made.queue_url(), self.clone())
    }

    async fn update(&self, _have: &Self, _diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        cx.ensure("sqs:SetQueueAttributes", &[], || {
            cx.aws
                .sqs()
                .set_queue_attributes()
                .queue_url(&cx.id)
                .set_attributes(Some(self.attributes()))
                .send()
        })
        .await
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        cx.remove("sqs:DeleteQueue", || {
            cx.aws.sqs().delete_queue().queue_url(&cx.id).send()
        })
        .await
    }
}
