//! Every key that a cluster has had, and the rotation that is under way.
//!
//! It is stored in one object with the files that members get from it, so a stage begins in one
//! write, and a member that boots at any moment has a whole stage.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use rcgen::{Issuer, KeyPair, PublicKeyData};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::keyset::{ID_BYTES, Keypair, Keyset, Keysets, id_of};
use super::{
    AdminGroup, BACKDATING, ENCRYPTION_KEY, Keys, SERVICE_ACCOUNT_KEY, authority, read_certificate,
};
use crate::error::{Context, Error, Result};

/// Absent until the first rotation.
const RECORD: &str = "keyring.json";
/// See [`Rotation::bridge`].
const BRIDGE: &str = "bridge.crt";
/// What `fetch_keys` calls the key of a cluster that has never rotated.
const FIRST_ENCRYPTION_KEY: &str = "first";
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----\n";

#[derive(Clone, Serialize, Deserialize)]
pub struct Keyring {
    /// Each has its primary first, and then the other key of a rotation.
    keysets: BTreeMap<Keyset, Vec<Keypair>>,
    pub rotation: Option<Rotation>,
    /// When the last rotation ended.
    rotated: Option<Timestamp>,
}

/// Instances of neighbouring stages work together, and no others do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[derive(clap::ValueEnum)]
pub enum Stage {
    /// The new keys are trusted, and the old ones used
    Trust,
    /// The new keys are used, and the old ones trusted
    Promote,
    #[value(skip)]
    Distrust,
}

/// The instances that a stage replaces together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    ControlPlane,
    Workers,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rotation {
    pub keysets: Keysets,
    pub stage: Stage,
    /// The instances that existed once their tier could get only this stage's keys.
    pub outdated: BTreeMap<Tier, BTreeSet<String>>,
    /// The new Kubernetes authority, signed by the old. While both are trusted the API sends it with
    /// its certificate, for clients that read their authorities before the new one was among them.
    bridge: Option<String>,
}

impl Keyring {
    pub(super) fn read(files: &BTreeMap<String, String>) -> Result<Self> {
        let Some(record) = files.get(RECORD) else {
            return Self::original(files);
        };
        // The parser's own message could quote a key.
        let keyring = serde_json::from_str(record).ok().filter(Self::is_whole);
        keyring.context(format_args!("{RECORD} cannot be read"))
    }

    fn is_whole(&self) -> bool {
        Keyset::ALL.iter().all(|keyset| {
            let doubled = (self.rotation.iter())
                .filter(|it| it.keysets.contains(keyset) && it.stage != Stage::Distrust);
            let usable = self.trusted(*keyset).filter(|it| it.secret.is_some());
            usable.count() == 1 + doubled.count()
        })
    }

    fn original(files: &BTreeMap<String, String>) -> Result<Self> {
        let file = |path: &str| files.get(path).context(format!("{path} is missing"));
        let created = read_certificate(file("ca.crt")?)?.not_before + BACKDATING;
        let mut keysets = BTreeMap::new();
        for keyset in Keyset::ALL {
            let (certificate, secret) = match keyset.authority() {
                Some((path, _)) => (Some(file(&format!("{path}.crt"))?), format!("{path}.key")),
                None if keyset == Keyset::ServiceAccount => (None, SERVICE_ACCOUNT_KEY.to_owned()),
                None => (None, ENCRYPTION_KEY.to_owned()),
            };
            let text = file(&secret)?;
            let id = match keyset {
                Keyset::EncryptionKey => FIRST_ENCRYPTION_KEY.to_owned(),
                _ => id_of(&(KeyPair::from_pem(text).context(&secret)?).subject_public_key_info()),
            };
            let keypair = Keypair {
                id,
                created,
                distrusted: None,
                certificate: certificate.cloned(),
                secret: Some(text.clone()),
            };
            keysets.insert(keyset, vec![keypair]);
        }
        Ok(Self {
            keysets,
            rotation: None,
            rotated: None,
        })
    }

