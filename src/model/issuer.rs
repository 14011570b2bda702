//! What lets service accounts assume IAM roles.

use serde_json::json;

use super::Builder;
use super::storage::Storage;
use crate::node::addons;
use crate::resources::iam::issuer::{IssuerDocument, OidcProvider};
use crate::resources::{Output, Ref, Text};

pub(super) struct Provider {
    pub resource: Ref,
    pub arn: String,
    /// The issuer's URL without its scheme, as IAM's condition keys have it.
    pub address: String,
}

impl Builder<'_> {
    pub(super) fn issuer(&mut self, storage: &Storage) -> Option<Provider> {
        let issuer = addons::issuer(self.inputs.manifest)?;
        let configuration = json!({
            "issuer": issuer.url,
            "jwks_uri": format!("{}/openid/v1/jwks", issuer.url),
            "authorization_endpoint": "urn:kubernetes:programmatic_authorization",
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "claims_supported": ["sub", "iss"],
        });
        let root = format!("s3://{}/{}", issuer.bucket, issuer.prefix);
        let documents = [
            (
                ".well-known/openid-configuration",
                format!("{configuration:#}\n").into(),
            ),
            (
                "openid/v1/jwks",
                Text::default().output(&storage.keys, Output::PublicKeys),
            ),
        ];
        let published = documents.map(|(path, content)| {
            self.add_untagged(
                &format!("{}/{path}", root.trim_end_matches('/')),
                IssuerDocument {
                    content,
                    is_under_kms: false,
                },
            )
            .reference()
        });
        issuer.provider.then(|| {
            let address = issuer.url.trim_start_matches("https://").to_owned();
            let arn = self
                .inputs
                .identity
                .iam_arn(&format!("oidc-provider/{address}"));
            let provider = OidcProvider {
                audiences: issuer.audiences.iter().cloned().collect(),
            };
            let tags = self.tags(self.name);
            Provider {
                resource: self
                    .model
                    .desired
                    .add(&arn, tags, provider)
                    .after(&published)
                    .reference(),
                arn,
                address,
            }
        })
    }
}
