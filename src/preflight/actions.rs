//! The IAM actions that a plan is sure to need. Objects are left out, since their bucket's policy has a say.

use std::collections::BTreeMap;

use super::Preflight;
use crate::plan::{Action, Change};
use crate::resources::{Subject, Wanted};

/// One of the resources on which IAM checks the action.
fn resource(preflight: &Preflight, change: &Change, action: &str) -> String {
    let id = change.found().and_then(|found| found.id.rsplit(' ').next());
    let subject = Subject {
        identity: preflight.identity,
        name: &change.key().name,
        id: id.unwrap_or("*"),
        vpc: preflight.vpc().unwrap_or("*"),
    };
    match action {
        "iam:PassRole" => subject.iam("role"),
        "ec2:RunInstances" => subject.ec2("instance"),
        "ec2:AssociateRouteTable" => Subject { id: "*", ..subject }.ec2("route-table"),
        _ if subject.id.starts_with("arn:") => subject.id.to_owned(),
        _ => (change.key().kind.traits().arn)(&subject),
    }
}

/// The ARN of a group that exists has an id in it, which a policy can name and plans do not know.
pub(super) fn is_resource_known(action: &str) -> bool {
    !action.starts_with("autoscaling:") || action == "autoscaling:CreateAutoScalingGroup"
}

/// Each action, with the first resource that needs it.
pub(super) fn needed(preflight: &Preflight) -> BTreeMap<&'static str, String> {
    let mut needed = BTreeMap::new();
    for change in &preflight.plan.changes {
        let traits = change.key().kind.traits();
        let whole = match change.action() {
            Action::Create => traits.to_create,
            Action::Update if change.diff.has_other_than(&[]) => traits.to_update,
            Action::Update => &[],
            Action::Delete => traits.to_delete,
        };
        let fields = change.wanted().map(Wanted::fields).unwrap_or_default();
        let is_new = change.action() == Action::Create;
        let of_fields = (change.diff.0.iter()).filter_map(|it| fields.action_for(it, is_new));
        for action in whole.iter().copied().chain(of_fields) {
            needed
                .entry(action)
                .or_insert_with(|| resource(preflight, change, action));
        }
    }
    needed
}