    /// The primary first.
    pub fn keypairs(&self, keyset: Keyset) -> &[Keypair] {
        self.keysets.get(&keyset).map_or(&[], Vec::as_slice)
    }

    pub(super) fn trusted(&self, keyset: Keyset) -> impl Iterator<Item = &Keypair> {
        (self.keypairs(keyset).iter()).filter(|it| it.distrusted.is_none())
    }

    /// Adds a key to each of these keysets, as trusted but not yet used.
    pub fn begin(&mut self, keysets: &Keysets, now: Timestamp) -> Result<()> {
        if self.rotation.is_some() {
            return Err(Error::new("another rotation is under way"));
        }
        for (keyset, keypairs) in &mut self.keysets {
            if keysets.contains(keyset) {
                keypairs.insert(1, Keypair::generate(*keyset, now)?);
            }
        }
        self.rotation = Some(Rotation {
            keysets: keysets.clone(),
            stage: Stage::Trust,
            outdated: BTreeMap::new(),
            bridge: None,
        });
        Ok(())
    }

    /// Goes on to the next stage, or ends the rotation. Every instance must have this stage's keys.
    pub fn advance(&mut self, now: Timestamp) -> Result<()> {
        let Rotation { keysets, stage, .. } =
            self.rotation.take().context("no rotation is under way")?;
        let mut bridge = None;
        for (keyset, keypairs) in &mut self.keysets {
            match stage {
                _ if !keysets.contains(keyset) => {}
                Stage::Trust => {
                    keypairs.swap(0, 1);
                    if *keyset == Keyset::KubernetesCa {
                        bridge = Some(cross_sign(&keypairs[0], &keypairs[1])?);
                    }
                }
                Stage::Promote => {
                    keypairs[1].distrusted = Some(now);
                    // Backups hold Secrets under it, and a copy of one can outlive any retention.
                    if *keyset != Keyset::EncryptionKey {
                        keypairs[1].secret = None;
                    }
                }
                Stage::Distrust => self.rotated = Some(now),
            }
        }
        let next = match stage {
            Stage::Trust => Some(Stage::Promote),
            Stage::Promote => Some(Stage::Distrust),
            Stage::Distrust => None,
        };
        self.rotation = next.map(|stage| Rotation {
            keysets,
            stage,
            outdated: BTreeMap::new(),
            bridge,
        });
        Ok(())
    }

    /// Whether etcd, as it was then, can hold what an earlier key signed or encrypted.
    pub fn has_rotated_since(&self, time: Timestamp) -> bool {
        self.rotation.is_some() || self.rotated.is_some_and(|end| time <= end)
    }

    /// Whether one of our service account keys, but not the primary, signed this token.
    pub fn is_old_token(&self, token: &[u8]) -> bool {
        let signer = || {
            let header = URL_SAFE_NO_PAD.decode(token.split(|it| *it == b'.').next()?);
            let header: Value = serde_json::from_slice(&header.ok()?).ok()?;
            let digest = URL_SAFE_NO_PAD.decode(header["kid"].as_str()?).ok()?;
            Some(hex::encode(digest.get(..ID_BYTES)?))
        };
        let others = &self.keypairs(Keyset::ServiceAccount)[1..];
        signer().is_some_and(|id| others.iter().any(|it| it.id == id))
    }

    /// A list of authorities in PEM, without those of ours that are distrusted.
    pub fn without_distrusted(&self, bundle: &str) -> String {
        let is_distrusted = |id: &str| {
            let mut all = self.keysets.values().flatten();
            all.any(|it| it.id == id && it.distrusted.is_some())
        };
        let blocks = bundle.split_inclusive(END_OF_CERTIFICATE);
        let stays = |pem: &&str| !read_certificate(pem).is_ok_and(|it| is_distrusted(&it.key_id));
        blocks.filter(stays).collect()
    }

