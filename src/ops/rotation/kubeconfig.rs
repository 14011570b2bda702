//! Keeps the user's own kubeconfig working through a rotation. It adds no entry, and no right.

use ::kube::config::{AuthInfo, Cluster};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use crate::cluster::pki::{Keys, Keyset};
use crate::error::Result;
use crate::kube::kubeconfig::entries::{Owner, Whose, body};
use crate::kube::kubeconfig::file::{self, Object};
use crate::ops::Session;
use crate::ops::api::kubeconfig::owner;
use crate::ui;

pub fn follow(session: &Session, keys: &Keys) -> Result<()> {
    let (owner, authorities) = (owner(session), BASE64_STANDARD.encode(keys.ca_pem()));
    for path in file::paths(None)? {
        let found = file::read(&path)?;
        let names = owner.entry_names();
        for name in names.iter().filter(|it| is_ours(&owner, &found, it, keys)) {
            file::edit(&path, |file| {
                let admin = reissued(file, name, keys)?;
                owner.rekey(file, name, &authorities, admin)
            })?;
            ui::status(format_args!("Updated {name} in {}.", path.display()));
        }
    }
    Ok(())
}

/// An entry without our mark shows whose it is by an authority that the cluster has had.
fn is_ours(owner: &Owner, file: &Object, name: &str, keys: &Keys) -> bool {
    let authorities = keys.keyring().keypairs(Keyset::KubernetesCa).iter();
    let mut authorities = authorities.filter_map(|it| it.certificate.as_ref());
    body(file, "cluster", name).is_some_and(|found| {
        authorities.any(|pem| {
            let ours = Cluster {
                certificate_authority_data: Some(BASE64_STANDARD.encode(pem)),
                ..Cluster::default()
            };
            owner.whose(found, &ours) == Whose::Ours
        })
    })
}

fn reissued(file: &Object, name: &str, keys: &Keys) -> Result<Option<AuthInfo>> {
    let data = body(file, "user", name).and_then(|user| user["client-certificate-data"].as_str());
    let pem = data.and_then(|data| BASE64_STANDARD.decode(data).ok());
    let pem = pem.unwrap_or_default();
    let reissued = keys.reissued(&String::from_utf8_lossy(&pem), Timestamp::now())?;
    Ok(reissued.map(|(certificate, key)| AuthInfo {
        client_certificate_data: Some(BASE64_STANDARD.encode(certificate)),
        client_key_data: Some(BASE64_STANDARD.encode(key).into()),
        ..AuthInfo::default()
    }))
}
