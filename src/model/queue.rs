//! The node termination handler's queue, and the rules that feed it.

use std::collections::BTreeMap;

use serde_json::json;

use super::Builder;
use crate::cluster::names::{self, TERMINATION_RULES};
use crate::cluster::policy::{self, Statement};
use crate::node::addons::Catalogue;
use crate::resources::events::event_rule::EventRule;
use crate::resources::events::queue::Queue;
use crate::resources::{Key, Kind};

const RULE_NAME_LIMIT: usize = 64;

fn rule_name(cluster: &str, rule: &str) -> String {
    names::shortened(&format!("{cluster}-{rule}"), RULE_NAME_LIMIT)
}

/// The queue and every rule that a cluster of this name could have.
pub fn queue_keys(cluster: &str) -> impl Iterator<Item = Key> {
    let rules = TERMINATION_RULES.map(|rule| Key::new(Kind::EventRule, rule_name(cluster, rule)));
    let queue = Key::new(Kind::Queue, names::termination_queue(cluster));
    rules.into_iter().chain([queue])
}

impl Builder<'_> {
    pub(super) fn queue(&mut self, catalogue: &Catalogue) {
        let Some(wanted) = &catalogue.termination_queue else {
            return;
        };
        let identity = self.inputs.identity;
        let arn = identity.arn("sqs", &wanted.name);
        let rules: Vec<_> = wanted
            .rules
            .iter()
            .map(|rule| (rule_name(self.name, rule.name), rule))
            .collect();
        let senders: Vec<String> = rules
            .iter()
            .map(|(name, _)| identity.arn("events", &format!("rule/{name}")))
            .collect();
        let mut send = Statement::allow(["sqs:SendMessage"]).on([&arn]).when(
            "ArnEquals",
            "aws:SourceArn",
            senders,
        );
        send.0["Principal"] = json!({"Service": "events.amazonaws.com"});
        let queue = self
            .add(
                &wanted.name,
                Queue {
                    policy: Some(policy::document([send])),
                    retention_seconds: "300".to_owned(),
                },
            )
            .reference();
        for (name, rule) in rules {
            let targets = BTreeMap::from([("1".to_owned(), arn.clone())]);
            self.add(
                &name,
                EventRule {
                    pattern: rule.pattern.clone(),
                    enabled: true,
                    targets,
                },
            )
            .after([&queue]);
        }
    }
}
