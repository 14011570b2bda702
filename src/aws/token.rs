//! The token that aws-iam-authenticator takes: a signed request that asks STS who signed it.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{
    self, SignableBody, SignableRequest, SignatureLocation, SigningSettings,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::client::identity::Identity;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::call::without_credentials;
use crate::cluster::region::Partition;
use crate::error::{Context, Error, Result};

/// STS takes a signature for 15 minutes, whatever the request says.
const LIFETIME: Duration = Duration::from_mins(14);
const MARGIN: Duration = Duration::from_secs(30);

/// The token, and when to make another. Signing it calls nothing.
pub async fn login_token(
    config: &SdkConfig,
    cluster_id: &str,
    region: &str,
) -> Result<(String, SystemTime)> {
    let provider = config.credentials_provider();
    let provider = provider.context("there is no source of AWS credentials")?;
    let credentials = provider.provide_credentials().await;
    let credentials = credentials.map_err(|cause| without_credentials(Error::from(cause)))?;
    let now = SystemTime::now();
    let mut end = now + LIFETIME;
    if let Some(expiry) = credentials.expiry() {
        end = end.min(expiry - MARGIN);
    }

    // The authenticator calls no host but AWS's own, so `AWS_ENDPOINT_URL` does not apply.
    let host = format!("sts.{region}.{}", Partition::of(region).dns_suffix);
    let url = format!("https://{host}/?Action=GetCallerIdentity&Version=2011-06-15");
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(Duration::from_secs(60));
    let identity = Identity::from(credentials);
    let signer = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("sts")
        .time(now)
        .settings(settings)
        .build()?;
    let headers = [("x-k8s-aws-id", cluster_id)].into_iter();
    let signable = SignableRequest::new("GET", url.as_str(), headers, SignableBody::empty())?;
    let (signature, _) = http_request::sign(signable, &signer.into())?.into_parts();
    let mut request = http::Request::get(url.as_str()).body(())?;
    signature.apply_to_request_http1x(&mut request);
    let signed = BASE64_URL_SAFE_NO_PAD.encode(request.uri().to_string());
    Ok((format!("k8s-aws-v1.{signed}"), end))
}
