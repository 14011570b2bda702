use super::*;

const READ_ONLY: &str = "arn:aws:iam::aws:policy/ReadOnlyAccess";
const POWER_USER: &str = "arn:aws:iam::aws:policy/PowerUserAccess";

fn allowing(action: &str) -> String {
    json!([{"Effect": "Allow", "Action": [action], "Resource": "*"}]).to_string()
}

fn boundaries(cluster: &Cluster) -> Vec<Value> {
    let boundary = |name| {
        let role = cluster
            .sandbox
            .aws("iam", "GetRole", json!({"RoleName": name}));
        role["Role"]["PermissionsBoundary"]["PermissionsBoundaryArn"].clone()
    };
    cluster.names("role").into_iter().map(boundary).collect()
}

#[test]
fn policies_and_the_boundary_follow_the_spec() {
    let mut cluster = Cluster::new();
    let before = cluster.contents();
    cluster.sandbox.faults(json!({"reformat_policies": true}));
    let fields = |action: &str, attached: &str, boundary: &str| {
        json!({
            "additionalPolicies": {"node": allowing(action)},
            "externalPolicies": {"master": [attached]},
            "iam": {"permissionsBoundary": boundary},
        })
    };
    set(
        &mut cluster.spec,
        fields("sns:Publish", READ_ONLY, POWER_USER),
    );
    cluster.apply();
    assert_has(cluster.named("role", "nodes"), &["sns:Publish"]);
    assert_lacks(cluster.named("role", "masters"), &["sns:Publish"]);
    assert_has(
        &cluster.named("role", "masters")["AttachedManagedPolicies"],
        &[READ_ONLY],
    );
    assert_eq!(boundaries(&cluster), [POWER_USER; 2]);

    set(
        &mut cluster.spec,
        fields("ses:SendEmail", POWER_USER, READ_ONLY),
    );
    assert_has(cluster.apply(), &["sns:Publish", "ses:SendEmail", NO_ROLL]);
    assert_lacks(cluster.named("role", "nodes"), &["sns:Publish"]);
    let attached = cluster.named("role", "masters")["AttachedManagedPolicies"].take();
    assert_has(&attached, &[POWER_USER]);
    assert_lacks(&attached, &[READ_ONLY]);
    assert_eq!(boundaries(&cluster), [READ_ONLY; 2]);

    set(
        &mut cluster.spec,
        json!({"additionalPolicies": null, "externalPolicies": null, "iam": null}),
    );
    assert_has(cluster.apply(), &[NO_ROLL]);
    assert_lacks(&cluster.contents()["role"], &["ses:SendEmail", POWER_USER]);
    assert_eq!(boundaries(&cluster), [Value::Null, Value::Null]);
    cluster.delete(&before);
}

#[test]
fn policies_that_outgrow_a_role_stop_the_plan() {
    let mut cluster = Cluster::new();
    cluster.spec["additionalPolicies"] =
        json!({"master": allowing(&format!("s3:{}", "a".repeat(9000)))});
    assert_has(
        cluster.refusal(),
        &["masters.demo.example.com", "10240", "externalPolicies"],
    );
}

#[test]
fn an_existing_profile_and_security_groups_are_used_and_never_changed() {
    let mut cluster = Cluster::new();
    let vpc = cluster.borrow_network();
    let [extra, own] = ["extra", "own"].map(|name| {
        let params = json!({"GroupName": name, "Description": name, "VpcId": vpc});
        let made = cluster.sandbox.aws("ec2", "CreateSecurityGroup", params);
        made["GroupId"].as_str().unwrap().to_owned()
    });
    let profile = cluster.sandbox.aws(
        "iam",
        "CreateInstanceProfile",
        json!({"InstanceProfileName": "mine"}),
    );
    let profile = profile["InstanceProfile"]["Arn"].as_str().unwrap();
    let trust = json!({"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}},
    ]});
    cluster.sandbox.aws(
        "iam",
        "CreateRole",
        json!({"RoleName": "mine", "AssumeRolePolicyDocument": trust.to_string()}),
    );
    cluster.sandbox.aws(
        "iam",
        "AddRoleToInstanceProfile",
        json!({"InstanceProfileName": "mine", "RoleName": "mine"}),
    );
    let before = cluster.contents();

    let theirs = json!({"iam": {"profile": profile}, "additionalSecurityGroups": [extra], "securityGroupOverride": own});
    set(&mut cluster.nodes, theirs);
    cluster.apply();
    let instances = cluster.sandbox.resources("instance");
    let worker = instances
        .iter()
        .find(|it| it["IamInstanceProfile"]["Arn"] == profile)
        .unwrap();
    assert_has(&worker["SecurityGroups"], &[&extra, &own]);
    assert_eq!(worker["SecurityGroups"].as_array().unwrap().len(), 2);
    assert_eq!(cluster.names("role"), ["masters.demo.example.com", "mine"]);
    let rules = cluster.sandbox.resources("security-group-rule");
    assert!(
        rules
            .iter()
            .any(|rule| rule["ReferencedGroupInfo"]["GroupId"] == own.as_str())
    );

    set(
        &mut cluster.nodes,
        json!({"iam": null, "additionalSecurityGroups": null, "securityGroupOverride": null}),
    );
    assert_has(cluster.apply(), &["nodes: 1 of 1 instance must be rolled"]);
    assert_ne!(cluster.named("role", "nodes"), Value::Null);
    cluster.delete(&before);
}

#[test]
fn a_control_plane_role_of_the_users_own_must_trust_itself() {
    let mut cluster = Cluster::new();
    let account = &cluster.sandbox.account;
    let profile = format!("arn:aws:iam::{account}:instance-profile/mine");
    cluster.control_plane["iam"] = json!({"profile": profile});
    assert_has(cluster.refusal(), &["no instance profile mine"]);

    let iam = |action, params| cluster.sandbox.aws("iam", action, params);
    let policy = |statements| json!({"Version": "2012-10-17", "Statement": statements}).to_string();
    let ec2 = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}});
    iam(
        "CreateInstanceProfile",
        json!({"InstanceProfileName": "mine"}),
    );
    iam(
        "CreateRole",
        json!({"RoleName": "mine", "AssumeRolePolicyDocument": policy(json!([ec2]))}),
    );
    iam(
        "AddRoleToInstanceProfile",
        json!({"InstanceProfileName": "mine", "RoleName": "mine"}),
    );
    let refusal = cluster.refusal();
    assert_has(&refusal, &["role mine may not assume itself"]);

    let advised = &refusal[refusal.find('{').unwrap()..=refusal.rfind('}').unwrap()];
    let advised: Value = serde_json::from_str(advised).unwrap();
    iam(
        "UpdateAssumeRolePolicy",
        json!({"RoleName": "mine", "PolicyDocument": policy(json!([ec2, advised]))}),
    );
    cluster.apply();
}
