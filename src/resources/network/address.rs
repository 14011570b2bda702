use aws_sdk_ec2::types::{DomainType, ResourceType};

use crate::aws::{self, During};
use crate::error::Result;
use crate::resources::{Created, Cx, Fields, Found, Reader, Resource};

/// A NAT gateway's Elastic IP.
#[derive(Debug, Clone)]
pub struct Address;

impl Resource for Address {
    fn fields(&self, _fields: &mut Fields) {}

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let listed = reader
            .aws
            .ec2()
            .describe_addresses()
            .filters(reader.our_tag())
            .send()
            .await
            .during("ec2:DescribeAddresses")?;
        Ok(listed
            .addresses()
            .iter()
            .map(|address| reader.ec2_found(address.allocation_id(), address.tags(), Self))
            .collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .ec2()
            .allocate_address()
            .domain(DomainType::Vpc)
            .tag_specifications(cx.ec2_tags(ResourceType::ElasticIp));
        let made = cx
            .call("ec2:AllocateAddress", || {
                request
                    .clone()
                    .customize()
                    .config_override(aws::without_retries())
                    .send()
            })
            .await?;
        Created::new(made.allocation_id(), Self)
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        // Its gateway's interface can be "not found" too, and then the address is still there.
        cx.ensure(
            "ec2:ReleaseAddress",
            &["InvalidAllocationID.NotFound"],
            || cx.aws.ec2().release_address().allocation_id(&cx.id).send(),
        )
        .await
    }
}
