//! IAM permissions, and who gets them.

use serde_json::Value;

use crate::policy::Statement;
use crate::spec::Role;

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
    Statement::allow(
        actions
            .split_whitespace()
            .map(|action| format!("{service}:{action}")),
    )
}

/// One grant for each grantee, in as few statements as can be: a role's policies have a size limit.
pub(super) fn merged(grants: impl IntoIterator<Item = Grant>) -> Vec<Grant> {
    let mut merged: Vec<Grant> = Vec::new();
    for grant in grants {
        let index = merged
            .iter()
            .position(|known| known.to == grant.to)
            .unwrap_or_else(|| {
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

fn add(statements: &mut Vec<Statement>, new: Statement) {
    let alike = statements
        .iter_mut()
        .find(|known| scope(known).is_some() && scope(known) == scope(&new));
    let known_actions = alike.and_then(|known| known.0["Action"].as_array_mut());
    match (known_actions, new.0["Action"].as_array()) {
        (Some(known), Some(actions)) => {
            known.extend(actions.iter().cloned());
            known.sort_by_cached_key(Value::to_string);
            known.dedup();
        }
        _ => statements.push(new),
    }
}

/// Everything but the actions, of a statement that lists some.
fn scope(statement: &Statement) -> Option<Value> {
    let mut fields = statement.0.as_object()?.clone();
    fields.remove("Action").filter(Value::is_array)?;
    Some(fields.into())
}
