use super::*;
use crate::cluster::pki::web_key;

/// Before a rotation, in each of its stages, and after it.
fn stages(from: Keys, keysets: &[Keyset]) -> Vec<Keys> {
    let (keysets, now) = (
        Keysets::from_iter(keysets.iter().copied()),
        Timestamp::now(),
    );
    let mut all = vec![from.changed(|it| it.begin(&keysets, now)).unwrap()];
    for _ in 0..3 {
        let next = all.last().unwrap().changed(|it| it.advance(now)).unwrap();
        all.push(Keys::from_bytes(&next.to_bytes()).unwrap());
    }
    all.insert(0, from);
    all
}

fn whole_rotation() -> Vec<Keys> {
    stages(Keys::generate().unwrap(), &Keyset::ALL)
}

fn encryption_keys(keys: &Keys) -> Vec<Value> {
    let config: Value = serde_json::from_str(&keys.files["encryption.yaml"]).unwrap();
    let keys = &config["resources"][0]["providers"][0]["secretbox"]["keys"];
    keys.as_array().unwrap().clone()
}

fn token(keys: &Keys) -> Vec<u8> {
    let header = json!({"alg": "RS256", "kid": keys.jwks()["keys"][0]["kid"]});
    format!("{}.e30.c2ln", URL_SAFE_NO_PAD.encode(header.to_string())).into_bytes()
}

#[test]
fn neighbouring_stages_trust_each_other_and_the_end_refuses_the_beginning() {
    let stages = whole_rotation();
    let trusts = |verifier: &Keys, signer: &Keys| {
        let authorities = ["ca", "etcd/ca", "front-proxy-ca"].map(|path| {
            let key = KeyPair::from_pem(&signer.files[&format!("{path}.key")]).unwrap();
            let (id, file) = (id_of(&key.subject_public_key_info()), format!("{path}.crt"));
            assert_eq!(read_certificate(&signer.files[&file]).unwrap().key_id, id);
            let mut bundle = verifier.files[&file].split_inclusive(END_OF_CERTIFICATE);
            bundle.any(|pem| read_certificate(pem).unwrap().key_id == id)
        });
        let signing = web_key(&signer.files["sa.key"]).unwrap();
        let published = verifier.jwks()["keys"]
            .as_array()
            .unwrap()
            .contains(&signing);
        [&authorities[..], &[published]].concat()
    };
    for pair in stages.windows(2) {
        assert_eq!(trusts(&pair[0], &pair[1]), [true; 4]);
        assert_eq!(trusts(&pair[1], &pair[0]), [true; 4]);
    }
    assert_eq!(trusts(&stages[3], &stages[0]), [false; 4]);
    assert!(stages[4].keyring.rotation.is_none());
    let end = String::from_utf8(stages[4].to_bytes()).unwrap();
    for file in ["ca.key", "etcd/ca.key", "front-proxy-ca.key", "sa.key"] {
        assert!(!end.contains(stages[0].files[file].lines().nth(2).unwrap()));
    }
}

#[test]
fn no_encryption_key_is_ever_lost_or_used_before_all_can_read_it() {
    let once = stages(Keys::generate().unwrap(), &[Keyset::EncryptionKey]);
    let first = json!({"name": "first", "secret": once[0].files["encryption.key"].trim()});
    let second = encryption_keys(&once[1])[1].clone();
    assert_eq!(encryption_keys(&once[1]), [first.clone(), second.clone()]);
    assert_eq!(encryption_keys(&once[2]), [second.clone(), first.clone()]);
    let twice = stages(once[4].clone(), &Keyset::ALL);
    assert_eq!(encryption_keys(&twice[1])[0], second);
    let end = encryption_keys(&twice[4]);
    assert_eq!(end[1..], [second, first]);
    assert_eq!(end[0], encryption_keys(&twice[1])[1]);
}

#[test]
fn one_keyset_rotates_alone() {
    let stages = stages(Keys::generate().unwrap(), &[Keyset::EtcdCa]);
    let mut changed = stages[0].files.clone();
    changed.retain(|path, text| stages[4].files[path] != *text);
    assert_eq!(
        Vec::from_iter(changed.keys()),
        ["etcd/ca.crt", "etcd/ca.key"]
    );
    let again = stages[1].changed(|it| it.begin(&Keyset::ALL.into(), Timestamp::now()));
    assert!(again.is_err());
}

#[test]
fn a_damaged_record_is_refused_without_being_quoted() {
    let text = String::from_utf8(whole_rotation()[1].to_bytes()).unwrap();
    for damaged in [r#""hush""#, r#""distrust""#] {
        let error = Keys::from_bytes(text.replace(r#""trust""#, damaged).as_bytes());
        assert_eq!(
            error.err().unwrap().message(),
            "the cluster's keys are damaged: keyring.json cannot be read"
        );
    }
}

#[test]
fn only_our_own_old_tokens_and_authorities_are_picked_out() {
    let (stages, others) = (whole_rotation(), Keys::generate().unwrap());
    let (old, new) = (&stages[0], &stages[4]);
    let tokens = [token(old), token(new), token(&others), b"text".to_vec()];
    let are_old = tokens.map(|it| new.keyring.is_old_token(&it));
    assert_eq!(are_old, [true, false, false, false]);
    let bundle = [old, &others, new].map(Keys::ca_pem).concat();
    assert_eq!(stages[2].keyring.without_distrusted(&bundle), bundle);
    let kept = [&others, new].map(Keys::ca_pem).concat();
    assert_eq!(new.keyring.without_distrusted(&bundle), kept);
}

#[test]
fn a_credential_is_reissued_with_no_more_rights_or_time() {
    let (stages, now, hour) = (whole_rotation(), Timestamp::now(), Duration::from_hours(1));
    let credential = |keys: &Keys| keys.admin_credential("ada", AdminGroup::Bound, hour);
    let (old, _) = credential(&stages[0]).unwrap();
    let (new, _) = stages[2].reissued(&old, now).unwrap().unwrap();
    let [before, after] = [&old, &new].map(|it| read_certificate(it).unwrap());
    assert_eq!((&before.name, &before.group), (&after.name, &after.group));
    assert!(after.not_after <= before.not_after + Duration::from_secs(60));
    assert_eq!(
        after.issuer,
        read_certificate(stages[4].ca_pem()).unwrap().name
    );
    for (keys, pem, time) in [
        (&stages[1], &*old, now),
        (&stages[2], &*new, now),
        (&stages[2], &*old, now + 2 * hour),
        (&stages[2], "", now),
    ] {
        assert!(keys.reissued(pem, time).unwrap().is_none());
    }
}

#[test]
fn a_backup_is_behind_until_the_rotation_has_ended() {
    let (before, stages) = (Timestamp::now(), whole_rotation());
    let after = Timestamp::now() + Duration::from_secs(1);
    let are_behind = |time| [0, 3, 4].map(|at| stages[at].keyring.has_rotated_since(time));
    assert_eq!(are_behind(before), [false, true, true]);
    assert_eq!(are_behind(after), [false, true, false]);
}
