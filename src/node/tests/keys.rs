//! What a member makes of the keys at each stage of a rotation, under bash and openssl.

use jiff::Timestamp;

use super::*;
use crate::cluster::pki::{Keys, Keyset};

#[test]
fn a_member_signs_with_one_authority_and_is_believed_by_clients_of_either() {
    let mut stages = vec![Keys::generate().unwrap()];
    for _ in 0..3 {
        let next = stages.last().unwrap().changed(|it| match it.rotation {
            None => it.begin(&Keyset::ALL.into(), Timestamp::now()),
            Some(_) => it.advance(Timestamp::now()),
        });
        stages.push(next.unwrap());
    }
    let store = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(store.path().join(name), bytes).unwrap();
    for (stage, keys) in stages.iter().enumerate() {
        write(&stage.to_string(), &keys.to_bytes());
    }
    write("old.crt", stages[0].ca_pem().as_bytes());
    write("new.crt", stages[3].ca_pem().as_bytes());
    // One directory, as when a boot is tried again.
    let script = format!(
        r#"cd {}; PKI=$PWD/pki STATE=$PWD
        s3_get() {{ cat $stage; }}
        believes() {{ openssl verify -CAfile $1.crt -untrusted pki/apiserver.crt pki/apiserver.crt &>/dev/null && echo $1 || true; }}
        for stage in 0 1 2 3; do
          fetch_keys
          openssl pkey -in pki/sa.key -pubout -out key.pub
          issue key.pub /CN=kube-apiserver serverAuth >issued.crt
          serve_certificate issued.crt
          serve_certificate pki/apiserver.crt
          openssl verify -CAfile pki/signer.crt issued.crt >/dev/null
          echo $(grep -hc BEGIN pki/{{ca.crt,signer.crt,sa.pub,apiserver.crt}}) $(grep -o name pki/encryption.yaml | wc -l) $(believes old) $(believes new)
        done"#,
        store.path().display()
    );
    assert_eq!(
        on_control_plane(&["lib/identity.sh", "lib/role.sh"], &script),
        "1 1 1 1 1 old\n2 1 2 1 2 old\n2 1 2 2 2 old new\n1 1 1 1 2 new\n"
    );
}

#[test]
fn a_cordoned_leader_steps_down_once_and_only_for_a_healthy_voter() {
    let script = r#"RUN=$(mktemp -d); log() { :; }; node_name() { :; }; etcd_metric() { echo 1; }
        get_field() { echo "${state%/*}"; }; all_healthy() { [[ $state == */well ]]; }
        etcd_ctl() {
          [[ $1 == member ]] || { echo -n "$*"; return; }
          printf '%s\n' '2b, started, b, p, c, false' '1a, started, a, p, c, false' '3c, started, c, p, c, true'
        }
        for state in /well true/sick true/well true/well /well true/well; do hand_over; echo -n ,; done
        rm -r $RUN"#;
    assert_eq!(
        on_control_plane(&["bin/upkeep"], script),
        ",,move-leader 2b,,,move-leader 2b,"
    );
}
