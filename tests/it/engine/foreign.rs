//! Rules and policies that others add to what is ours.

use super::*;

fn open(sandbox: &Sandbox, group: &str, permission: Value) {
    let rule =
        json!({"GroupId": sandbox.id_of("security-group", group), "IpPermissions": [permission]});
    sandbox.aws("ec2", "AuthorizeSecurityGroupIngress", rule);
}

fn port(number: u16, description: &str) -> Value {
    json!({"IpProtocol": "tcp", "FromPort": number, "ToPort": number, "IpRanges": [{"CidrIp": "0.0.0.0/0", "Description": description}]})
}

/// Lets a new security group reach the workers on every port, and returns it.
fn admit_group(sandbox: &Sandbox, name: &str) -> String {
    let group = json!({"GroupName": name, "Description": "x", "VpcId": sandbox.id_of("vpc", "")});
    let id = text(&sandbox.aws("ec2", "CreateSecurityGroup", group)["GroupId"]);
    open(
        sandbox,
        "nodes",
        json!({"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": id}]}),
    );
    id
}

#[test]
fn they_are_listed_and_strict_removes_all_but_kubernetess() {
    let sandbox = applied("minimal");
    open(
        &sandbox,
        "nodes",
        port(30080, "kubernetes.io/rule/nlb/client=a1b2"),
    );
    open(
        &sandbox,
        "nodes",
        port(8080, "elbv2.k8s.aws/targetGroupBinding=shared"),
    );
    let of_service = admit_group(&sandbox, "k8s-elb-a1b2");
    let balancer = json!({"LoadBalancerName": "a1b2", "Listeners": [{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}], "Subnets": [sandbox.id_of("subnet", "a")], "SecurityGroups": [of_service], "Tags": tag_list(&[(CLUSTER_TAG, "owned")])});
    sandbox.aws("elb", "CreateLoadBalancer", balancer);
    assert_eq!(sandbox.plan()["foreign"], json!([]));
    let rules = sandbox.resources("security-group-rule");
    let role = sandbox.ours("role", "nodes").1;

    open(&sandbox, "masters", port(2379, ""));
    open(&sandbox, "nodes", port(22, "for a moment"));
    let stranger = admit_group(&sandbox, "k8s-elb-only-by-name");
    let all = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}).to_string();
    let managed = json!({"PolicyName": "all", "PolicyDocument": all});
    let arn = text(&sandbox.aws("iam", "CreatePolicy", managed)["Policy"]["Arn"]);
    let nodes = format!("nodes.{CLUSTER}");
    sandbox.aws(
        "iam",
        "AttachRolePolicy",
        json!({"RoleName": nodes, "PolicyArn": arn}),
    );
    sandbox.aws(
        "iam",
        "PutRolePolicy",
        json!({"RoleName": nodes, "PolicyName": "admin", "PolicyDocument": all}),
    );

    assert_eq!(
        sandbox.plan()["foreign"],
        json!([
            {"kind": "security-group-rules", "name": format!("masters.{CLUSTER}"), "entries": ["allow tcp 2379 from 0.0.0.0/0"]},
            {"kind": "security-group-rules", "name": nodes, "entries": [format!("allow all from {stranger}"), "allow tcp 22 from 0.0.0.0/0"]},
            {"kind": "iam-role", "name": nodes, "entries": [format!("attachedPolicy {arn}"), "inlinePolicy admin"]},
        ])
    );
    let before = sandbox.snapshot();
    assert_says(
        &sandbox.apply().stdout,
        &[
            "allow tcp 2379 from 0.0.0.0/0",
            "but 5 grants of access came from outside the spec",
        ],
    );
    assert_same(&before, &sandbox.snapshot());

    let strict = "update cluster --strict --detailed-exitcode";
    let saved = sandbox
        .line(&format!("{strict} --save-plan plan.json"))
        .run();
    assert_eq!(saved.code, Some(2), "{saved}");
    sandbox.line("update cluster --plan plan.json --yes").ok();
    sandbox.line(strict).ok();
    let mut left = sandbox.resources("security-group-rule");
    left.retain(|rule| rule["GroupId"] != stranger);
    assert_same(&json!(rules), &json!(left));
    assert_same(&role, &sandbox.ours("role", "nodes").1);
}

#[test]
fn a_policy_on_the_bucket_with_the_keys_is_one_of_them() {
    let sandbox = Sandbox::with_local_state();
    sandbox.load(&example("minimal"));
    sandbox.apply();
    let snapshot = sandbox.snapshot();
    let bucket = snapshot["bucket"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    let statement = json!({"Effect": "Allow", "Principal": {"AWS": "arn:aws:iam::111122223333:root"}, "Action": "s3:GetObject", "Resource": format!("arn:aws:s3:::{bucket}/*")});
    let policy = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    sandbox.aws(
        "s3",
        "PutBucketPolicy",
        json!({"Bucket": bucket, "Policy": policy}),
    );
    assert_eq!(sandbox.plan()["foreign"][0]["name"], *bucket);

    sandbox.line(&format!("{APPLY} --strict")).ok();
    assert_same(&snapshot, &sandbox.snapshot());
}
