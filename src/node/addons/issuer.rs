//! The issuer of service accounts' tokens, and the IAM roles that those tokens assume.

use crate::cluster::names::{Identity, shortened};
use crate::cluster::region::Partition;
use crate::spec::Manifest;

/// The audience of the tokens that pods give to STS.
pub const AUDIENCE: &str = "amazonaws.com";

/// Where the keys that verify service account tokens are published.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Issuer {
    pub url: String,
    pub bucket: String,
    /// Has no slash at either end, and may be empty.
    pub prefix: String,
    /// Whether IAM is to trust it.
    pub provider: bool,
    pub audiences: Vec<String>,
}

pub fn issuer(manifest: &Manifest) -> Option<Issuer> {
    let addons = &manifest.cluster.addons;
    let discovery = addons.service_account_issuer_discovery.as_ref()?;
    let location = discovery.discovery_store.as_ref()?.strip_prefix("s3://")?;
    let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
    let prefix = prefix.trim_matches('/');
    let region = manifest.region();
    let host = format!("s3.{region}.{}", Partition::of(region).dns_suffix);
    // S3's certificate does not cover a bucket with a dot in its name.
    let url = if bucket.contains('.') {
        format!("https://{host}/{bucket}/{prefix}")
    } else {
        format!("https://{bucket}.{host}/{prefix}")
    };
    let mut audiences = discovery.additional_audiences.clone();
    audiences.push(AUDIENCE.to_owned());
    audiences.sort();
    audiences.dedup();
    Some(Issuer {
        url: url.trim_end_matches('/').to_owned(),
        bucket: bucket.to_owned(),
        prefix: prefix.to_owned(),
        provider: discovery.enable_aws_oidc_provider,
        audiences,
    })
}

/// The name of a service account's IAM role.
pub fn service_account_role(identity: &Identity, namespace: &str, name: &str) -> String {
    let namespace = namespace.replace('*', "wildcard");
    shortened(&format!("{name}.{namespace}.sa.{}", identity.name), 64)
}

pub fn role_arn(identity: &Identity, namespace: &str, name: &str) -> String {
    let role = service_account_role(identity, namespace, name);
    identity.iam_arn(&format!("role/kedger/{}/{role}", identity.id))
}
