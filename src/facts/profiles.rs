//! Instance profiles of the user's own.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::aws::{self, Aws, During};
use crate::cluster::{Role, policy};
use crate::error::{Context, Error, Result};
use crate::spec::Manifest;

/// The control plane's pods get their credentials by a session that its role opens on itself.
pub async fn check(aws: &Aws, manifest: &Manifest) -> Result<()> {
    let names: BTreeSet<&str> = manifest
        .groups
        .iter()
        .filter(|group| group.spec.role == Role::ControlPlane)
        .filter_map(|group| group.spec.iam.profile.as_ref()?.rsplit('/').next())
        .collect();
    for name in names {
        let request = aws.iam().get_instance_profile().instance_profile_name(name);
        let reply = aws::absent(request.send().await.during("iam:GetInstanceProfile"))?;
        let role = reply
            .and_then(|reply| reply.instance_profile?.roles.pop())
            .context(format_args!(
                "this account has no instance profile {name} with a role"
            ))?;
        let trust = policy::decode(role.assume_role_policy_document().unwrap_or("{}"))?;
        if !trusts(&trust, role.arn()) {
            let statement = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": role.arn()}});
            return Err(Error::new(format!(
                "the control plane's role {} may not assume itself, so its pods would get no credentials",
                role.role_name()
            ))
            .hint(format!("add this statement to the role's trust policy: {statement}")));
        }
    }
    Ok(())
}

/// Whether a statement lets the role in by name: as a principal, or in a condition on one.
fn trusts(trust: &Value, role: &str) -> bool {
    let statements = &trust["Statement"];
    let statements = statements
        .as_array()
        .map_or(std::slice::from_ref(statements), Vec::as_slice);
    statements.iter().any(|statement| {
        let text = statement.to_string();
        let has = |word: &str| text.contains(&json!(word).to_string());
        statement["Effect"] == "Allow"
            && has(role)
            && ["sts:AssumeRole", "sts:*", "*"].into_iter().any(has)
    })
}
