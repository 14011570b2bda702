//! What lets IAM verify service account tokens: the published documents, and the provider that trusts them.

use std::collections::BTreeSet;

use aws_sdk_s3::types::{ObjectCannedAcl, ServerSideEncryption};
use futures::future::try_join_all;

use crate::aws::{self, Bucket, During};
use crate::error::{Error, Result};
use crate::resources::tags::{from_iam_tags, iam_tags};
use crate::resources::{
    Cloud, Created, Cx, Diff, Fields, Found, Kind, Lookup, Ownership, Reader, Resource, Tagger,
    Text,
};

/// Named by its ARN, which holds the issuer's address.
#[derive(Debug, Clone)]
pub struct OidcProvider {
    pub audiences: BTreeSet<String>,
}

impl Resource for OidcProvider {
    const LOOKUP: Lookup = Lookup::Named;
    const TAGGER: Tagger = Tagger::OidcProvider;

    fn fields(&self, fields: &mut Fields) {
        for audience in &self.audiences {
            fields.entry("audience", audience, "").grant();
        }
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let get = async |arn: String| {
            let reply = reader
                .aws
                .iam()
                .get_open_id_connect_provider()
                .open_id_connect_provider_arn(&arn)
                .send()
                .await;
            Result::<_>::Ok(
                aws::absent(reply.during("iam:GetOpenIDConnectProvider"))?.map(|provider| {
                    let have = Self {
                        audiences: provider.client_id_list().iter().cloned().collect(),
                    };
                    Found::tagged(reader, Some(&arn), from_iam_tags(provider.tags()), have)
                        .named(&arn)
                }),
            )
        };
        Ok(
            try_join_all(reader.names(Kind::OidcProvider).into_iter().map(get))
                .await?
                .into_iter()
                .flatten()
                .collect(),
        )
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let address = cx
            .name()
            .split_once(":oidc-provider/")
            .map_or("", |(_, address)| address);
        let request = cx
            .aws
            .iam()
            .create_open_id_connect_provider()
            .url(format!("https://{address}"))
            .set_client_id_list(Some(self.audiences.iter().cloned().collect()))
            .set_tags(iam_tags(cx.tags));
        let made = cx
            .call("iam:CreateOpenIDConnectProvider", || request.clone().send())
            .await?;
        Created::new(made.open_id_connect_provider_arn(), self.clone())
    }

    async fn update(&self, _have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        let iam = cx.aws.iam();
        for audience in diff.set("audience") {
            cx.call("iam:AddClientIDToOpenIDConnectProvider", || {
                iam.add_client_id_to_open_id_connect_provider()
                    .open_id_connect_provider_arn(&cx.id)
                    .client_id(&audience)
                    .send()
            })
            .await?;
        }
        for audience in diff.removed("audience") {
            cx.call("iam:RemoveClientIDFromOpenIDConnectProvider", || {
                iam.remove_client_id_from_open_id_connect_provider()
                    .open_id_connect_provider_arn(&cx.id)
                    .client_id(&audience)
                    .send()
            })
            .await?;
        }
        Ok(())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        cx.remove("iam:DeleteOpenIDConnectProvider", || {
            cx.aws
                .iam()
                .delete_open_id_connect_provider()
                .open_id_connect_provider_arn(&cx.id)
                .send()
        })
        .await
    }
}

/// The object metadata that holds the owning cluster's id, as a tag would.
const OWNER: &str = "kedger-cluster-id";

/// A public object, named by its `s3://` address.
#[derive(Debug, Clone)]
pub struct IssuerDocument {
    pub content: Text,
    /// S3 serves such an object only to callers who sign, and IAM does not.
    pub is_under_kms: bool,
}

/// The bucket in its real region, the key, and whether the object exists.
async fn locate<'a>(cloud: &Cloud<'_>, name: &'a str) -> Result<(Bucket, &'a str, bool)> {
    let (bucket, key) = name
        .trim_start_matches("s3://")
        .split_once('/')
        .unwrap_or_default();
    let bucket = Bucket::new(cloud.config, bucket, cloud.region);
    let exists = bucket
        .list(key)
        .await?
        .iter()
        .any(|object| object.key == key);
    Ok((bucket, key, exists))
}

