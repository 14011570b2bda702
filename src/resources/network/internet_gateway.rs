use aws_sdk_ec2::types::{self as ec2, ResourceType};

use crate::aws::{self, Listing};
use crate::error::Result;
use crate::resources::{Created, Cx, Diff, Fields, Found, Reader, Ref, Resource};

#[derive(Debug, Clone)]
pub struct InternetGateway {
    pub vpc: Option<Ref>,
}

impl InternetGateway {
    async fn detach(&self, cx: &Cx<'_>) -> Result<()> {
        for vpc_id in cx.ids_of(&self.vpc)? {
            let request = cx
                .aws
                .ec2()
                .detach_internet_gateway()
                .internet_gateway_id(&cx.id)
                .vpc_id(vpc_id);
            cx.ensure(
                "ec2:DetachInternetGateway",
                &["Gateway.NotAttached", "InvalidInternetGatewayID.NotFound"],
                || request.clone().send(),
            )
            .await?;
        }
        Ok(())
    }
}

impl Resource for InternetGateway {
    fn fields(&self, fields: &mut Fields) {
        fields.refs("vpc", &self.vpc);
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let request = reader
            .aws
            .ec2()
            .describe_internet_gateways()
            .filters(reader.our_tag());
        let gateways = request.all().await?;
        let found = |gateway: &ec2::InternetGateway| {
            let vpc = gateway
                .attachments()
                .first()
                .map(|attachment| Ref::found(attachment.vpc_id()));
            reader.ec2_found(gateway.internet_gateway_id(), gateway.tags(), Self { vpc })
        };
        Ok(gateways.iter().map(found).collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .ec2()
            .create_internet_gateway()
            .tag_specifications(cx.ec2_tags(ResourceType::InternetGateway));
        let made = cx
            .call("ec2:CreateInternetGateway", || {
                request
                    .clone()
                    .customize()
                    .config_override(aws::without_retries())
                    .send()
            })
            .await?;
        Created::new(
            made.internet_gateway()
                .and_then(|gateway| gateway.internet_gateway_id()),
            Self { vpc: None },
        )
    }

    async fn update(&self, have: &Self, _diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        have.detach(cx).await?;
        for vpc_id in cx.ids_of(&self.vpc)? {
            let request = cx
                .aws
                .ec2()
                .attach_internet_gateway()
                .internet_gateway_id(&cx.id)
                .vpc_id(vpc_id);
            cx.ensure(
                "ec2:AttachInternetGateway",
                &["Resource.AlreadyAssociated"],
                || request.clone().send(),
            )
            .await?;
        }
        Ok(())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        self.detach(cx).await?;
        cx.remove("ec2:DeleteInternetGateway", || {
            cx.aws
                .ec2()
                .delete_internet_gateway()
                .internet_gateway_id(&cx.id)
                .send()
        })
        .await
    }
}
