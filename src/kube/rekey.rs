//! The objects in which old keys outlast the instances that had them.

use ::kube::core::PartialObjectMeta;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{Kube, SYSTEM_NAMESPACE, if_present};
use crate::cluster::pki::Keyring;
use crate::error::Result;

const WRITES_AT_ONCE: usize = 10;
const TOKEN_SECRETS: &str = "type=kubernetes.io/service-account-token";
const TOKEN: &str = "token";
/// Tells extension API servers whom to believe. API servers add their authorities, and never remove one.
const AUTHENTICATION: &str = "extension-apiserver-authentication";
const AUTHORITY_FIELDS: [&str; 2] = ["client-ca-file", "requestheader-client-ca-file"];

pub struct SecretName {
    namespace: String,
    name: String,
}

impl SecretName {
    fn of(metadata: ObjectMeta) -> Option<Self> {
        Some(Self {
            namespace: metadata.namespace?,
            name: metadata.name?,
        })
    }

    pub fn full(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// A Secret with a service account's token, which never expires.
pub struct TokenSecret {
    pub name: SecretName,
    pub is_immutable: bool,
    is_old: bool,
}

pub async fn token_secrets(kube: &Kube, keyring: &Keyring) -> Result<Vec<TokenSecret>> {
    let keep = |secret: Secret| {
        let token = secret.data.as_ref().and_then(|data| data.get(TOKEN));
        Some(TokenSecret {
            is_old: token.is_some_and(|token| keyring.is_old_token(&token.0)),
            is_immutable: secret.immutable == Some(true),
            name: SecretName::of(secret.metadata)?,
        })
    };
    kube.list(None, Some(TOKEN_SECRETS.to_owned()), keep).await
}

/// The controller manager puts a new token in a Secret that has none. Returns those that held an old one.
pub async fn reissue_tokens(kube: &Kube, keyring: &Keyring) -> Result<Vec<TokenSecret>> {
    let mut old = token_secrets(kube, keyring).await?;
    old.retain(|secret| secret.is_old);
    for secret in old.iter().filter(|secret| !secret.is_immutable) {
        patch(kube, &secret.name, &json!({"data": {TOKEN: null}})).await?;
    }
    Ok(old)
}

/// Returns how many there are. A patch that changes nothing loses no one's write, and the API server
/// stores its result only if the Secret is under an earlier key.
pub async fn rewrite_secrets(kube: &Kube) -> Result<usize> {
    let name = |secret: PartialObjectMeta<Secret>| SecretName::of(secret.metadata);
    let (secrets, nothing) = (kube.list(None, None, name).await?, json!({}));
    futures::stream::iter(&secrets)
        .map(|secret| patch(kube, secret, &nothing))
        .buffer_unordered(WRITES_AT_ONCE)
        .try_collect::<()>()
        .await?;
    Ok(secrets.len())
}

async fn patch(kube: &Kube, secret: &SecretName, patch: &Value) -> Result<()> {
    let patched = kube.merge::<Secret>(Some(&secret.namespace), &secret.name, patch);
    if_present(patched.await).map(drop)
}

pub async fn prune_authorities(kube: &Kube, keyring: &Keyring) -> Result<()> {
    let namespace = Some(SYSTEM_NAMESPACE);
    let found = kube.get::<ConfigMap>(namespace, AUTHENTICATION).await?;
    let data = found.and_then(|it| it.data).unwrap_or_default();
    for field in AUTHORITY_FIELDS {
        let Some(bundle) = data.get(field) else {
            continue;
        };
        let kept = keyring.without_distrusted(bundle);
        if kept != *bundle {
            let patch = json!({"data": {field: kept}});
            (kube.merge::<ConfigMap>(namespace, AUTHENTICATION, &patch)).await?;
        }
    }
    Ok(())
}
