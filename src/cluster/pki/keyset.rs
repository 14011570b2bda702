//! The five things that can be rotated, and one key of any of them.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use jiff::Timestamp;
use rcgen::{KeyPair, PublicKeyData};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{AUTHORITIES, authority, encryption_key, read_certificate, signing_key};
use crate::error::Result;

/// Named as in kops, which has several authorities for etcd and no keyset for encryption.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keyset {
    KubernetesCa,
    EtcdCa,
    ApiserverAggregatorCa,
    ServiceAccount,
    EncryptionKey,
}

pub type Keysets = BTreeSet<Keyset>;

impl Keyset {
    pub const ALL: [Self; 5] = [
        Self::KubernetesCa,
        Self::EtcdCa,
        Self::ApiserverAggregatorCa,
        Self::ServiceAccount,
        Self::EncryptionKey,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::KubernetesCa => "kubernetes-ca",
            Self::EtcdCa => "etcd-ca",
            Self::ApiserverAggregatorCa => "apiserver-aggregator-ca",
            Self::ServiceAccount => "service-account",
            Self::EncryptionKey => "encryption-key",
        }
    }

    /// An authority's files, without their suffix, and its first common name.
    pub(super) fn authority(self) -> Option<(&'static str, &'static str)> {
        let found = AUTHORITIES.iter().find(|(keyset, ..)| *keyset == self);
        found.map(|(_, file, name)| (*file, *name))
    }

    pub fn listed(keysets: &Keysets) -> String {
        Vec::from_iter(keysets.iter().map(|it| it.name())).join(" ")
    }
}

impl Display for Keyset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Not `Debug`, so that no log can show it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keypair {
    /// The start of its public key's digest. An encryption key's is its name in etcd.
    pub id: String,
    pub created: Timestamp,
    pub distrusted: Option<Timestamp>,
    /// An authority's, in PEM.
    pub certificate: Option<String>,
    pub(super) secret: Option<String>,
}

impl Keypair {
    pub(super) fn generate(keyset: Keyset, now: Timestamp) -> Result<Self> {
        let (id, certificate, secret) = if let Some((_, name)) = keyset.authority() {
            let key = KeyPair::generate()?;
            let id = id_of(&key.subject_public_key_info());
            // Some clients try only the first authority of a name.
            let certificate = authority(&format!("{name}-{id}"))?.self_signed(&key)?;
            (id, Some(certificate.pem()), key.serialize_pem())
        } else if keyset == Keyset::ServiceAccount {
            let key = signing_key()?;
            let id = id_of(&key.subject_public_key_info());
            (id, None, key.serialize_pem())
        } else {
            let mut id = [0; ID_BYTES];
            aws_lc_rs::rand::fill(&mut id)?;
            (hex::encode(id), None, encryption_key()?)
        };
        Ok(Self {
            id,
            created: now,
            distrusted: None,
            certificate,
            secret: Some(secret),
        })
    }

    pub fn expires(&self) -> Option<Timestamp> {
        Some(read_certificate(self.certificate.as_ref()?).ok()?.not_after)
    }
}

pub(super) const ID_BYTES: usize = 8;

pub(super) fn id_of(public_key_info: &[u8]) -> String {
    hex::encode(&Sha256::digest(public_key_info)[..ID_BYTES])
}
