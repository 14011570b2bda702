//! The cluster's certificate authorities and keys.

mod keyring;
mod keyset;

use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::rsa;
use aws_lc_rs::signature::KeyPair as _;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_RSA_SHA256, PublicKeyData, RsaKeySize,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use x509_parser::x509::AttributeTypeAndValue;

use super::protocol;
use crate::error::{Context, Error, Result};

pub use keyring::{Keyring, Rotation, Stage, Tier};
pub use keyset::{Keypair, Keyset, Keysets};

/// Each authority's files, without their suffix, and its common name. Both are kubeadm's.
const AUTHORITIES: [(Keyset, &str, &str); 3] = [
    (Keyset::KubernetesCa, "ca", "kubernetes"),
    (Keyset::EtcdCa, "etcd/ca", "etcd-ca"),
    (
        Keyset::ApiserverAggregatorCa,
        "front-proxy-ca",
        "front-proxy-ca",
    ),
];
const AUTHORITY_LIFETIME: Duration = Duration::from_hours(24 * 3650);
/// Certificates start a little early, for clocks that differ.
const BACKDATING: Duration = Duration::from_mins(10);
const SERVICE_ACCOUNT_KEY: &str = "sa.key";
const ENCRYPTION_KEY: &str = "encryption.key";

/// Where an administrator's rights come from.
#[derive(Debug, Clone, Copy, Default)]
pub enum AdminGroup {
    /// A role binding, which can be taken away. kubeadm makes it when it installs CoreDNS.
    #[default]
    Bound,
    /// The API server itself, which asks no authorizer. Nothing can revoke them.
    Masters,
}

impl AdminGroup {
    fn name(self) -> &'static str {
        match self {
            Self::Bound => "kubeadm:cluster-admins",
            Self::Masters => "system:masters",
        }
    }
}

/// Files for the control plane's `/etc/kubernetes/pki`. Not `Debug`, so that no log can show them.
#[derive(Clone)]
pub struct Keys {
    files: BTreeMap<String, String>,
    keyring: Keyring,
    jwks: Value,
    expiries: Vec<(Keyset, Timestamp)>,
}

impl Keys {
    pub fn generate() -> Result<Self> {
        let mut files = BTreeMap::new();
        for (_, file, name) in AUTHORITIES {
            let key = KeyPair::generate()?;
            let params = authority(name)?;
            files.insert(format!("{file}.crt"), params.self_signed(&key)?.pem());
            files.insert(format!("{file}.key"), key.serialize_pem());
        }
        let signing = signing_key()?;
        files.insert(SERVICE_ACCOUNT_KEY.to_owned(), signing.serialize_pem());
        files.insert(ENCRYPTION_KEY.to_owned(), encryption_key()?);
        Self::checked(files)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        protocol::join_files(&self.files).into_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let files = protocol::split_files(&String::from_utf8_lossy(bytes));
        let keys = protocol::KEYS;
        let hint = format!("restore the newest whole version of `{keys}` in the node store");
        let read = Self::checked(files).context("the cluster's keys are damaged");
        read.map_err(|error| error.hint(hint))
    }

    fn checked(files: BTreeMap<String, String>) -> Result<Self> {
        let file = |path: &str| files.get(path).context(format!("{path} is missing"));
        let mut expiries = Vec::new();
        for (keyset, path, _) in AUTHORITIES {
            KeyPair::from_pem(file(&format!("{path}.key"))?).context(path)?;
            let text = file(&format!("{path}.crt"))?;
            expiries.push((keyset, read_certificate(text).context(path)?.not_after));
        }
        STANDARD
            .decode(file(ENCRYPTION_KEY)?.trim())
            .context(ENCRYPTION_KEY)?;
        KeyPair::from_pem(file(SERVICE_ACCOUNT_KEY)?).context(SERVICE_ACCOUNT_KEY)?;
        let keyring = Keyring::read(&files)?;
        let verifying = keyring.trusted(Keyset::ServiceAccount);
        let verifying = verifying.filter_map(|it| it.secret.as_deref()).map(web_key);
        let verifying: Result<Vec<Value>> = verifying.collect();
        Ok(Self {
            jwks: json!({"keys": verifying.context(SERVICE_ACCOUNT_KEY)?}),
            files,
            keyring,
            expiries,
        })
    }

    /// Every Kubernetes authority that is trusted, and first the one that signs.
    pub fn ca_pem(&self) -> &str {
        &self.files["ca.crt"]
    }

    /// A new certificate and key, in PEM.
    pub fn admin_credential(
        &self,
        user: &str,
        group: AdminGroup,
        lifetime: Duration,
    ) -> Result<(String, String)> {
        let authority = KeyPair::from_pem(&self.files["ca.key"])?;
        let issuer = Issuer::from_ca_cert_pem(self.ca_pem(), authority)?;
        let key = KeyPair::generate()?;
        let mut params = certificate(user, lifetime)?;
        params
            .distinguished_name
            .push(DnType::OrganizationName, group.name());
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        Ok((params.signed_by(&key, &issuer)?.pem(), key.serialize_pem()))
    }

