use aws_sdk_ec2::primitives::Blob;
use aws_sdk_ec2::types::ResourceType;

use crate::aws::{self, During};
use crate::error::Result;
use crate::resources::{Created, Cx, Fields, Found, Ownership, Reader, Resource};

/// Its name holds its fingerprint, so a different key is a different resource.
#[derive(Debug, Clone)]
pub struct KeyPair {
    pub public_key: String,
}

impl KeyPair {
    /// Stands among the ids in the spec for a pair that it names.
    pub fn borrowed_as(name: &str) -> String {
        format!("key pair {name}")
    }
}

impl Resource for KeyPair {
    fn fields(&self, _fields: &mut Fields) {}

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let listed = reader
            .aws
            .ec2()
            .describe_key_pairs()
            .filters(reader.our_tag())
            .send()
            .await
            .during("ec2:DescribeKeyPairs")?;
        let found = listed.key_pairs().iter().map(|pair| {
            let found = reader
                .ec2_found(
                    pair.key_pair_id(),
                    pair.tags(),
                    Self {
                        public_key: aws::string(pair.public_key()),
                    },
                )
                .named(aws::string(pair.key_name()));
            let is_borrowed = reader
                .borrowed
                .contains(&Self::borrowed_as(&found.key.name));
            if is_borrowed {
                Found {
                    ownership: Ownership::Released,
                    ..found
                }
            } else {
                found
            }
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .ec2()
            .import_key_pair()
            .key_name(cx.name())
            .public_key_material(Blob::new(self.public_key.as_bytes()))
            .tag_specifications(cx.ec2_tags(ResourceType::KeyPair));
        let made = cx
            .call("ec2:ImportKeyPair", || request.clone().send())
            .await?;
        Created::new(made.key_pair_id(), self.clone())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        cx.remove("ec2:DeleteKeyPair", || {
            cx.aws.ec2().delete_key_pair().key_pair_id(&cx.id).send()
        })
        .await
    }
}
