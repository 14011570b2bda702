//! Whom the policy of a key, a bucket or a role admits. IAM's simulator cannot tell that for roles.

use aws_sdk_kms::types::KeyMetadata;
use serde_json::Value;

use crate::aws::{Aws, During};
use crate::error::{Context, Result};

/// Conditions that every role of an account meets when it uses what the account owns.
const MET_BY_THE_ACCOUNT: [&str; 4] = [
    "aws:principalaccount",
    "aws:principalorgid",
    "kms:calleraccount",
    "kms:viaservice",
];

pub struct ResourcePolicy(pub(super) Value);

/// Whether a principal stands for all of the account's roles whose own policies allow the action.
pub(super) fn is_account(principal: &str, account: &str) -> bool {
    principal == account || principal.ends_with(&format!(":{account}:root"))
}

fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn names(statement: &Value, is_meant: impl Fn(&str) -> bool) -> bool {
    let principal = &statement["Principal"];
    let named = items(principal.get("AWS").unwrap_or(principal));
    (named.iter().filter_map(Value::as_str)).any(|name| name == "*" || is_meant(name))
}

fn covers(statement: &Value, action: &str) -> bool {
    let action = action.to_lowercase();
    let patterns = items(&statement["Action"]).iter().filter_map(Value::as_str);
    let mut patterns = patterns.map(str::to_lowercase);
    patterns.any(|pattern| match pattern.split_once(['*', '?']) {
        Some((start, _)) => action.starts_with(start),
        None => action == pattern,
    })
}

impl ResourcePolicy {
    /// Only the key's own account may read it.
    pub(super) async fn of_key(aws: &Aws, key: &KeyMetadata) -> Result<Self> {
        let request = aws.kms().get_key_policy().set_key_id(key.arn.clone());
        let reply = request.policy_name("default").send().await;
        let text = reply.during("kms:GetKeyPolicy")?.policy;
        let text = text.context("KMS sent no policy")?;
        Ok(Self(serde_json::from_str(&text)?))
    }

    /// Those with this effect that may be about the action.
    fn statements(&self, effect: &str, action: &str) -> impl Iterator<Item = &Value> {
        items(&self.0["Statement"]).iter().filter(move |it| {
            it["Effect"] == effect && (covers(it, action) || it.get("NotAction").is_some())
        })
    }

    /// False only if no statement could admit such a principal, whatever its conditions are.
    pub(super) fn may_admit(&self, action: &str, is_meant: impl Fn(&str) -> bool) -> bool {
        self.statements("Allow", action).any(|it| {
            let is_opaque =
                !(it["NotPrincipal"].is_null() && it["Principal"]["CanonicalUser"].is_null());
            is_opaque || names(it, &is_meant)
        })
    }

    /// Whether a statement that allows the action has the role as a principal, or in a condition.
    pub(super) fn mentions(&self, action: &str, role: &str) -> bool {
        let quoted = Value::from(role).to_string();
        (self.statements("Allow", action)).any(|it| it.to_string().contains(&quoted))
    }

    /// True only if any role of the account whose IAM policy allows the action is sure to be admitted.
    pub(super) fn leaves_to_iam(&self, account: &str, action: &str) -> bool {
        let is_for_all = |statement: &Value| {
            let tests = statement["Condition"].as_object().into_iter().flatten();
            let mut keys = tests
                .flat_map(|(_, keys)| keys.as_object())
                .flat_map(|keys| keys.keys());
            keys.all(|key| MET_BY_THE_ACCOUNT.contains(&key.to_lowercase().as_str()))
        };
        let admits = |it: &Value| names(it, |name| is_account(name, account)) && covers(it, action);
        (self.statements("Allow", action)).any(|it| admits(it) && is_for_all(it))
            && self.statements("Deny", action).next().is_none()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ACCOUNT: &str = "111122223333";
    const ROOT: &str = "arn:aws:iam::111122223333:root";

    fn allow(principal: &str, action: &str) -> Value {
        json!({"Effect": "Allow", "Principal": {"AWS": principal}, "Action": action})
    }

    fn when(mut statement: Value, key: &str) -> Value {
        statement["Condition"] = json!({"StringEquals": {key: "value"}});
        statement
    }

    #[test]
    fn what_is_sure_for_an_accounts_roles_is_told_from_what_may_be() {
        let deny = json!({"Effect": "Deny", "Principal": "*", "Action": ["kms:De*"]});
        #[rustfmt::skip]
        let cases = [
            (allow(ROOT, "kms:*"), true, true),
            (allow(ACCOUNT, "KMS:decrypt"), true, true),
            (json!([when(allow("*", "kms:Decrypt"), "kms:CallerAccount")]), true, true),
            (allow(ROOT, "kms:Describe*"), false, false),
            (allow("arn:aws:iam::444455556666:root", "kms:*"), false, false),
            (allow("arn:aws:iam::111122223333:role/admin", "kms:*"), false, false),
            (when(allow(ROOT, "kms:*"), "aws:PrincipalArn"), false, true),
            (json!([allow(ROOT, "kms:*"), deny]), false, true),
            (json!({"Effect": "Allow", "Principal": "*", "NotAction": "kms:Put*"}), false, true),
            (json!({"Effect": "Allow", "NotPrincipal": {"AWS": "other"}, "Action": "*"}), false, true),
        ];
        for (statements, is_sure, may_be) in cases {
            let policy = ResourcePolicy(json!({"Statement": statements}));
            let answers = (
                policy.leaves_to_iam(ACCOUNT, "kms:Decrypt"),
                policy.may_admit("kms:Decrypt", |name| is_account(name, ACCOUNT)),
            );
            assert_eq!(answers, (is_sure, may_be), "{statements}");
        }
    }

    #[test]
    fn the_default_policy_does_not_admit_a_service_linked_role() {
        let admits = |name| {
            let policy = ResourcePolicy(json!({"Statement": [allow(name, "kms:*")]}));
            policy.may_admit("kms:CreateGrant", |name| name == "role")
        };
        assert_eq!([ROOT, "role", "*"].map(admits), [false, true, true]);
    }
}
