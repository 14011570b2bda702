//! The issuer of service accounts' tokens, and the IAM roles that those tokens assume.

use crate::cluster::names::{Identity, shortened};
use crate::cluster::region::Partition;
use crate::spec::Manifest;

/// The audience of the tokens that pods give to STS.
pub const AUDIENCE: &str = "amazonaws.com";

/// Under the issuer's address: its configuration, and its keys.
pub const ISSUER_DOCUMENTS: [&str; 2] = [".well-known/openid-configuration", "openid/v1/jwks"];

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
    let host = s3_host(manifest.region());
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

fn s3_host(region: &str) -> String {
    format!("s3.{region}.{}", Partition::of(region).dns_suffix)
}

/// The `s3://` address of the issuer that an OIDC provider trusts, if it is in this region's S3.
pub fn issuer_location(provider_arn: &str, region: &str) -> Option<String> {
    let (_, address) = provider_arn.split_once(":oidc-provider/")?;
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    let location = match host.strip_suffix(&s3_host(region))? {
        "" => format!("s3://{path}"),
        bucket => format!("s3://{}/{path}", bucket.strip_suffix('.')?),
    };
    Some(location.trim_end_matches('/').to_owned())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_providers_arn_leads_back_to_its_documents() {
        for (address, expected) in [
            ("b.s3.eu-west-1.amazonaws.com/x/y", Some("s3://b/x/y")),
            ("b.s3.eu-west-1.amazonaws.com", Some("s3://b")),
            ("s3.eu-west-1.amazonaws.com/b.c/x", Some("s3://b.c/x")),
            ("b.s3.us-east-1.amazonaws.com/x", None),
            ("token.example.com", None),
        ] {
            let arn = format!("arn:aws:iam::123456789012:oidc-provider/{address}");
            assert_eq!(issuer_location(&arn, "eu-west-1").as_deref(), expected);
        }
    }
}
