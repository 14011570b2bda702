//! Changes made by hand are shown and repaired; what others added stays.

use super::*;

/// The kinds that a plan changes.
pub(super) fn kinds(plan: &Value) -> BTreeSet<String> {
    changes(plan)
        .iter()
        .map(|change| change.split(' ').take(2).collect::<Vec<_>>().join(" "))
        .collect()
}

fn set(items: &[&str]) -> BTreeSet<String> {
    items.iter().map(|item| (*item).to_owned()).collect()
}

/// Without what depends on the account's past, and not on the spec.
pub(super) fn settings(sandbox: &Sandbox) -> Value {
    let mut snapshot = sandbox.anonymous_snapshot();
    let all = snapshot.as_object_mut().unwrap();
    for kind in [
        "launch-template-version",
        "object",
        "instance",
        "network-interface",
    ] {
        all.remove(kind);
    }
    for group in all["target-group"].as_object_mut().unwrap().values_mut() {
        group["Targets"].take();
    }
    all["volume"]
        .as_object_mut()
        .unwrap()
        .retain(|name, _| name.contains("etcd"));
    all["auto-scaling-group"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .for_each(|group| {
            group.as_object_mut().unwrap().retain(|field, value| {
                field != "DesiredCapacity" && !(field == "MaxInstanceLifetime" && *value == 0)
            });
        });
    snapshot
}

#[test]
fn every_kind_that_is_changed_by_hand_is_put_back() {
    let sandbox = Sandbox::with_local_state();
    sandbox.load(&example("ha-private"));
    sandbox.apply();
    let clean = settings(&sandbox);
    let id = |kind, name| sandbox.id_of(kind, name);
    let (nodes, bucket) = (
        format!("nodes.{CLUSTER}"),
        sandbox.snapshot()["bucket"]
            .as_object()
            .unwrap()
            .keys()
            .next()
            .unwrap()
            .clone(),
    );
    let (balancer, targets) = (
        id("load-balancer", "api"),
        sandbox.resources("target-group")[0]["TargetGroupArn"].take(),
    );
    let object = |suffix: &str| {
        sandbox.snapshot()["object"]
            .as_object()
            .unwrap()
            .keys()
            .find(|key| key.contains(suffix))
            .unwrap()
            .split_once('/')
            .unwrap()
            .1
            .to_owned()
    };
    let rule = sandbox
        .resources("security-group-rule")
        .into_iter()
        .find(|rule| rule["CidrIpv4"] == "203.0.113.0/24")
        .unwrap();
    for (service, action, params) in [
        (
            "ec2",
            "ModifyVpcAttribute",
            json!({"VpcId": id("vpc", ""), "EnableDnsHostnames": {"Value": false}}),
        ),
        (
            "ec2",
            "DeleteTags",
            json!({"Resources": [id("internet-gateway", ""), id("elastic-ip", "utility-a"), id("natgateway", "utility-a"), id("security-group", "nodes")], "Tags": [{"Key": "Name"}]}),
        ),
        (
            "ec2",
            "ReplaceRoute",
            json!({"RouteTableId": id("route-table", "private-eu-west-1a"), "DestinationCidrBlock": "0.0.0.0/0", "NatGatewayId": id("natgateway", "utility-b")}),
        ),
        (
            "ec2",
            "DisassociateRouteTable",
            json!({"AssociationId": sandbox.ours("route-table", "private-eu-west-1b").1["Associations"][0]["RouteTableAssociationId"]}),
        ),
        (
            "ec2",
            "ModifyVpcEndpoint",
            json!({"VpcEndpointId": id("vpc-endpoint", ""), "RemoveRouteTableIds": [id("route-table", "")]}),
        ),
        (
            "ec2",
            "RevokeSecurityGroupIngress",
            json!({"GroupId": rule["GroupId"], "SecurityGroupRuleIds": [rule["SecurityGroupRuleId"]]}),
        ),
        (
            "ec2",
            "ModifyVolume",
            json!({"VolumeId": id("volume", "a.etcd-main"), "Iops": 4000}),
        ),
        (
            "ec2",
            "CreateLaunchTemplateVersion",
            json!({"LaunchTemplateId": id("launch-template", "nodes"), "SourceVersion": "1", "LaunchTemplateData": {"InstanceType": "m5.large"}}),
        ),
        (
            "iam",
            "DeleteRolePolicy",
            json!({"RoleName": nodes, "PolicyName": nodes}),
        ),
        (
            "iam",
            "RemoveRoleFromInstanceProfile",
            json!({"RoleName": nodes, "InstanceProfileName": nodes}),
        ),
        (
            "elbv2",
            "ModifyTargetGroupAttributes",
            json!({"TargetGroupArn": targets, "Attributes": [{"Key": "preserve_client_ip.enabled", "Value": "true"}]}),
        ),
        (
            "elbv2",
            "ModifyLoadBalancerAttributes",
            json!({"LoadBalancerArn": balancer, "Attributes": [{"Key": "load_balancing.cross_zone.enabled", "Value": "false"}]}),
        ),
        (
            "elbv2",
            "DeleteListener",
            json!({"ListenerArn": sandbox.resources("listener")[0]["ListenerArn"]}),
        ),
        (
            "autoscaling",
            "UpdateAutoScalingGroup",
            json!({"AutoScalingGroupName": nodes, "MaxSize": 30, "HealthCheckType": "ELB"}),
        ),
        (
            "autoscaling",
            "DetachLoadBalancerTargetGroups",
            json!({"AutoScalingGroupName": format!("control-plane-a.masters.{CLUSTER}"), "TargetGroupARNs": [targets]}),
        ),
        ("s3", "DeletePublicAccessBlock", json!({"Bucket": bucket})),
        (
            "s3",
            "PutObject",
            json!({"Bucket": bucket, "Key": object("config/discovery"), "Body": "vandalised"}),
        ),
        (
            "s3",
            "PutObject",
            json!({"Bucket": bucket, "Key": object("config/nodes/"), "Body": "vandalised"}),
        ),
    ] {
        sandbox.aws(service, action, params);
    }
    let expected = "vpc internet-gateway route-table subnet elastic-ip nat-gateway s3-endpoint security-group security-group-rules iam-role instance-profile target-group load-balancer bucket object node-config etcd-volume launch-template auto-scaling-group";
    assert_eq!(
        kinds(&sandbox.plan()),
        expected
            .split(' ')
            .map(|kind| format!("update {kind}"))
            .collect()
    );
    sandbox.apply();
    assert_same(&clean, &settings(&sandbox));
}

#[test]
fn what_is_deleted_by_hand_is_made_again() {
    let sandbox = applied("ha-private");
    let clean = settings(&sandbox);
    let id = |kind, name| sandbox.id_of(kind, name);
    let nodes = format!("nodes.{CLUSTER}");
    for (service, action, params) in [
        (
            "ec2",
            "DeleteNatGateway",
            json!({"NatGatewayId": id("natgateway", "utility-a")}),
        ),
        (
            "ec2",
            "ReleaseAddress",
            json!({"AllocationId": id("elastic-ip", "utility-a")}),
        ),
        (
            "ec2",
            "DeleteVpcEndpoints",
            json!({"VpcEndpointIds": [id("vpc-endpoint", "")]}),
        ),
        (
            "autoscaling",
            "DeleteAutoScalingGroup",
            json!({"AutoScalingGroupName": nodes, "ForceDelete": true}),
        ),
        (
            "ec2",
            "DeleteLaunchTemplate",
            json!({"LaunchTemplateId": id("launch-template", "control-plane-a.masters")}),
        ),
        (
            "iam",
            "RemoveRoleFromInstanceProfile",
            json!({"RoleName": nodes, "InstanceProfileName": nodes}),
        ),
        (
            "iam",
            "DeleteInstanceProfile",
            json!({"InstanceProfileName": nodes}),
        ),
        (
            "iam",
            "DeleteRolePolicy",
            json!({"RoleName": nodes, "PolicyName": nodes}),
        ),
        ("iam", "DeleteRole", json!({"RoleName": nodes})),
        (
            "elbv2",
            "DeleteLoadBalancer",
            json!({"LoadBalancerArn": id("load-balancer", "api")}),
        ),
        (
            "elbv2",
            "DeleteTargetGroup",
            json!({"TargetGroupArn": sandbox.resources("target-group")[0]["TargetGroupArn"]}),
        ),
        (
            "ec2",
            "DeleteSubnet",
            json!({"SubnetId": id("subnet", "utility-a")}),
        ),
    ] {
        sandbox.aws(service, action, params);
    }
    let made = "subnet elastic-ip nat-gateway s3-endpoint iam-role instance-profile target-group load-balancer launch-template auto-scaling-group".split(' ').map(|kind| format!("create {kind}"));
    let mended = set(&[
        "update route-table",
        "update object",
        "update launch-template",
        "update auto-scaling-group",
    ]);
    assert_eq!(kinds(&sandbox.plan()), made.chain(mended).collect());
    sandbox.apply();
    assert_same(&clean, &settings(&sandbox));
}

#[test]
fn others_tags_rules_and_policies_stay_while_ours_come_and_go() {
    let sandbox = applied("minimal");
    let (nodes, group) = (
        format!("nodes.{CLUSTER}"),
        sandbox.id_of("security-group", "nodes"),
    );
    let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "*"}]}).to_string();
    let managed = |name: &str| {
        text(
            &sandbox.aws(
                "iam",
                "CreatePolicy",
                json!({"PolicyName": name, "PolicyDocument": policy}),
            )["Policy"]["Arn"],
        )
    };
    let (theirs, first, second) = (managed("theirs"), managed("first"), managed("second"));
    sandbox.tag(&group, &[("owner", "security")]);
    sandbox.aws("ec2", "AuthorizeSecurityGroupIngress", json!({"GroupId": group, "IpProtocol": "tcp", "FromPort": 9100, "ToPort": 9100, "CidrIp": "10.0.0.0/8"}));
    sandbox.aws(
        "iam",
        "AttachRolePolicy",
        json!({"RoleName": nodes, "PolicyArn": theirs}),
    );
    sandbox.aws(
        "iam",
        "PutRolePolicy",
        json!({"RoleName": nodes, "PolicyName": "theirs", "PolicyDocument": policy}),
    );
    sandbox.aws("autoscaling", "CreateOrUpdateTags", json!({"Tags": [{"ResourceId": nodes, "ResourceType": "auto-scaling-group", "Key": "backup", "Value": "no", "PropagateAtLaunch": false}]}));
    sandbox.assert_settled();
    let with_theirs = settings(&sandbox);

    sandbox.change(
        "cluster",
        &[
            "spec.cloudLabels.team=web",
            "spec.sshAccess=10.0.0.0/8",
            &format!("spec.externalPolicies.node={second},{first}"),
        ],
    );
    sandbox.apply();
    assert_eq!(
        sandbox.ours("role", "nodes").1["AttachedManagedPolicies"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    sandbox.load(&example("minimal"));
    sandbox.apply();
    assert_same(&with_theirs, &settings(&sandbox));
}

#[test]
fn twins_are_reported_and_a_delete_takes_both() {
    let sandbox = applied("minimal");
    let (first, vpc) = sandbox.ours("vpc", "");
    let tags: Value = vpc["Tags"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| json!({"Key": key, "Value": value}))
        .collect();
    let twin = text(&sandbox.aws("ec2", "CreateVpc", json!({"CidrBlock": "172.20.0.0/16", "TagSpecifications": [{"ResourceType": "vpc", "Tags": tags}]}))["Vpc"]["VpcId"]);
    sandbox.refuses(APPLY, &[&first, &twin, "are each tagged as vpc"]);
    sandbox.delete_all();
}
