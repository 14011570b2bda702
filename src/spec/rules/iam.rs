//! Users' policies for the instances' roles.

use serde_json::Value as Json;

use crate::cluster::Role;
use crate::spec::problems::{Problems, quoted};
use crate::spec::{Manifest, suggest};

const ROLES: [Role; 3] = [Role::ControlPlane, Role::Node, Role::Bastion];
/// For all the inline policies of a role together, without white space.
const MOST_CHARACTERS: usize = 10_240;
const ELEMENTS: [&str; 7] = [
    "Sid",
    "Effect",
    "Action",
    "NotAction",
    "Resource",
    "NotResource",
    "Condition",
];
const EXAMPLE: &str = r#"write a JSON list such as [{"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["*"]}]"#;

pub(super) fn check(manifest: &Manifest, problems: &mut Problems) {
    for (key, text) in &manifest.cluster.additional_policies {
        let path = format!("spec.additionalPolicies.{key}");
        role(manifest, &path, key, problems);
        if !text.trim().is_empty() {
            statements(&path, text, problems);
        }
    }
    for (key, arns) in &manifest.cluster.external_policies {
        let path = format!("spec.externalPolicies.{key}");
        role(manifest, &path, key, problems);
        let numbered = arns.iter().enumerate();
        for (index, _) in numbered.filter(|(_, arn)| !arn.contains(":policy/")) {
            problems
                .error(format!("{path}[{index}]"), "is not the ARN of a policy")
                .hint("write it like `arn:aws:iam::aws:policy/ReadOnlyAccess`");
        }
    }
}

fn role(manifest: &Manifest, path: &str, key: &str, problems: &mut Problems) {
    let Some(role) = ROLES
        .into_iter()
        .find(|role| role.policy_keys().contains(&key))
    else {
        problems
            .error(path, format!("{} is not a role", quoted(key)))
            .hint(suggest::choice(key, &ROLES.map(Role::policy_keys).concat()));
        return;
    };
    let mut groups = manifest.groups.iter().filter(|it| it.spec.role == role);
    if let Some(group) = groups.find(|group| group.spec.iam.profile.is_some()) {
        let name = quoted(&group.name);
        problems
            .warn(
                path,
                format!("does not reach {name}, which has an `iam.profile`"),
            )
            .hint("add it to that profile's role yourself");
    }
}

/// Checks text that must be a JSON list of policy statements.
pub(super) fn statements(path: &str, text: &str, problems: &mut Problems) {
    let statements = match serde_json::from_str(text) {
        Ok(Json::Array(statements)) => statements,
        Ok(other) => {
            let whole = other
                .get("Statement")
                .map(|_| "give only the list under `Statement`");
            problems
                .error(path, "is not a list of statements")
                .hint(whole.unwrap_or(EXAMPLE));
            return;
        }
        Err(error) => {
            problems
                .error(path, format!("is not JSON: {error} of the policy"))
                .hint(EXAMPLE);
            return;
        }
    };
    for (index, statement) in statements.iter().enumerate() {
        if let Some((fault, hint)) = fault(statement) {
            problems
                .error(path, format!("statement {} {fault}", index + 1))
                .hint(hint);
        }
    }
    let size = text.chars().filter(|c| !c.is_whitespace()).count();
    if size > MOST_CHARACTERS {
        problems
            .error(
                path,
                format!("has {size} characters, and a role takes {MOST_CHARACTERS}"),
            )
            .hint("make it a managed policy, and attach that");
    }
}

fn fault(statement: &Json) -> Option<(String, String)> {
    let Some(elements) = statement.as_object() else {
        return Some(("is not an object".into(), EXAMPLE.into()));
    };
    if let Some(key) = elements
        .keys()
        .find(|key| !ELEMENTS.contains(&key.as_str()))
    {
        return Some((
            format!("cannot have {}", quoted(key)),
            suggest::choice(key, &ELEMENTS),
        ));
    }
    if statement["Effect"] != "Allow" && statement["Effect"] != "Deny" {
        return Some((
            "needs an `Effect` of `Allow` or `Deny`".into(),
            EXAMPLE.into(),
        ));
    }
    let is_texts = |value: &Json| match value {
        Json::Array(items) => !items.is_empty() && items.iter().all(Json::is_string),
        other => other.is_string(),
    };
    ["Action", "Resource"].into_iter().find_map(|name| {
        match (elements.get(name), elements.get(&format!("Not{name}"))) {
            (Some(value), None) | (None, Some(value)) if is_texts(value) => None,
            _ => Some((
                format!("needs either `{name}` or `Not{name}`"),
                EXAMPLE.into(),
            )),
        }
    })
}
