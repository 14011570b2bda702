use super::*;
use crate::cluster::{Role, policy};

fn grants(cluster: Value) -> Vec<Grant> {
    catalogue_of(&manifest(cluster)).unwrap().grants
}

fn policy_of(cluster: Value, role: Role) -> String {
    let mut grants = grants(cluster).into_iter();
    let grant = grants.find(|grant| grant.to == Grantee::Role(role));
    grant.map_or_else(String::new, |it| {
        policy::document(it.statements).to_string()
    })
}

fn own_roles() -> Value {
    with(
        trusted_issuer(),
        json!({"iam": {"useServiceAccountExternalPermissions": true}}),
    )
}

#[test]
fn each_grantees_statements_are_as_recorded() {
    let more = json!({"networking": {"amazonvpc": {}}, "certManager": {"hostedZoneIDs": ["Z1"]}});
    let mut text = String::new();
    for grant in grants(with(with(controllers(), own_roles()), more)) {
        text += &format!("{:?}\n", grant.to);
        for statement in grant.statements {
            text += &format!("  {}\n", statement.0);
        }
    }
    insta::assert_snapshot!(text);
}

#[test]
fn workers_get_only_what_their_pod_network_needs() {
    for (network, needed) in [
        (json!({"cilium": {"ipam": "eni"}}), None),
        (json!({"kubenet": {}}), None),
        (json!({"calico": {}}), None),
        (
            json!({"calico": {"crossSubnet": true}}),
            Some("ec2:ModifyNetworkInterfaceAttribute"),
        ),
        (
            json!({"amazonvpc": {}}),
            Some("ec2:AssignPrivateIpAddresses"),
        ),
    ] {
        let cluster = with(controllers(), json!({"networking": network}));
        let policy = policy_of(cluster, Role::Node);
        let is_right = needed.map_or(policy.is_empty(), |it| policy.contains(it));
        assert!(is_right, "{network}: {policy}");
    }
}

#[test]
fn the_vpc_cni_keeps_the_clusters_tag_beside_the_users() {
    let ours = "kubernetes.io/cluster/test.example.com";
    let theirs = json!({"team": "a", ours: "no"}).to_string();
    let env = json!([{"name": "ADDITIONAL_ENI_TAGS", "value": theirs}]);
    let addon = addon(
        json!({"networking": {"amazonvpc": {"env": env}}}),
        "aws-vpc-cni",
    );
    let tags = &addon.release.unwrap().values["env"]["ADDITIONAL_ENI_TAGS"];
    let tags: Value = serde_json::from_str(tags.as_str().unwrap()).unwrap();
    assert_eq!([&tags["team"], &tags[ours]], ["a", "owned"]);
}

#[test]
fn a_controllers_permissions_leave_the_control_plane_with_it() {
    let shared = policy_of(controllers(), Role::ControlPlane);
    let split = policy_of(with(controllers(), own_roles()), Role::ControlPlane);
    let none = json!({"cloudConfig": {"awsEBSCSIDriver": {"enabled": false}}});
    assert_eq!(split, policy_of(none, Role::ControlPlane));
    for action in [
        "CreateVolume",
        "SetDesiredCapacity",
        "ReceiveMessage",
        "CreateRule",
    ] {
        assert!(
            shared.contains(action) && !split.contains(action),
            "{action}"
        );
    }
}

#[test]
fn the_webhook_maps_service_accounts_to_their_roles() {
    let account = |namespace: &str| json!({"name": "app", "namespace": namespace, "aws": {"policyARNs": ["arn:aws:iam::aws:policy/A"]}});
    let more = json!({
        "certManager": {"enabled": true},
        "podIdentityWebhook": {"enabled": true},
        "iam": {"serviceAccountExternalPermissions": [account("shop"), account("*"), account("team-*")]},
    });
    let objects = addon(with(trusted_issuer(), more), "pod-identity-webhook").objects;
    let config = objects.iter().find_map(|it| it["data"]["config"].as_str());
    let entry = |role: &str| {
        let arn = format!(
            "arn:aws:iam::123456789012:role/kedger/0123456789abcdef/{role}.sa.test.example.com"
        );
        json!({"RoleARN": arn, "Audience": "amazonaws.com", "UseRegionalSTS": true})
    };
    assert_eq!(
        serde_json::from_str::<Value>(config.unwrap()).unwrap(),
        json!({"shop/app": entry("app.shop"), "*/app": entry("app.wildcard")})
    );
}

#[test]
fn the_issuer_has_an_address_that_s3s_certificate_covers() {
    for (store, url) in [
        ("s3://keys", "https://keys.s3.eu-west-1.amazonaws.com"),
        (
            "s3://keys/a/b/",
            "https://keys.s3.eu-west-1.amazonaws.com/a/b",
        ),
        (
            "s3://keys.example.com/a",
            "https://s3.eu-west-1.amazonaws.com/keys.example.com/a",
        ),
    ] {
        let manifest =
            manifest(json!({"serviceAccountIssuerDiscovery": {"discoveryStore": store}}));
        assert_eq!(issuer(&manifest).unwrap().url, url);
    }
}
