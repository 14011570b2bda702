//! What Kubernetes made in a borrowed VPC that another cluster of the same name uses, or used.

use super::teardown::{cluster_id, ids, kept_by_delete, launch};
use super::*;

const KINDS: [&str; 5] = [
    "classic-load-balancer",
    "load-balancer",
    "target-group",
    "security-group",
    "network-interface",
];

fn owned(kind: &str) -> Value {
    json!([{"ResourceType": kind, "Tags": tag_list(&[(CLUSTER_TAG, "owned")])}])
}

/// A Classic load balancer with its security group, and a network one with its target group.
fn services(sandbox: &Sandbox, network: &TheirNetwork, name: &str) {
    let (vpc, subnets) = (&network.vpc, [&network.public]);
    let tags = tag_list(&[(CLUSTER_TAG, "owned")]);
    let group = json!({"GroupName": format!("{name}-group"), "Description": "Service", "VpcId": vpc, "TagSpecifications": owned("security-group")});
    let group = sandbox.aws("ec2", "CreateSecurityGroup", group)["GroupId"].take();
    let listeners = json!([{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}]);
    sandbox.aws("elb", "CreateLoadBalancer", json!({"LoadBalancerName": format!("{name}-classic"), "Listeners": listeners, "Subnets": subnets, "SecurityGroups": [group], "Tags": tags}));
    let targets = json!({"Name": format!("{name}-targets"), "Protocol": "TCP", "Port": 80, "VpcId": vpc, "Tags": tags});
    let targets =
        sandbox.aws("elbv2", "CreateTargetGroup", targets)["TargetGroups"][0]["TargetGroupArn"]
            .take();
    let balancer = json!({"Name": format!("{name}-network"), "Type": "network", "Subnets": subnets, "Tags": tags});
    let balancer =
        sandbox.aws("elbv2", "CreateLoadBalancer", balancer)["LoadBalancers"][0]["LoadBalancerArn"]
            .take();
    sandbox.aws("elbv2", "CreateListener", json!({"LoadBalancerArn": balancer, "Protocol": "TCP", "Port": 80, "DefaultActions": [{"Type": "forward", "TargetGroupArn": targets}]}));
}

fn pod_interface(sandbox: &Sandbox, subnet: &str, groups: &[String]) -> String {
    let interface = json!({"SubnetId": subnet, "Groups": groups, "TagSpecifications": owned("network-interface")});
    text(
        &sandbox.aws("ec2", "CreateNetworkInterface", interface)["NetworkInterface"]["NetworkInterfaceId"],
    )
}

fn account() -> (Sandbox, TheirNetwork) {
    let sandbox = Sandbox::new();
    let network = TheirNetwork::new(&sandbox);
    (sandbox, network)
}

#[test]
fn what_an_earlier_cluster_left_stays_and_ours_goes() {
    let (sandbox, network) = account();
    services(&sandbox, &network, "earlier");
    let interface = pod_interface(&sandbox, &network.private, &[]);
    // IAM dates a role to the second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let before = sandbox.snapshot();
    sandbox.load(&network.all_borrowed());
    sandbox.apply();
    services(&sandbox, &network, "ours");
    pod_interface(
        &sandbox,
        &network.private,
        &[sandbox.id_of("security-group", "nodes")],
    );

    let kept = kept_by_delete(&sandbox, "");
    assert_eq!(kept.len(), 5, "{kept:?}");
    for name in ["earlier-classic", "earlier-network"] {
        assert_eq!(kept[name], "it is older than this cluster");
    }
    for name in ["earlier-group", "earlier-targets", &interface] {
        assert_says(&kept[name], &["only the cluster's name"]);
    }
    sandbox.line(DELETE).ok();
    assert_same(&before, &sandbox.snapshot());
}

#[test]
fn a_rerun_still_knows_what_is_ours() {
    for action in [
        "DeleteLoadBalancer",
        "DeleteSecurityGroup",
        "DeleteTargetGroup",
    ] {
        let (sandbox, network) = account();
        let before = sandbox.snapshot();
        sandbox.load(&network.all_borrowed());
        sandbox.apply();
        services(&sandbox, &network, "ours");
        // All else that can go, goes.
        sandbox.faults(
            json!({"rules": [{"effect": "error", "action": action, "code": "AccessDenied"}]}),
        );
        sandbox.line(DELETE).fails();
        sandbox.faults(json!({}));
        sandbox.line(DELETE).ok();
        assert_same(&before, &sandbox.snapshot());
    }
}

#[test]
fn beside_a_live_namesake_only_what_has_our_id_goes() {
    let (sandbox, network) = account();
    let all = || {
        KINDS
            .into_iter()
            .flat_map(|kind| ids(&sandbox, kind))
            .collect::<BTreeSet<_>>()
    };
    let mut theirs = all();
    sandbox.load(&network.all_borrowed());
    sandbox.apply();
    let ours = all();
    let node = launch(
        &sandbox,
        &network.private,
        json!({"TagSpecifications": owned("instance")}),
    );
    services(&sandbox, &network, "theirs");
    theirs.extend(&all() - &ours);
    let proven = pod_interface(&sandbox, &network.private, &[]);
    sandbox.tag(&proven, &[("kedger.io/made-for", &cluster_id(&sandbox))]);

    let kept = kept_by_delete(&sandbox, "");
    assert_eq!(kept.len(), 4, "{kept:?}");
    kept.values()
        .for_each(|reason| assert_says(reason, &[&node]));

    // What the preview kept stays, though its reason goes before the second listing.
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "DeleteAutoScalingGroup"}]}));
    let mut delete = sandbox.line(DELETE).spawn();
    assert!(sandbox.hangs(&mut delete));
    sandbox.aws("ec2", "TerminateInstances", json!({"InstanceIds": [node]}));
    let without_its_interface = &theirs & &all();
    assert_eq!(without_its_interface.len(), theirs.len() - 1);
    let theirs = without_its_interface;
    sandbox.faults(json!({}));
    assert_eq!(delete.wait().code, Some(0));
    assert_eq!(all(), theirs);
}

#[test]
fn what_the_spec_names_stays_though_it_is_tagged_as_kubernetes_would() {
    let (sandbox, network) = account();
    sandbox.load(&network.all_borrowed());
    sandbox.apply();
    services(&sandbox, &network, "named");
    let groups = sandbox.snapshot()["security-group"].take();
    let mut groups = groups.as_object().unwrap().iter();
    let (group, _) = groups
        .find(|(_, it)| it["GroupName"] == "named-group")
        .unwrap();
    let deleted = || changes(&sandbox.line("delete cluster -o json").ok().json()).join("\n");
    assert_says(&deleted(), &["named-group", "named-classic"]);

    sandbox.change(
        "cluster",
        &[&format!("spec.cloudConfig.elbSecurityGroup={group}")],
    );
    assert!(!deleted().contains("named-group"));
    sandbox.change(
        "ig nodes",
        &["spec.externalLoadBalancers[0].loadBalancerName=named-classic"],
    );
    sandbox.line(DELETE).ok();
    assert!(ids(&sandbox, "security-group").contains(group));
    assert_eq!(sandbox.resources("classic-load-balancer").len(), 1);
    assert_eq!(sandbox.resources("load-balancer").len(), 0);
}
