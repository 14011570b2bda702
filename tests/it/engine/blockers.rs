//! What AWS puts in a VPC, and what a delete still takes when something is in its way.

use super::teardown::{ids, launch};
use super::*;

const GUARD_DUTYS: [(&str, &str); 1] = [("GuardDutyManaged", "true")];

/// Private subnets in two zones, each with a NAT gateway.
fn private_cluster(conditions: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.strict(json!({"only": conditions}));
    sandbox
        .line("create cluster --zones eu-west-1a,eu-west-1b --topology private")
        .ok();
    let group = json!({"role": "Node", "subnets": ["eu-west-1a"], "minSize": 1, "maxSize": 1});
    sandbox.load(&edits::document("InstanceGroup", "nodes", group));
    sandbox.line(APPLY).ok();
    assert_eq!(sandbox.resources("natgateway").len(), 2);
    sandbox
}

fn group(sandbox: &Sandbox, vpc: &str, name: &str, tags: &[(&str, &str)]) -> String {
    let params = json!({"VpcId": vpc, "GroupName": name, "Description": name});
    let id = text(&sandbox.aws("ec2", "CreateSecurityGroup", params)["GroupId"]);
    if !tags.is_empty() {
        sandbox.tag(&id, tags);
    }
    id
}

fn endpoint(sandbox: &Sandbox, service: &str, subnets: &[String], tags: &[(&str, &str)]) -> String {
    let service = format!("com.amazonaws.eu-west-1.{service}");
    let params = json!({"VpcId": sandbox.id_of("vpc", ""), "VpcEndpointType": "Interface", "ServiceName": service, "SubnetIds": subnets});
    let id = text(&sandbox.aws("ec2", "CreateVpcEndpoint", params)["VpcEndpoint"]["VpcEndpointId"]);
    if !tags.is_empty() {
        sandbox.tag(&id, tags);
    }
    id
}

fn copy_of_firewall_manager(sandbox: &Sandbox, vpc: &str) -> String {
    let name = format!(
        "FMManagedSecurityGroup0f1e2d3c-0000-4000-8000-000000000000-sg-0123456789abcdef0-{vpc}"
    );
    group(sandbox, vpc, &name, &[])
}

/// Their ids.
fn planted(sandbox: &Sandbox) -> Vec<String> {
    let all = ["vpc-endpoint", "security-group"].map(|kind| sandbox.snapshot()[kind].take());
    let all = all.iter().filter_map(Value::as_object).flatten();
    let planted = all.filter(|(_, it)| {
        it["Tags"]["GuardDutyManaged"] == "true"
            || it["GroupName"]
                .as_str()
                .is_some_and(|name| name.starts_with("FM"))
    });
    planted.map(|(id, _)| id.clone()).collect()
}

#[test]
fn what_aws_put_in_our_vpc_goes_with_it() {
    let sandbox = private_cluster(&["guardduty"]);
    copy_of_firewall_manager(&sandbox, &sandbox.id_of("vpc", ""));
    assert_eq!(planted(&sandbox).len(), 3);
    sandbox.assert_settled();
    let preview = sandbox.line("delete cluster").ok().stdout;
    assert_says(
        &preview,
        &[
            "- aws-managed-endpoint com.amazonaws.eu-west-1.guardduty-data (vpce-",
            "- aws-managed-security-group FMManagedSecurityGroup",
        ],
    );
    assert!(!preview.contains("Cannot delete"), "{preview}");

    // The endpoint's interfaces outlast the first run.
    sandbox.faults(json!({"linger_ms": 1500, "rules": [{"effect": "hang_after", "action": "DeleteVpcEndpoints", "write": 2}]}));
    let mut delete = sandbox.line(DELETE).spawn();
    assert!(sandbox.hangs(&mut delete));
    delete.kill();
    sandbox.faults(json!({}));
    sandbox.delete_all();
}

#[test]
fn what_aws_put_in_a_borrowed_vpc_stays() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    sandbox.strict(json!({"only": ["guardduty"]}));
    copy_of_firewall_manager(&sandbox, &theirs.vpc);
    sandbox.load(&theirs.manifest());
    sandbox.apply();
    let before = planted(&sandbox);
    assert_eq!(before.len(), 3);

    // Even from a subnet of ours.
    let output = sandbox.line(DELETE).fails();
    assert_says(
        &output.stderr,
        &["in use by VPC endpoint com.amazonaws.eu-west-1.guardduty-data (vpce-"],
    );
    assert_eq!(planted(&sandbox), before);
}

#[test]
fn what_aws_put_in_our_vpc_stays_for_as_long_as_that_does() {
    for kind in ["vpc", "subnet", "peering"] {
        let sandbox = private_cluster(&["guardduty"]);
        let vpc = sandbox.id_of("vpc", "");
        copy_of_firewall_manager(&sandbox, &vpc);
        let before = planted(&sandbox);
        match kind {
            "vpc" => sandbox.tag(&vpc, &[(CLUSTER_TAG, "shared")]),
            "subnet" => sandbox.tag(
                &sandbox.id_of(kind, "utility-eu-west-1a"),
                &[(CLUSTER_TAG, "shared")],
            ),
            _ => {
                let peer = sandbox.aws("ec2", "CreateVpc", json!({"CidrBlock": "10.9.0.0/16"}));
                let asked = json!({"VpcId": peer["Vpc"]["VpcId"], "PeerVpcId": vpc});
                let made = sandbox.aws("ec2", "CreateVpcPeeringConnection", asked);
                let id = &made["VpcPeeringConnection"]["VpcPeeringConnectionId"];
                sandbox.aws(
                    "ec2",
                    "AcceptVpcPeeringConnection",
                    json!({"VpcPeeringConnectionId": id}),
                );
            }
        }
        sandbox.line(DELETE).run();
        assert_eq!(planted(&sandbox), before, "{kind}");
        for billed in [
            "instance",
            "natgateway",
            "elastic-ip",
            "load-balancer",
            "volume",
        ] {
            assert_eq!(sandbox.resources(billed).len(), 0, "{kind}: {billed}");
        }
    }
}

