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
        let configuration = Text::from(format!("{configuration:#}\n"));
        let keys = Text::default().output(&storage.keys, Output::PublicKeys);
        let [configuration_path, keys_path] = addons::ISSUER_DOCUMENTS;
        let documents = [(configuration_path, configuration), (keys_path, keys)];
        let published = documents.map(|(path, content)| {
            let name = format!("{}/{path}", root.trim_end_matches('/'));
            let document = IssuerDocument {
                content,
                is_under_kms: false,
            };
            self.add_untagged(&name, document).reference()
        });
        issuer.provider.then(|| {
            let address = issuer.url.trim_start_matches("https://").to_owned();
            let identity = self.inputs.identity;
            let arn = identity.iam_arn(&format!("oidc-provider/{address}"));
            let audiences = issuer.audiences.iter().cloned().collect();
            let tags = self.tags(self.name);
            let provider = (self.model.desired).add(&arn, tags, OidcProvider { audiences });
            Provider {
                resource: provider.after(&published).reference(),
                arn,
                address,
            }
        })
    }
}
