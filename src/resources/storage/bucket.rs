use aws_sdk_s3::types::{
    BucketLocationConstraint, CreateBucketConfiguration, PublicAccessBlockConfiguration,
};
use futures::future::try_join3;

use crate::aws::{self, During};
use crate::cluster::names::ID_TAG;
use crate::error::Result;
use crate::resources::{
    Created, Cx, Diff, Fields, Found, Ownership, Reader, Resource, Tagger, Tags,
};

/// The bucket for what nodes read, made only when the state is not in S3 and the spec names none.
#[derive(Debug, Clone)]
pub struct NodeBucket {
    pub blocks_public_access: bool,
    /// We set none, and one could let another account read the keys.
    pub has_policy: bool,
}

impl Resource for NodeBucket {
    const TAGGER: Tagger = Tagger::Bucket;

    fn fields(&self, fields: &mut Fields) {
        fields.text("blockPublicAccess", self.blocks_public_access);
        if self.has_policy {
            fields.entry("policy", "of the bucket", "").grant();
        }
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        if !reader.has_own_bucket() {
            return Ok(Vec::new());
        }
        let (s3, name) = (reader.aws.s3(), &reader.node_store.bucket);
        let tags = async {
            match s3
                .get_bucket_tagging()
                .bucket(name)
                .send()
                .await
                .during("s3:GetBucketTagging")
            {
                Err(error) if error.has_code("NoSuchTagSet") => Ok(Some(Tags::new())),
                reply => Ok(aws::absent(reply)?.map(|reply| {
                    reply
                        .tag_set
                        .into_iter()
                        .map(|tag| (tag.key, tag.value))
                        .collect()
                })),
            }
        };
        let block = async {
            aws::absent(
                s3.get_public_access_block()
                    .bucket(name)
                    .send()
                    .await
                    .during("s3:GetBucketPublicAccessBlock"),
            )
        };
        let policy = async {
            let reply = s3.get_bucket_policy_status().bucket(name).send().await;
            aws::absent(reply.during("s3:GetBucketPolicyStatus"))
        };
        let (Some(tags), block, policy) = try_join3(tags, block, policy).await? else {
            return Ok(Vec::new());
        };
        let have = Self {
            blocks_public_access: block.and_then(|reply| reply.public_access_block_configuration)
                == Some(full_block()),
            has_policy: policy.is_some(),
        };
        // Tags come in a second call, which a crash can cut off. The name holds the cluster's random id too.
        let is_untagged = !tags.contains_key(ID_TAG);
        let found = Found::tagged(reader, Some(name), tags, have).named(name);
        Ok(vec![if is_untagged {
            Found {
                ownership: Ownership::Ours,
                ..found
            }
        } else {
            found
        }])
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let elsewhere = (cx.region != "us-east-1").then(|| {
            CreateBucketConfiguration::builder()
                .location_constraint(BucketLocationConstraint::from(cx.region))
                .build()
        });
        let request = cx
            .aws
            .s3()
            .create_bucket()
            .bucket(cx.name())
            .set_create_bucket_configuration(elsewhere);
        cx.ensure("s3:CreateBucket", &["BucketAlreadyOwnedByYou"], || {
            request.clone().send()
        })
        .await?;
        crate::resources::tags::set_tags(cx, cx.tags).await?;
        Created::new(
            Some(cx.name()),
            Self {
                blocks_public_access: false,
                has_policy: false,
            },
        )
    }

    async fn update(&self, _have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        if diff.has("policy") {
            let request = cx.aws.s3().delete_bucket_policy().bucket(cx.name());
            cx.remove("s3:DeleteBucketPolicy", || request.clone().send())
                .await?;
        }
        if !diff.has("blockPublicAccess") {
            return Ok(());
        }
        let request = cx
            .aws
            .s3()
            .put_public_access_block()
            .bucket(cx.name())
            .public_access_block_configuration(full_block());
        cx.ensure("s3:PutBucketPublicAccessBlock", &[], || {
            request.clone().send()
        })
        .await
    }

    /// Our files have gone by now. If anyone else's are in it, S3 refuses.
    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        cx.remove("s3:DeleteBucket", || {
            cx.aws.s3().delete_bucket().bucket(cx.name()).send()
        })
        .await
    }
}

fn full_block() -> PublicAccessBlockConfiguration {
    PublicAccessBlockConfiguration::builder()
        .block_public_acls(true)
        .ignore_public_acls(true)
        .block_public_policy(true)
        .restrict_public_buckets(true)
        .build()
}