#[test]
fn a_users_lookalikes_stay_and_are_each_named_once_and_keep_no_gateway() {
    let sandbox = private_cluster(&[]);
    let vpc = sandbox.id_of("vpc", "");
    let subnets = ["eu-west-1a", "eu-west-1b"].map(|name| sandbox.id_of("subnet", name));
    let shared = [GUARD_DUTYS[0], (CLUSTER_TAG, "shared")];
    let theirs = [
        endpoint(&sandbox, "guardduty-data", &subnets, &[]),
        endpoint(&sandbox, "guardduty-data", &subnets, &shared),
        endpoint(&sandbox, "sts", &subnets, &GUARD_DUTYS),
        group(
            &sandbox,
            &vpc,
            &format!("GuardDutyManagedSecurityGroup-{vpc}"),
            &[],
        ),
        group(&sandbox, &vpc, "telemetry", &GUARD_DUTYS),
        group(&sandbox, &vpc, "FMManagedSecurityGroupOfMine", &[]),
        group(
            &sandbox,
            &vpc,
            &format!("FMManagedSecurityGroup-my-sg-backup-{vpc}"),
            &[],
        ),
        copy_of_firewall_manager(&sandbox, &vpc),
    ];
    sandbox.tag(
        theirs.last().unwrap(),
        &[("kubernetes.io/cluster/other", "owned")],
    );
    let output = sandbox.line(DELETE).fails();
    let left = &ids(&sandbox, "vpc-endpoint") | &ids(&sandbox, "security-group");
    for id in &theirs {
        assert!(left.contains(id));
        for said in [&output.stdout, &output.stderr] {
            assert_eq!(said.matches(id.as_str()).count(), 1, "{id} in {said}");
        }
    }
    assert_says(
        &output.stderr,
        &[
            "security group telemetry (sg-",
            "VPC endpoint com.amazonaws.eu-west-1.sts (vpce-",
        ],
    );
    for billed in ["natgateway", "elastic-ip"] {
        assert_eq!(sandbox.resources(billed).len(), 0, "{billed}");
    }
}

#[test]
fn a_strangers_instance_keeps_its_own_gateway_and_its_monitoring_and_no_more() {
    let sandbox = private_cluster(&["guardduty"]);
    let before = planted(&sandbox);
    let settings = json!({"SecurityGroupIds": [sandbox.id_of("security-group", "nodes")], "IamInstanceProfile": {"Name": format!("nodes.{CLUSTER}")}});
    let instance = launch(&sandbox, &sandbox.id_of("subnet", "eu-west-1b"), settings);
    sandbox.tag(&instance, &[("Name", "billing")]);
    let its_gateway = sandbox.id_of("natgateway", "utility-eu-west-1b");

    let output = sandbox.line(DELETE).fails();
    assert_says(
        &output.stderr,
        &[&format!("in use by instance billing ({instance})")],
    );
    assert_eq!(output.stderr.matches(&instance).count(), 1, "{output}");
    assert_eq!(ids(&sandbox, "natgateway"), [its_gateway].into());
    assert_eq!(planted(&sandbox), before);

    sandbox.aws(
        "ec2",
        "TerminateInstances",
        json!({"InstanceIds": [instance]}),
    );
    sandbox.delete_all();
}

#[test]
fn groups_that_cannot_be_deleted_keep_only_what_they_need() {
    let sandbox = private_cluster(&[]);
    let name = format!("nodes-eu-west-1b.{CLUSTER}");
    sandbox.aws(
        "autoscaling",
        "DeleteAutoScalingGroup",
        json!({"AutoScalingGroupName": name, "ForceDelete": true}),
    );
    let needed = sandbox.id_of("natgateway", "utility-eu-west-1a");
    sandbox.faults(json!({"rules": [{"effect": "error", "action": "DeleteAutoScalingGroup", "code": "AccessDenied"}]}));
    assert_says(
        &sandbox.line(DELETE).fails().stderr,
        &["cannot delete auto-scaling-group"],
    );
    assert_eq!(ids(&sandbox, "natgateway"), [needed].into());
    // The control plane still runs.
    assert_eq!(sandbox.resources("load-balancer").len(), 1);
    sandbox.id_of("volume", "a.etcd-main");

    let name = format!("control-plane-eu-west-1a.masters.{CLUSTER}");
    sandbox.aws(
        "autoscaling",
        "DeleteAutoScalingGroup",
        json!({"AutoScalingGroupName": name, "ForceDelete": true}),
    );
    sandbox.line(DELETE).fails();
    assert_eq!(sandbox.resources("load-balancer").len(), 0);
    assert_eq!(sandbox.resources("natgateway").len(), 1);
    sandbox.faults(json!({}));
    sandbox.delete_all();
}

#[test]
fn an_egress_only_gateway_is_named() {
    let sandbox = applied("minimal");
    let vpc = json!({"VpcId": sandbox.id_of("vpc", "")});
    let made = sandbox.aws("ec2", "CreateEgressOnlyInternetGateway", vpc);
    let id = text(&made["EgressOnlyInternetGateway"]["EgressOnlyInternetGatewayId"]);
    assert_says(
        &sandbox.line("delete cluster").ok().stdout,
        &[&format!("in use by egress-only internet gateway {id}")],
    );
}
