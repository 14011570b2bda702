use std::collections::BTreeMap;

use aws_sdk_eventbridge::types::{RuleState, Target};
use futures::future::{try_join, try_join_all};
use serde_json::Value;

use crate::aws::{self, During};
use crate::error::{Error, Result};
use crate::resources::iam::role::pretty;
use crate::resources::tags::event_tags;
use crate::resources::{Created, Cx, Diff, Fields, Found, Kind, Lookup, Reader, Resource, Tagger};

/// An EventBridge rule that sends events to the termination queue.
#[derive(Debug, Clone)]
pub struct EventRule {
    pub pattern: Value,
    pub enabled: bool,
    /// ARNs by target id.
    pub targets: BTreeMap<String, String>,
}

async fn describe(reader: &Reader<'_>, name: &str) -> Result<Found> {
    let events = reader.aws.events();
    let rule = events
        .describe_rule()
        .name(name)
        .send()
        .await
        .during("events:DescribeRule")?;
    let targets = async {
        events
            .list_targets_by_rule()
            .rule(name)
            .send()
            .await
            .during("events:ListTargetsByRule")
    };
    let tags = async {
        events
            .list_tags_for_resource()
            .set_resource_arn(rule.arn.clone())
            .send()
            .await
            .during("events:ListTagsForResource")
    };
    let (targets, tags) = try_join(targets, tags).await?;
    let have = EventRule {
        pattern: serde_json::from_str(rule.event_pattern().unwrap_or("{}"))?,
        enabled: rule.state() != Some(&RuleState::Disabled),
        targets: targets
            .targets()
            .iter()
            .map(|target| (target.id.clone(), target.arn.clone()))
            .collect(),
    };
    let tags = tags
        .tags()
        .iter()
        .map(|tag| (tag.key.clone(), tag.value.clone()))
        .collect();
    Ok(Found::tagged(reader, rule.arn(), tags, have).named(name))
}

impl EventRule {
    async fn put(&self, cx: &Cx<'_>) -> Result<Option<String>> {
        let request = cx
            .aws
            .events()
            .put_rule()
            .name(cx.name())
            .event_pattern(self.pattern.to_string())
            .state(RuleState::Enabled)
            .set_tags(event_tags(cx.tags));
        Ok(cx
            .call("events:PutRule", || request.clone().send())
            .await?
            .rule_arn)
    }
}

impl Resource for EventRule {
    const LOOKUP: Lookup = Lookup::Named;
    const TAGGER: Tagger = Tagger::Events;

    fn fields(&self, fields: &mut Fields) {
        let Self {
            pattern,
            enabled,
            targets,
        } = self;
        let mut pattern = pattern.clone();
        pattern.sort_all_objects();
        fields
            .text("enabled", enabled)
            .document("pattern", Some(pretty(&pattern)));
        for (id, arn) in targets {
            fields.entry("target", id, arn);
        }
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let names = reader.names(Kind::EventRule);
        let found = try_join_all(
            names
                .iter()
                .map(async |name| aws::absent(describe(reader, name).await)),
        )
        .await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        Created::new(
            self.put(cx).await?.as_deref(),
            Self {
                targets: BTreeMap::new(),
                ..self.clone()
            },
        )
    }

    async fn update(&self, _have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        if diff.has("pattern") || diff.has("enabled") {
            self.put(cx).await?;
        }
        for id in diff.set("target") {
            let target = Target::builder().id(&id).arn(&self.targets[&id]).build()?;
            let reply = cx
                .call("events:PutTargets", || {
                    cx.aws
                        .events()
                        .put_targets()
                        .rule(cx.name())
                        .targets(target.clone())
                        .send()
                })
                .await?;
            if let Some(failure) = reply.failed_entries().first() {
                return Err(Error::new(format!(
                    "events:PutTargets: {}",
                    aws::string(failure.error_message())
                )));
            }
        }
        Ok(())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        let events = cx.aws.events();
        if !self.targets.is_empty() {
            cx.remove("events:RemoveTargets", || {
                events
                    .remove_targets()
                    .rule(cx.name())
                    .set_ids(Some(self.targets.keys().cloned().collect()))
                    .send()
            })
            .await?;
        }
        cx.remove("events:DeleteRule", || {
            events.delete_rule().name(cx.name()).send()
        })
        .await
    }
}