/// The issuer's address names the cluster's region, where S3 would only answer with a redirect.
fn elsewhere(bucket: &Bucket, region: &str) -> Error {
    let (name, actual) = (bucket.name(), bucket.region());
    Error::new(format!(
        "the bucket {name} is in {actual}, and the cluster in {region}"
    ))
    .hint("set `discoveryStore` to a bucket in the cluster's region")
}

async fn describe(reader: &Reader<'_>, name: String) -> Result<Option<Found>> {
    // A document that the spec has left may be anywhere, or gone with its bucket.
    let is_wanted = reader.wants_named(Kind::IssuerDocument, &name);
    let (bucket, key) = match locate(reader, &name).await {
        Ok((bucket, ..)) if is_wanted && bucket.region() != reader.region => {
            return Err(elsewhere(&bucket, reader.region));
        }
        Ok((bucket, key, true)) => (bucket, key),
        Err(error) if is_wanted || !error.has_code("NoSuchBucket") => {
            return Err(error);
        }
        _ => return Ok(None),
    };
    let object = bucket
        .client()
        .get_object()
        .bucket(bucket.name())
        .key(key)
        .send()
        .await
        .during("s3:GetObject")?;
    let is_ours = object
        .metadata()
        .and_then(|metadata| metadata.get(OWNER))
        .is_some_and(|owner| owner == reader.cluster_id);
    let is_under_kms = object.ssekms_key_id().is_some();
    let content = String::from_utf8_lossy(&object.body.collect().await?.to_vec())
        .into_owned()
        .into();
    let ownership = if is_ours {
        Ownership::Ours
    } else {
        Ownership::Foreign
    };
    Ok(Some(Found {
        ownership,
        ..Found::ours(
            &name,
            &name,
            IssuerDocument {
                content,
                is_under_kms,
            },
        )
    }))
}

impl IssuerDocument {
    async fn put(&self, cx: &Cx<'_>) -> Result<()> {
        let (bucket, key, _) = locate(cx, cx.name()).await?;
        let (s3, body) = (bucket.client(), cx.resolve(&self.content)?);
        let asking = cx.settled();
        let status = asking.call("s3:GetBucketPolicyStatus", || {
            s3.get_bucket_policy_status().bucket(bucket.name()).send()
        });
        // Another account's bucket may not say.
        let is_public = match aws::absent(status.await) {
            Err(error) if aws::is_denied(&error) => None,
            status => Some(status?.and_then(|reply| reply.policy_status?.is_public) == Some(true)),
        };
        let put = async |acl: Option<ObjectCannedAcl>| {
            let send = || {
                s3.put_object()
                    .bucket(bucket.name())
                    .key(key)
                    .content_type("application/json")
                    .content_md5(aws::content_md5(body.as_bytes()))
                    .server_side_encryption(ServerSideEncryption::Aes256)
                    .metadata(OWNER, cx.cluster_id)
                    .set_acl(acl.clone())
                    .body(body.clone().into_bytes().into())
                    .send()
            };
            cx.ensure("s3:PutObject", &[], send).await
        };
        // IAM must be able to read it: through the bucket's policy, else through an ACL.
        let acl = (is_public != Some(true)).then_some(ObjectCannedAcl::PublicRead);
        let written = match put(acl).await {
            Err(error)
                if is_public.is_none()
                    && (aws::is_denied(&error)
                        || error.has_code("AccessControlListNotSupported")) =>
            {
                put(None).await
            }
            written => written,
        };
        written.map_err(|error| error.hint(format!("Give {} a bucket policy that lets anyone read this prefix, or allow public ACLs in it. It must not demand KMS encryption, under which nobody can read without credentials.", bucket.name())))
    }
}

impl Resource for IssuerDocument {
    const LOOKUP: Lookup = Lookup::Named;

    fn fields(&self, fields: &mut Fields) {
        fields
            .flag("encryptedWithKms", self.is_under_kms)
            .document("content", Some(self.content.clone()));
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let found = try_join_all(
            reader
                .names(Kind::IssuerDocument)
                .into_iter()
                .map(|name| describe(reader, name)),
        )
        .await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        self.put(cx).await?;
        Created::new(Some(cx.name()), self.clone())
    }

    async fn update(&self, _have: &Self, _diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        self.put(cx).await
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        let (bucket, key, _) = locate(cx, cx.name()).await?;
        bucket.delete(key).await
    }
}
