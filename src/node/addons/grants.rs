//! IAM permissions, and who gets them.

use serde_json::Value;

use crate::cluster::Role;
use crate::cluster::policy::Statement;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grantee {
    Role(Role),
    /// The namespace may hold `*`.
    ServiceAccount {
        namespace: String,
        name: String,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Grant {
    pub to: Grantee,
    pub statements: Vec<Statement>,
    pub policy_arns: Vec<String>,
}

impl Grant {
    pub(super) fn new(to: Grantee, statements: Vec<Statement>) -> Self {
        Self {
            to,
            statements,
            policy_arns: Vec::new(),
        }
    }

    pub(super) fn for_every_node(statements: &[Statement]) -> Vec<Self> {
        [Role::ControlPlane, Role::Node]
            .map(|role| Self::new(Grantee::Role(role), statements.to_vec()))
            .into()
    }
}

/// Allows a service's actions, which are parted by white space.
pub(super) fn allow(service: &str, actions: &str) -> Statement {
    let actions = actions.split_whitespace();
    Statement::allow(actions.map(|action| format!("{service}:{action}")))
}

/// Allows tags on what these actions of EC2 make.
pub(super) fn allow_tags_on_creation(actions: &[&str]) -> Statement {
    allow("ec2", "CreateTags").when("StringEquals", "ec2:CreateAction", actions)
}

/// One grant for each grantee, in as few statements as can be: a role's policies have a size limit.
pub(super) fn merged(grants: impl IntoIterator<Item = Grant>) -> Vec<Grant> {
    let mut merged: Vec<Grant> = Vec::new();
    for grant in grants {
        let known = merged.iter().position(|known| known.to == grant.to);
        let index = known.unwrap_or_else(|| {
            merged.push(Grant::new(grant.to.clone(), Vec::new()));
            merged.len() - 1
        });
        merged[index].policy_arns.extend(grant.policy_arns);
        for statement in grant.statements {
            add(&mut merged[index].statements, statement);
        }
    }
    merged
}

/// Joins statements that differ only in one of these lists.
fn add(statements: &mut Vec<Statement>, new: Statement) {
    for list in ["/Action", "/Condition/StringEquals/ec2:CreateAction"] {
        let Some((rest, items)) = split(&new, list) else {
            continue;
        };
        let alike = statements
            .iter_mut()
            .find(|known| split(known, list).is_some_and(|(other, _)| other == rest));
        if let Some(known) = alike.and_then(|known| known.0.pointer_mut(list)?.as_array_mut()) {
            known.extend(items);
            known.sort_by_cached_key(Value::to_string);
            known.dedup();
            return;
        }
    }
    statements.push(new);
}

/// The statement without a list, and that list's items.
fn split(statement: &Statement, list: &str) -> Option<(Value, Vec<Value>)> {
    let mut rest = statement.0.clone();
    let items = std::mem::take(rest.pointer_mut(list)?.as_array_mut()?);
    Some((rest, items))
}
