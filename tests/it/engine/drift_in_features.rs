//! Drift in what the optional features make, and in settings that the spec has no field for.

use super::drift::{kinds, settings};
use super::scenarios::FEATURED;
use super::*;

/// The plan must `verb` exactly these kinds, and its apply must undo the calls.
#[track_caller]
fn is_put_back(sandbox: &Sandbox, calls: Vec<(&str, &str, Value)>, expected: &[(&str, &str)]) {
    let clean = settings(sandbox);
    for (service, action, params) in calls {
        sandbox.aws(service, action, params);
    }
    let expected = expected
        .iter()
        .flat_map(|(verb, kinds)| kinds.split(' ').map(move |kind| format!("{verb} {kind}")));
    assert_eq!(kinds(&sandbox.plan()), expected.collect());
    sandbox.apply();
    assert_same(&clean, &settings(sandbox));
}

fn first(sandbox: &Sandbox, kind: &str, part_of_id: &str) -> (String, Value) {
    let snapshot = sandbox.snapshot();
    let mut all = snapshot[kind].as_object().unwrap().iter();
    let (id, found) = all.find(|(id, _)| id.contains(part_of_id)).unwrap();
    (id.clone(), found.clone())
}

#[test]
fn features_that_are_changed_and_then_deleted_by_hand_are_put_back() {
    let sandbox = FEATURED.ready();
    sandbox.apply();
    let nodes = format!("nodes.{CLUSTER}");
    let queue = sandbox.aws("sqs", "ListQueues", json!({}))["QueueUrls"][0].take();
    let (rule, targets) = first(&sandbox, "event-rule", "");
    let (provider, audiences) = first(&sandbox, "oidc-provider", "");
    let (zone, record) = (
        first(&sandbox, "hosted-zone", "").0,
        first(&sandbox, "record", "/api.").1,
    );
    let mut moved = record.clone();
    moved["AliasTarget"]["DNSName"] = "elsewhere.example.org".into();
    let dns = |action, record| {
        let batch = json!({"Changes": [{"Action": action, "ResourceRecordSet": record}]});
        (
            "route53",
            "ChangeResourceRecordSets",
            json!({"HostedZoneId": zone, "ChangeBatch": batch}),
        )
    };
    let hook = first(&sandbox, "auto-scaling-group", &nodes).1["LifecycleHooks"][0].take();
    let hook = &hook["LifecycleHookName"];
    let subnets = sandbox.resources("subnet");
    let borrowed = subnets
        .iter()
        .find(|subnet| subnet["Tags"][CLUSTER_TAG] == "shared")
        .unwrap();
    let document = |part| {
        let id = first(&sandbox, "object", part).0;
        let (bucket, key) = id.split_once('/').unwrap();
        json!({"Bucket": bucket, "Key": key})
    };
    let mut vandalised = document("openid-configuration");
    // Without the mark in its metadata it would be someone else's.
    vandalised["Metadata"] = sandbox.aws("s3", "HeadObject", vandalised.clone())["Metadata"].take();
    vandalised["Body"] = "vandalised".into();

    let changed = vec![
        (
            "sqs",
            "SetQueueAttributes",
            json!({"QueueUrl": queue, "Attributes": {"MessageRetentionPeriod": "60"}}),
        ),
        ("events", "DisableRule", json!({"Name": rule})),
        (
            "iam",
            "RemoveClientIDFromOpenIDConnectProvider",
            json!({"OpenIDConnectProviderArn": provider, "ClientID": audiences["ClientIDList"][0]}),
        ),
        dns("UPSERT", moved),
        (
            "autoscaling",
            "PutLifecycleHook",
            json!({"AutoScalingGroupName": nodes, "LifecycleHookName": hook, "HeartbeatTimeout": 31}),
        ),
        (
            "autoscaling",
            "PutWarmPool",
            json!({"AutoScalingGroupName": nodes, "MaxGroupPreparedCapacity": 0}),
        ),
        (
            "ec2",
            "DeleteTags",
            json!({"Resources": [borrowed["SubnetId"]], "Tags": [{"Key": "kubernetes.io/role/elb"}]}),
        ),
        ("s3", "PutObject", vandalised),
    ];
    let all = "queue event-rule oidc-provider dns-record lifecycle-hook warm-pool issuer-document";
    is_put_back(
        &sandbox,
        changed,
        &[("update", all), ("update", "subnet-tags")],
    );

    // While its TXT record stays, half of the pair exists.
    let alias_alone = vec![dns("DELETE", record.clone())];
    is_put_back(&sandbox, alias_alone, &[("update", "dns-record")]);

    let deleted = vec![
        ("sqs", "DeleteQueue", json!({"QueueUrl": queue})),
        (
            "events",
            "RemoveTargets",
            json!({"Rule": rule, "Ids": [targets["Targets"][0]["Id"]]}),
        ),
        ("events", "DeleteRule", json!({"Name": rule})),
        (
            "iam",
            "DeleteOpenIDConnectProvider",
            json!({"OpenIDConnectProviderArn": provider}),
        ),
        dns("DELETE", record),
        dns("DELETE", first(&sandbox, "record", "/_kedger.api.").1),
        (
            "autoscaling",
            "DeleteLifecycleHook",
            json!({"AutoScalingGroupName": nodes, "LifecycleHookName": hook}),
        ),
        (
            "autoscaling",
            "DeleteWarmPool",
            json!({"AutoScalingGroupName": nodes, "ForceDelete": true}),
        ),
        (
            "ec2",
            "DeleteKeyPair",
            json!({"KeyPairId": first(&sandbox, "key-pair", "").0}),
        ),
        ("s3", "DeleteObject", document("openid-configuration")),
        ("s3", "DeleteObject", document("config/discovery")),
        ("s3", "DeleteObject", document("config/nodes/")),
    ];
    is_put_back(
        &sandbox,
        deleted,
        &[("create", all), ("create", "ssh-key object node-config")],
    );
}

