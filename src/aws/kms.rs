//! Whom a customer's KMS key admits. Unlike other resources, a key admits nobody whom its own policy or grants do not.

use aws_sdk_kms::types::{KeyManagerType, KeyMetadata};
use serde_json::Value;

use super::{Aws, During};
use crate::error::{Context, Result};

/// Conditions that every role of an account meets when it reads the account's bucket.
const MET_BY_THE_ACCOUNT: [&str; 4] = [
    "aws:principalaccount",
    "aws:principalorgid",
    "kms:calleraccount",
    "kms:viaservice",
];

/// None for a key that AWS manages, which the whole account may use through that key's service.
pub async fn customer_key(aws: &Aws, name: &str) -> Result<Option<KeyMetadata>> {
    if name.contains("alias/aws/") {
        return Ok(None);
    }
    let reply = aws.kms().describe_key().key_id(name).send().await;
    let key = reply.during("kms:DescribeKey")?.key_metadata;
    Ok(key.filter(|key| key.key_manager != Some(KeyManagerType::Aws)))
}

pub async fn has_grant_to(aws: &Aws, key: &KeyMetadata, principal: &str) -> Result<bool> {
    let request = aws.kms().list_grants().set_key_id(key.arn.clone());
    let grants = request
        .grantee_principal(principal)
        .into_paginator()
        .items();
    let grants = grants.send().try_collect().await.during("kms:ListGrants")?;
    Ok(grants
        .iter()
        .any(|it| it.grantee_principal() == Some(principal)))
}

pub struct KeyPolicy(Value);

fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn names(statement: &Value, is_meant: impl Fn(&str) -> bool) -> bool {
    let principal = &statement["Principal"];
    let mut named = items(principal.get("AWS").unwrap_or(principal))
        .iter()
        .filter_map(Value::as_str);
    named.any(|name| name == "*" || is_meant(name))
}

fn covers(statement: &Value, action: &str) -> bool {
    let mut patterns = items(&statement["Action"]).iter().filter_map(Value::as_str);
    patterns.any(|pattern| match pattern.split_once('*') {
        Some((start, _)) => action.starts_with(start),
        None => action == pattern,
    })
}

impl KeyPolicy {
    /// Only the key's own account may read it.
    pub async fn read(aws: &Aws, key: &KeyMetadata) -> Result<Self> {
        let request = aws.kms().get_key_policy().set_key_id(key.arn.clone());
        let reply = request.policy_name("default").send().await;
        let text = reply.during("kms:GetKeyPolicy")?.policy;
        Ok(Self(serde_json::from_str(
            &text.context("KMS sent no policy")?,
        )?))
    }

    fn statements(&self, effect: &str) -> impl Iterator<Item = &Value> {
        let all = items(&self.0["Statement"]).iter();
        all.filter(move |statement| statement["Effect"] == effect)
    }

    /// False only if no statement could let the role, which has no IAM policy for keys, use it.
    pub fn may_admit(&self, role: &str) -> bool {
        self.statements("Allow")
            .any(|it| it.get("NotPrincipal").is_some() || names(it, |name| name == role))
    }

    /// True only if any role of the account whose IAM policy allows the action is sure to be admitted.
    pub fn leaves_to_iam(&self, account: &str, action: &str) -> bool {
        let is_account =
            |name: &str| name == account || name.ends_with(&format!(":{account}:root"));
        let is_for_all = |statement: &Value| {
            let tests = statement["Condition"].as_object().into_iter().flatten();
            let mut keys = tests
                .flat_map(|(_, keys)| keys.as_object())
                .flat_map(|keys| keys.keys());
            keys.all(|key| MET_BY_THE_ACCOUNT.contains(&key.to_lowercase().as_str()))
        };
        let may_deny = |it: &Value| covers(it, action) || it.get("NotAction").is_some();
        self.statements("Allow")
            .any(|it| names(it, is_account) && covers(it, action) && is_for_all(it))
            && !self.statements("Deny").any(may_deny)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ROOT: &str = "arn:aws:iam::111122223333:root";

    fn allow(principal: &str, action: &str) -> Value {
        json!({"Effect": "Allow", "Principal": {"AWS": principal}, "Action": action})
    }

    fn when(mut statement: Value, key: &str) -> Value {
        statement["Condition"] = json!({"StringEquals": {key: "value"}});
        statement
    }

    #[test]
    fn a_policy_leaves_access_to_iam_only_if_it_does_so_for_every_role() {
        let deny = json!({"Effect": "Deny", "Principal": "*", "Action": ["kms:De*"]});
        for (statements, expected) in [
            (allow(ROOT, "kms:*"), true),
            (
                json!([when(allow("*", "kms:Decrypt"), "kms:CallerAccount")]),
                true,
            ),
            (allow(ROOT, "kms:Describe*"), false),
            (allow("arn:aws:iam::444455556666:root", "kms:*"), false),
            (
                allow("arn:aws:iam::111122223333:role/admin", "kms:*"),
                false,
            ),
            (when(allow(ROOT, "kms:*"), "aws:PrincipalArn"), false),
            (json!([allow(ROOT, "kms:*"), deny]), false),
        ] {
            let policy = KeyPolicy(json!({"Statement": statements}));
            assert_eq!(
                policy.leaves_to_iam("111122223333", "kms:Decrypt"),
                expected,
                "{statements}"
            );
        }
    }

    #[test]
    fn the_default_policy_does_not_admit_a_service_linked_role() {
        let admits =
            |name| KeyPolicy(json!({"Statement": [allow(name, "kms:*")]})).may_admit("role");
        assert_eq!([ROOT, "role", "*"].map(admits), [false, true, true]);
    }
}
