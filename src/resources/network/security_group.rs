use std::rc::Rc;

use aws_sdk_ec2::types::{self as ec2, ResourceType};

use crate::aws::{self, Listing};
use crate::error::Result;
use crate::resources::{Created, Cx, Fields, Found, Reader, Ref, Resource};

/// Its rules are a resource of their own, since groups refer to each other.
#[derive(Debug, Clone)]
pub struct SecurityGroup {
    pub vpc: Ref,
}

pub async fn our_groups(reader: &Reader<'_>) -> Result<Rc<Vec<Found>>> {
    reader
        .shared("security groups", async {
            let request = reader
                .aws
                .ec2()
                .describe_security_groups()
                .filters(reader.our_tag());
            let groups = request.all().await?;
            let found = |group: &ec2::SecurityGroup| {
                reader
                    .ec2_found(
                        group.group_id(),
                        group.tags(),
                        SecurityGroup {
                            vpc: Ref::found(group.vpc_id()),
                        },
                    )
                    .named(aws::string(group.group_name()))
            };
            Ok(groups.iter().map(found).collect())
        })
        .await
}

pub async fn delete_group(cx: &Cx<'_>) -> Result<()> {
    cx.remove("ec2:DeleteSecurityGroup", || {
        cx.aws.ec2().delete_security_group().group_id(&cx.id).send()
    })
    .await
}

impl Resource for SecurityGroup {
    fn fields(&self, fields: &mut Fields) {
        fields.refs("vpc", [&self.vpc]).immutable();
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        Ok(our_groups(reader).await?.to_vec())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .ec2()
            .create_security_group()
            .vpc_id(cx.id_of(&self.vpc)?)
            .group_name(cx.name())
            .description("Managed by kedger")
            .tag_specifications(cx.ec2_tags(ResourceType::SecurityGroup));
        let made = cx
            .call("ec2:CreateSecurityGroup", || request.clone().send())
            .await?;
        Created::new(made.group_id(), self.clone())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        delete_group(cx).await
    }
}