#[test]
fn settings_that_the_spec_has_no_field_for_are_put_back() {
    let sandbox = applied("minimal");
    let certificate = sandbox.aws(
        "iam",
        "UploadServerCertificate",
        json!({"ServerCertificateName": "theirs", "CertificateBody": "x", "PrivateKey": "x"}),
    );
    let certificate = &certificate["ServerCertificateMetadata"]["Arn"];
    let changed = vec![
        (
            "elbv2",
            "ModifyListener",
            json!({"ListenerArn": first(&sandbox, "listener", "").0, "Protocol": "TLS", "Certificates": [{"CertificateArn": certificate}]}),
        ),
        (
            "elbv2",
            "ModifyTargetGroup",
            json!({"TargetGroupArn": first(&sandbox, "target-group", "").0, "HealthCheckPort": "8080"}),
        ),
        (
            "ec2",
            "CreateLaunchTemplateVersion",
            json!({"LaunchTemplateId": sandbox.id_of("launch-template", "nodes"), "SourceVersion": "1", "LaunchTemplateData": {"MetadataOptions": {"HttpEndpoint": "disabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1}}}),
        ),
    ];
    is_put_back(
        &sandbox,
        changed,
        &[("update", "load-balancer target-group launch-template")],
    );
}

#[test]
fn a_whole_network_that_is_deleted_by_hand_is_made_again() {
    let sandbox = applied("minimal");
    let snapshot = sandbox.snapshot();
    let vpc = sandbox.id_of("vpc", "");
    let mut calls = Vec::new();
    for (kind, service, action, id_field, more) in [
        (
            "auto-scaling-group",
            "autoscaling",
            "DeleteAutoScalingGroup",
            "AutoScalingGroupName",
            json!({"ForceDelete": true}),
        ),
        (
            "load-balancer",
            "elbv2",
            "DeleteLoadBalancer",
            "LoadBalancerArn",
            json!({}),
        ),
        (
            "target-group",
            "elbv2",
            "DeleteTargetGroup",
            "TargetGroupArn",
            json!({}),
        ),
        ("subnet", "ec2", "DeleteSubnet", "SubnetId", json!({})),
        (
            "internet-gateway",
            "ec2",
            "DetachInternetGateway",
            "InternetGatewayId",
            json!({"VpcId": vpc}),
        ),
        (
            "internet-gateway",
            "ec2",
            "DeleteInternetGateway",
            "InternetGatewayId",
            json!({}),
        ),
        (
            "route-table",
            "ec2",
            "DeleteRouteTable",
            "RouteTableId",
            json!({}),
        ),
        (
            "security-group",
            "ec2",
            "DeleteSecurityGroup",
            "GroupId",
            json!({}),
        ),
        ("vpc", "ec2", "DeleteVpc", "VpcId", json!({})),
    ] {
        for (id, found) in snapshot[kind].as_object().unwrap() {
            if found["Tags"][CLUSTER_TAG] == "owned" {
                let mut params = more.clone();
                params[id_field] = id.as_str().into();
                calls.push((service, action, params));
            }
        }
    }
    for (id, rule) in snapshot["security-group-rule"].as_object().unwrap() {
        let action = if rule["IsEgress"] == true {
            "RevokeSecurityGroupEgress"
        } else {
            "RevokeSecurityGroupIngress"
        };
        calls.insert(
            0,
            (
                "ec2",
                action,
                json!({"GroupId": rule["GroupId"], "SecurityGroupRuleIds": [id]}),
            ),
        );
    }
    for id in snapshot["vpc-endpoint"].as_object().unwrap().keys() {
        calls.insert(
            0,
            ("ec2", "DeleteVpcEndpoints", json!({"VpcEndpointIds": [id]})),
        );
    }
    let made = "vpc internet-gateway route-table subnet s3-endpoint security-group security-group-rules target-group load-balancer auto-scaling-group";
    is_put_back(
        &sandbox,
        calls,
        &[("create", made), ("update", "object launch-template")],
    );
}
