//! IP names and resource names.

use super::*;

fn setting(subnet: &Value) -> String {
    text(&subnet["PrivateDnsNameOptionsOnLaunch"]["HostnameType"])
}

/// The first word of each instance's private name.
fn kinds_of_name(sandbox: &Sandbox, group: &str) -> Vec<String> {
    let mut kinds: Vec<String> = sandbox
        .instances_of(group)
        .iter()
        .map(|instance| {
            text(&instance["PrivateDnsName"])
                .split('-')
                .next()
                .unwrap()
                .to_owned()
        })
        .collect();
    kinds.sort();
    kinds
}

#[test]
fn each_subnet_has_its_type_before_the_first_launch_and_gets_it_back_after_drift() {
    let sandbox = applied("hostnames");
    assert_eq!(kinds_of_name(&sandbox, "nodes"), ["i", "ip"]);
    assert_eq!(kinds_of_name(&sandbox, "control-plane"), ["i"]);

    let subnet = sandbox.id_of("subnet", "a");
    sandbox.aws(
        "ec2",
        "ModifySubnetAttribute",
        json!({"SubnetId": subnet, "PrivateDnsHostnameTypeOnLaunch": "ip-name"}),
    );
    let plan = sandbox.plan();
    assert_eq!(changes(&plan), ["update subnet a"]);
    assert_eq!(plan["nodes"], json!([]));
    sandbox.apply();
    assert_eq!(setting(&sandbox.ours("subnet", "a").1), "resource-name");
}

#[test]
fn a_changed_type_rolls_only_the_instances_in_that_subnet() {
    let sandbox = stored("hostnames");
    sandbox.change(
        "ig nodes",
        &["spec.mixedInstancesPolicy.instances=m5.large,m6i.large"],
    );
    sandbox.apply();
    sandbox.change("cluster", &["spec.subnets[1].hostnameType=resource-name"]);
    let nodes = sandbox.plan()["nodes"].take();
    assert_eq!(nodes.as_array().unwrap().len(), 1);
    assert_eq!(
        (
            &nodes[0]["group"],
            &nodes[0]["stale"],
            &nodes[0]["instances"]
        ),
        (&json!("nodes"), &json!(1), &json!(2))
    );
    assert_eq!(
        nodes[0]["reasons"],
        json!(["hostnameType ip-name -> resource-name"])
    );

    sandbox.apply();
    assert_eq!(sandbox.plan()["nodes"], nodes);
    sandbox.replace_instances("nodes");
    assert_eq!(kinds_of_name(&sandbox, "nodes"), ["i", "i"]);
    assert_eq!(sandbox.plan()["nodes"], json!([]));
}

#[test]
fn the_kops_switch_flips_our_subnets_and_no_borrowed_one() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    sandbox.aws(
        "ec2",
        "ModifySubnetAttribute",
        json!({"SubnetId": theirs.public, "PrivateDnsHostnameTypeOnLaunch": "resource-name"}),
    );
    sandbox.load(&theirs.manifest());
    sandbox.apply();
    sandbox.change("cluster", &["spec.cloudConfig.useIPBasedNodeNames=true"]);
    assert_eq!(changes(&sandbox.plan()), ["update subnet a"]);
    sandbox.apply();
    assert_eq!(setting(&sandbox.ours("subnet", "a").1), "ip-name");
    assert_eq!(
        setting(&sandbox.snapshot()["subnet"][&theirs.public]),
        "resource-name"
    );
}

#[test]
fn in_a_borrowed_subnet_the_launch_template_carries_the_type() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    sandbox.load(&theirs.all_borrowed());
    sandbox.apply();
    assert_eq!(kinds_of_name(&sandbox, "nodes"), ["ip", "ip"]);

    sandbox.change("cluster", &["spec.subnets[1].hostnameType=resource-name"]);
    assert_eq!(
        changes(&sandbox.plan()),
        [
            "update launch-template control-plane.masters",
            "update launch-template nodes"
        ]
    );
    sandbox.apply();
    sandbox.replace_instances("nodes");
    assert_eq!(kinds_of_name(&sandbox, "nodes"), ["i", "i"]);
    assert_eq!(
        setting(&sandbox.snapshot()["subnet"][&theirs.private]),
        "ip-name"
    );
}

#[test]
fn a_released_subnet_keeps_its_type_and_a_group_cannot_carry_two() {
    let sandbox = applied("hostnames");
    sandbox.tag(&sandbox.id_of("subnet", "a"), &[(CLUSTER_TAG, "shared")]);
    sandbox.change(
        "cluster",
        &[
            "spec.subnets[0].hostnameType=ip-name",
            "spec.subnets[1].hostnameType=resource-name",
        ],
    );
    sandbox.refuses(
        APPLY,
        &[
            "instance group nodes",
            "subnet a is not ours to change",
            "subnet b has resource-name",
        ],
    );

    sandbox.change("cluster", &["spec.subnets[1].hostnameType=ip-name"]);
    assert_says(
        &sandbox.apply().stdout,
        &["is released, so it stays as it is: hostnameType is resource-name, not ip-name"],
    );
    sandbox.replace_instances("nodes");
    assert_eq!(kinds_of_name(&sandbox, "nodes"), ["ip", "ip"]);
    assert_eq!(setting(&sandbox.ours("subnet", "a").1), "resource-name");
}
