//! The API server's side of IAM logins.

use super::*;

const PKI: &str = "/etc/kubernetes/pki";

fn with_logins(mut cluster: Value, mappings: Value) -> Value {
    cluster["authentication"] = json!({"aws": {"identityMappings": mappings}});
    cluster
}

fn ada() -> Value {
    json!([{"arn": "arn:aws:iam::123456789012:user/ada", "username": "ada"}])
}

fn flag(disk: &Disk, name: &str) -> Option<String> {
    let config = disk.yaml("/etc/kubernetes/kubeadm-cluster.yaml");
    let mut flags = config["apiServer"]["extraArgs"].as_array().unwrap().iter();
    Some(
        flags.find(|it| it["name"] == name)?["value"]
            .as_str()?
            .to_owned(),
    )
}

#[test]
fn logins_roll_only_the_control_plane_and_mappings_nothing() {
    let key = |group, cluster| rendered(group, cluster, json!({})).key;
    let mapped = || with_logins(json!({}), ada());
    assert_eq!(key("workers", mapped()), key("workers", json!({})));
    assert_ne!(key("masters", mapped()), key("masters", json!({})));
    assert_eq!(
        key("masters", mapped()),
        key("masters", with_logins(json!({}), json!([])))
    );
}

#[test]
fn logins_are_audited_unless_the_user_has_a_policy() {
    let disk = Disk::for_group("masters", with_logins(json!({}), ada()));
    let policy = disk.yaml(&flag(&disk, "audit-policy-file").unwrap());
    assert_eq!(policy["rules"][2], json!({"level": "Metadata"}));
    assert!(flag(&disk, "audit-log-path").is_some());

    let own = json!({"kubeAPIServer": {"auditPolicyFile": "/srv/kubernetes/policy.yaml"}});
    let disk = Disk::for_group("masters", with_logins(own, ada()));
    assert_eq!(
        flag(&disk, "audit-policy-file").unwrap(),
        "/srv/kubernetes/policy.yaml"
    );
    assert_eq!(flag(&disk, "audit-log-path"), None);
}

#[test]
fn the_authenticators_key_is_made_once_and_its_certificate_is_trusted() {
    let disk = Disk::for_group("masters", with_logins(json!({}), ada()));
    let webhook = disk.yaml(&flag(&disk, "authentication-token-webhook-config-file").unwrap());
    let trusted = webhook["clusters"][0]["cluster"]["certificate-authority"]
        .as_str()
        .unwrap();
    let unit = disk.read("/etc/systemd/system/kubelet.service.d/authenticator.conf");
    assert!(trusted.starts_with(PKI) && unit.ends_with(&format!(" {trusted}\n")));

    let scratch = tempfile::tempdir().unwrap();
    let script = disk.read("/opt/kedger/bin/authenticator-key");
    std::fs::write(scratch.path().join("make"), script).unwrap();
    let said = bash(&format!(
        "set -e; cd {}; bash make state trusted 2>/dev/null; cp trusted first; bash make state trusted
        cmp first state/cert.pem; openssl verify -CAfile trusted -verify_ip 127.0.0.1 state/cert.pem",
        scratch.path().display()
    ));
    assert_eq!(said, "state/cert.pem: OK\n");
}