    /// The key set that verifies service account tokens.
    pub fn jwks(&self) -> Value {
        self.jwks.clone()
    }

    /// When each authority that signs ends.
    pub fn expiries(&self) -> &[(Keyset, Timestamp)] {
        &self.expiries
    }
}

fn authority(name: &str) -> Result<CertificateParams> {
    let mut params = certificate(name, AUTHORITY_LIFETIME)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    Ok(params)
}

/// RSA, since every verifier of tokens takes it.
fn signing_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_rsa_for(
        &PKCS_RSA_SHA256,
        RsaKeySize::_2048,
    )?)
}

fn encryption_key() -> Result<String> {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret)?;
    Ok(STANDARD.encode(secret) + "\n")
}

/// What a certificate says. `name` and `issuer` are common names.
struct Certified {
    name: String,
    group: String,
    issuer: String,
    key_id: String,
    not_before: Timestamp,
    not_after: Timestamp,
}

/// The first, if there are several.
fn read_certificate(text: &str) -> Result<Certified> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(text.as_bytes())?;
    let found = pem.parse_x509()?;
    let word = |part: Option<&AttributeTypeAndValue>| {
        let text = part.and_then(|it| it.as_str().ok());
        text.unwrap_or_default().to_owned()
    };
    Ok(Certified {
        name: word(found.subject().iter_common_name().next()),
        group: word(found.subject().iter_organization().next()),
        issuer: word(found.issuer().iter_common_name().next()),
        key_id: keyset::id_of(found.public_key().raw),
        not_before: Timestamp::from_second(found.validity().not_before.timestamp())?,
        not_after: Timestamp::from_second(found.validity().not_after.timestamp())?,
    })
}

fn certificate(name: &str, lifetime: Duration) -> Result<CertificateParams> {
    if lifetime > AUTHORITY_LIFETIME {
        return Err(Error::new(
            "a certificate cannot last longer than its authority's ten years",
        ));
    }
    let now = OffsetDateTime::now_utc();
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = now - BACKDATING;
    params.not_after = now + lifetime;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

fn web_key(pem: &str) -> Result<Value> {
    let key = KeyPair::from_pem(pem)?;
    let numbers = rsa::KeyPair::from_pkcs8(key.serialized_der())?;
    let public = numbers.public_key();
    Ok(json!({
        "use": "sig",
        "kty": "RSA",
        "alg": "RS256",
        // As the API server derives the id that it puts in each token.
        "kid": URL_SAFE_NO_PAD.encode(Sha256::digest(key.subject_public_key_info())),
        "n": URL_SAFE_NO_PAD.encode(public.modulus().big_endian_without_leading_zero()),
        "e": URL_SAFE_NO_PAD.encode(public.exponent().big_endian_without_leading_zero()),
    }))
}

#[cfg(test)]
mod tests {
    use x509_parser::pem::parse_x509_pem;

    use super::*;

    #[test]
    fn stored_keys_read_back_and_damage_is_named() {
        let keys = Keys::generate().unwrap();
        let text = String::from_utf8(keys.to_bytes()).unwrap();
        let again = Keys::from_bytes(text.as_bytes()).unwrap();
        assert_eq!(again.to_bytes(), keys.to_bytes());
        assert_eq!(again.jwks()["keys"][0]["e"], "AQAB");
        assert_eq!(again.jwks()["keys"][0]["n"].as_str().unwrap().len(), 342);

        let cut = &text[..text.find("file sa.key").unwrap()];
        let error = Keys::from_bytes(cut.as_bytes()).err().unwrap();
        assert_eq!(
            error.message(),
            "the cluster's keys are damaged: sa.key is missing"
        );
    }

    #[test]
    fn an_admin_credential_is_a_short_lived_client_of_the_cluster_authority() {
        let keys = Keys::generate().unwrap();
        let (text, _) = keys
            .admin_credential("ada", AdminGroup::Bound, Duration::from_hours(18))
            .unwrap();
        let (_, pem) = parse_x509_pem(text.as_bytes()).unwrap();
        let certificate = pem.parse_x509().unwrap();
        assert_eq!(
            certificate.subject().to_string(),
            "CN=ada, O=kubeadm:cluster-admins"
        );
        assert_eq!(certificate.issuer().to_string(), "CN=kubernetes");
        assert!(!certificate.is_ca());
        let validity = certificate.validity();
        let seconds = validity.not_after.timestamp() - validity.not_before.timestamp();
        assert_eq!(seconds, 18 * 3600 + 600);
        assert!(
            keys.admin_credential("ada", AdminGroup::Bound, Duration::MAX)
                .is_err()
        );
    }
}