    /// What members get. `encryption.key` stays the first, which is how `fetch_keys` would name it.
    fn write(&self, files: &mut BTreeMap<String, String>) -> Result<()> {
        let secret = |it: &Keypair| it.secret.clone().context("a key in use is missing");
        for keyset in Keyset::ALL {
            if let Some((path, _)) = keyset.authority() {
                // kubeadm and openssl sign as the first.
                let bundle = self
                    .trusted(keyset)
                    .flat_map(|it| it.certificate.as_deref());
                files.insert(format!("{path}.crt"), bundle.collect());
                files.insert(format!("{path}.key"), secret(&self.keypairs(keyset)[0])?);
            }
        }
        let mut verifying = String::new();
        for keypair in self.trusted(Keyset::ServiceAccount) {
            verifying += &KeyPair::from_pem(&secret(keypair)?)?.public_key_pem();
        }
        let signing = secret(&self.keypairs(Keyset::ServiceAccount)[0])?;
        files.insert(SERVICE_ACCOUNT_KEY.to_owned(), signing);
        files.insert("sa.pub".to_owned(), verifying);

        // The first encrypts, and all decrypt.
        let mut keys = Vec::new();
        for keypair in self.keypairs(Keyset::EncryptionKey) {
            keys.push(json!({"name": keypair.id, "secret": secret(keypair)?.trim()}));
        }
        let encryption = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": keys}}]}],
        });
        files.insert("encryption.yaml".to_owned(), format!("{encryption}\n"));

        files.remove(BRIDGE);
        let bridge = self.rotation.as_ref().and_then(|it| it.bridge.clone());
        files.extend(bridge.map(|pem| (BRIDGE.to_owned(), pem)));
        files.insert(RECORD.to_owned(), serde_json::to_string(self)? + "\n");
        Ok(())
    }
}

fn cross_sign(new: &Keypair, old: &Keypair) -> Result<String> {
    let parts = |it: &Keypair| {
        let both = it.certificate.clone().zip(it.secret.as_ref());
        let (certificate, secret) = both.context("an authority lacks its key")?;
        Result::<_>::Ok((certificate, KeyPair::from_pem(secret)?))
    };
    let ((certificate, key), (old_certificate, old_key)) = (parts(new)?, parts(old)?);
    let mut params = authority(&read_certificate(&certificate)?.name)?;
    params.use_authority_key_identifier_extension = true;
    let issuer = Issuer::from_ca_cert_pem(&old_certificate, old_key)?;
    Ok(params.signed_by(&key, &issuer)?.pem())
}

impl Keys {
    pub fn keyring(&self) -> &Keyring {
        &self.keyring
    }

    /// These keys after a change to their keyring, as they will be read back.
    pub fn changed(&self, change: impl FnOnce(&mut Keyring) -> Result<()>) -> Result<Self> {
        let (mut keyring, mut files) = (self.keyring.clone(), self.files.clone());
        change(&mut keyring)?;
        keyring.write(&mut files)?;
        Self::checked(files)
    }

    /// An administrator's credential like this certificate, if an authority of ours that is no
    /// longer the primary issued that and it still lasts.
    pub fn reissued(&self, pem: &str, now: Timestamp) -> Result<Option<(String, String)>> {
        let Ok(old) = read_certificate(pem) else {
            return Ok(None);
        };
        let earlier = self.keyring.keypairs(Keyset::KubernetesCa)[1..].iter();
        let mut earlier = earlier.filter_map(|it| read_certificate(it.certificate.as_ref()?).ok());
        let is_earlier = earlier.any(|authority| authority.name == old.issuer);
        let mut groups = [AdminGroup::Bound, AdminGroup::Masters].into_iter();
        let group = groups.find(|group| group.name() == old.group);
        match (group, Duration::try_from(old.not_after.duration_since(now))) {
            (Some(group), Ok(left)) if is_earlier => {
                self.admin_credential(&old.name, group, left).map(Some)
            }
            _ => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests;
