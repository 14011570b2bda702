use futures::future::try_join_all;

use crate::aws::{self, During, Listing};
use crate::error::Result;
use crate::resources::tags::{from_iam_tags, iam_tags};
use crate::resources::{Created, Cx, Diff, Fields, Found, Reader, Ref, Resource, Tagger};

#[derive(Debug, Clone)]
pub struct InstanceProfile {
    pub role: Option<Ref>,
}

impl InstanceProfile {
    fn role_name(&self, cx: &Cx<'_>) -> Result<Option<String>> {
        Ok(cx
            .ids_of(&self.role)?
            .pop()
            .and_then(|arn| arn.rsplit('/').next().map(str::to_owned)))
    }

    async fn remove_role(&self, cx: &Cx<'_>) -> Result<()> {
        let Some(role) = self.role_name(cx)? else {
            return Ok(());
        };
        cx.remove("iam:RemoveRoleFromInstanceProfile", || {
            cx.aws
                .iam()
                .remove_role_from_instance_profile()
                .instance_profile_name(cx.name())
                .role_name(&role)
                .send()
        })
        .await
    }
}

impl Resource for InstanceProfile {
    const TAGGER: Tagger = Tagger::InstanceProfile;

    fn fields(&self, fields: &mut Fields) {
        fields.refs("role", &self.role);
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let iam = reader.aws.iam();
        let request = iam
            .list_instance_profiles()
            .path_prefix(reader.iam_path())
            .max_items(1000);
        let listed = request.all().await?;
        // The listing has no tags.
        let get = async |name: &str| {
            aws::absent(
                iam.get_instance_profile()
                    .instance_profile_name(name)
                    .send()
                    .await
                    .during("iam:GetInstanceProfile"),
            )
        };
        let profiles = try_join_all(
            listed
                .iter()
                .map(|profile| get(profile.instance_profile_name())),
        )
        .await?;
        let found = profiles
            .into_iter()
            .filter_map(|reply| reply?.instance_profile)
            .map(|profile| {
                let have = Self {
                    role: profile.roles().first().map(|role| Ref::id(role.arn())),
                };
                Found::tagged(
                    reader,
                    Some(profile.arn()),
                    from_iam_tags(profile.tags()),
                    have,
                )
                .named(profile.instance_profile_name())
            });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .iam()
            .create_instance_profile()
            .instance_profile_name(cx.name())
            .path(cx.iam_path())
            .set_tags(iam_tags(cx.tags));
        let made = cx
            .call("iam:CreateInstanceProfile", || request.clone().send())
            .await?;
        Created::new(
            made.instance_profile().map(|profile| profile.arn()),
            Self { role: None },
        )
    }

    async fn update(&self, have: &Self, _diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        have.remove_role(cx).await?;
        let request = cx
            .aws
            .iam()
            .add_role_to_instance_profile()
            .instance_profile_name(cx.name())
            .set_role_name(self.role_name(cx)?);
        // A profile holds one role, so a repeat of this call exceeds its limit.
        cx.ensure(
            "iam:AddRoleToInstanceProfile",
            &["LimitExceeded", "EntityAlreadyExists"],
            || request.clone().send(),
        )
        .await
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        self.remove_role(cx).await?;
        cx.remove("iam:DeleteInstanceProfile", || {
            cx.aws
                .iam()
                .delete_instance_profile()
                .instance_profile_name(cx.name())
                .send()
        })
        .await
    }
}
