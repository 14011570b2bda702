use std::collections::BTreeSet;

use futures::future::{try_join, try_join_all, try_join5};
use serde_json::Value;

use crate::aws::{self, During, Listing};
use crate::cluster::policy;
use crate::error::{Context, Result};
use crate::resources::tags::{from_iam_tags, iam_tags};
use crate::resources::{Created, Cx, Diff, Fields, Found, Reader, Resource, Tagger};

/// Policies are in the form of [`policy::normalise`].
#[derive(Debug, Clone)]
pub struct Role {
    pub trust: Value,
    pub boundary: Option<String>,
    pub policy: Option<Value>,
    pub additional_policy: Option<Value>,
    pub attached: BTreeSet<String>,
    /// The names of inline policies that someone else has added.
    pub other_inline: BTreeSet<String>,
}

fn additional_name(role: &str) -> String {
    format!("additional.{role}")
}

pub fn pretty(document: &Value) -> String {
    format!("{document:#}\n")
}

async fn describe(reader: &Reader<'_>, name: &str) -> Result<Option<Found>> {
    let iam = reader.aws.iam();
    let inline = async |policy_name: String| {
        let reply = iam
            .get_role_policy()
            .role_name(name)
            .policy_name(policy_name)
            .send()
            .await
            .during("iam:GetRolePolicy");
        aws::absent(reply)?
            .map(|reply| policy::decode(reply.policy_document()))
            .transpose()
    };
    let role = async {
        iam.get_role()
            .role_name(name)
            .send()
            .await
            .during("iam:GetRole")
    };
    let attached = iam.list_attached_role_policies().role_name(name).all();
    let all_inline = iam.list_role_policies().role_name(name).all();
    // A role that was just deleted can still be listed.
    let Some((all_inline, role, attached, policy, additional_policy)) = aws::absent(
        try_join5(
            all_inline,
            role,
            attached,
            inline(name.to_owned()),
            inline(additional_name(name)),
        )
        .await,
    )?
    else {
        return Ok(None);
    };
    let role = role.role.context("iam:GetRole gave no role")?;
    let have = Role {
        trust: policy::decode(role.assume_role_policy_document().unwrap_or("{}"))?,
        boundary: role
            .permissions_boundary()
            .and_then(|boundary| aws::non_empty(boundary.permissions_boundary_arn())),
        policy,
        additional_policy,
        attached: attached
            .into_iter()
            .filter_map(|policy| policy.policy_arn)
            .collect(),
        other_inline: all_inline
            .into_iter()
            .filter(|policy| policy != name && *policy != additional_name(name))
            .collect(),
    };
    Ok(Some(
        Found::tagged(reader, Some(role.arn()), from_iam_tags(role.tags()), have).named(name),
    ))
}

async fn set_inline(cx: &Cx<'_>, name: &str, document: Option<&Value>) -> Result<()> {
    let iam = cx.aws.iam();
    match document {
        Some(document) => {
            cx.ensure("iam:PutRolePolicy", &[], || {
                iam.put_role_policy()
                    .role_name(cx.name())
                    .policy_name(name)
                    .policy_document(document.to_string())
                    .send()
            })
            .await
        }
        None => {
            cx.remove("iam:DeleteRolePolicy", || {
                iam.delete_role_policy()
                    .role_name(cx.name())
                    .policy_name(name)
                    .send()
            })
            .await
        }
    }
}

async fn detach(cx: &Cx<'_>, arn: &str) -> Result<()> {
    cx.remove("iam:DetachRolePolicy", || {
        cx.aws
            .iam()
            .detach_role_policy()
            .role_name(cx.name())
            .policy_arn(arn)
            .send()
    })
    .await
}

impl Resource for Role {
    const TAGGER: Tagger = Tagger::Role;

    fn fields(&self, fields: &mut Fields) {
        let Self {
            trust,
            boundary,
            policy,
            additional_policy,
            attached,
            other_inline,
        } = self;
        fields
            .document("trust", Some(pretty(trust)))
            .optional("permissionsBoundary", boundary.as_ref());
        fields
            .document("policy", policy.as_ref().map(pretty))
            .document("additionalPolicy", additional_policy.as_ref().map(pretty));
        for arn in attached {
            fields.entry("attachedPolicy", arn, "").grant();
        }
        for name in other_inline {
            fields.entry("inlinePolicy", name, "").grant();
        }
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let request = reader
            .aws
            .iam()
            .list_roles()
            .path_prefix(reader.iam_path())
            .max_items(1000);
        let roles = request.all().await?;
        let found =
            try_join_all(roles.iter().map(|role| describe(reader, role.role_name()))).await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .iam()
            .create_role()
            .role_name(cx.name())
            .path(cx.iam_path())
            .assume_role_policy_document(self.trust.to_string())
            .set_permissions_boundary(self.boundary.clone())
            .set_tags(iam_tags(cx.tags));
        let made = cx.call("iam:CreateRole", || request.clone().send()).await?;
        Created::new(
            made.role().map(|role| role.arn()),
            Self {
                policy: None,
                additional_policy: None,
                attached: BTreeSet::new(),
                ..self.clone()
            },
        )
    }

    async fn update(&self, _have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        let (iam, name) = (cx.aws.iam(), cx.name());
        if diff.has("trust") {
            cx.call("iam:UpdateAssumeRolePolicy", || {
                iam.update_assume_role_policy()
                    .role_name(name)
                    .policy_document(self.trust.to_string())
                    .send()
            })
            .await?;
        }
        match &self.boundary {
            _ if !diff.has("permissionsBoundary") => {}
            Some(arn) => {
                cx.ensure("iam:PutRolePermissionsBoundary", &[], || {
                    iam.put_role_permissions_boundary()
                        .role_name(name)
                        .permissions_boundary(arn)
                        .send()
                })
                .await?
            }
            None => {
                cx.remove("iam:DeleteRolePermissionsBoundary", || {
                    iam.delete_role_permissions_boundary()
                        .role_name(name)
                        .send()
                })
                .await?
            }
        }
        if diff.has("additionalPolicy") {
            set_inline(cx, &additional_name(name), self.additional_policy.as_ref()).await?;
        }
        if diff.has("policy") {
            set_inline(cx, name, self.policy.as_ref()).await?;
        }
        for arn in diff.set("attachedPolicy") {
            cx.call("iam:AttachRolePolicy", || {
                iam.attach_role_policy()
                    .role_name(name)
                    .policy_arn(&arn)
                    .send()
            })
            .await?;
        }
        for arn in diff.removed("attachedPolicy") {
            detach(cx, &arn).await?;
        }
        for name in diff.removed("inlinePolicy") {
            set_inline(cx, &name, None).await?;
        }
        Ok(())
    }

    /// IAM deletes only a bare role, so everyone's policies come off first.
    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        let iam = cx.aws.iam();
        let inline = async {
            let names = || iam.list_role_policies().role_name(cx.name()).all();
            let names =
                aws::absent(cx.call("iam:ListRolePolicies", names).await)?.unwrap_or_default();
            try_join_all(names.iter().map(|name| set_inline(cx, name, None))).await
        };
        try_join(
            inline,
            try_join_all(self.attached.iter().map(|arn| detach(cx, arn))),
        )
        .await?;
        cx.remove("iam:DeleteRole", || {
            iam.delete_role().role_name(cx.name()).send()
        })
        .await
    }
}
