//! An AWS that is slow, throttled, eventually consistent or unhelpful.

use std::sync::LazyLock;

use super::*;

/// Private subnets, so that NAT gateways take part, in one zone, so that runs are short.
pub(super) fn private_cluster() -> String {
    example("minimal").replace(
        "type: Public }\n  api",
        "type: Private }\n    - { name: utility-a, zone: eu-west-1a, type: Utility }\n  api",
    )
}

/// The same after an edit that creates, updates and deletes.
pub(super) fn edited_cluster() -> String {
    let moved = private_cluster()
        .replace("203.0.113.0/24", "198.51.100.0/24")
        .replace("name: nodes", "name: workers");
    moved
        .replace("type: Private }", "type: Private, hostnameType: ip-name }")
        .replacen(
            "spec:\n",
            "spec:\n  additionalNetworkCIDRs: [172.21.0.0/16]\n  cloudLabels: { team: web }\n",
            1,
        )
}

pub(super) fn edit() -> String {
    format!("{APPLY} --prune -f edited.yaml")
}

pub(super) fn ready() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.load(&private_cluster());
    sandbox.write("edited.yaml", edited_cluster());
    sandbox
}

/// The account after a create, and after the edit, with no fault.
pub(super) static CLEAN: LazyLock<[Value; 2]> = LazyLock::new(|| {
    let sandbox = ready();
    [APPLY, &edit()].map(|command| {
        sandbox.line(command).ok();
        sandbox.anonymous_snapshot()
    })
});

/// Creates, edits and deletes under these faults, each time with the result of a clean run.
fn survives(faults: Value) {
    let sandbox = ready();
    for (command, clean) in [APPLY, &edit()].into_iter().zip(&*CLEAN) {
        sandbox.faults(faults.clone());
        sandbox.line(command).ok();
        sandbox.assert_settled();
        assert_same(clean, &sandbox.anonymous_snapshot());
    }
    sandbox.faults(faults);
    sandbox.delete_all();
}

#[test]
fn the_reply_to_each_kind_of_write_is_lost_once() {
    let probe = ready();
    for command in [APPLY, &edit(), DELETE] {
        probe.line(command).ok();
    }
    let writes: BTreeSet<String> = probe.writes().into_iter().collect();
    assert!(
        [
            "ec2:CreateVpc",
            "ec2:CreateInternetGateway",
            "ec2:AllocateAddress"
        ]
        .iter()
        .all(|write| writes.contains(*write))
    );
    let mut rules: Vec<Value> = ["*/clusters/*", "*/config/keys", "*lock*"]
        .map(|key| json!({"effect": "lose_reply", "action": "PutObject", "key": key}))
        .into();
    rules.extend(
        writes
            .iter()
            .map(|action| json!({"effect": "lose_reply", "action": action})),
    );
    survives(json!({"rules": rules}));
    survives(json!({"rules": rules, "invisible_ms": 1500}));
}

#[test]
fn a_create_that_fails_inside_aws_is_tried_again() {
    let rules = ["CreateVpc", "CreateInternetGateway", "AllocateAddress"].map(|action| json!({"effect": "error", "action": action, "code": "InternalError", "status": 500, "times": 1}));
    survives(json!({"rules": rules}));
}

#[test]
fn new_things_are_invisible_then_pending_and_deleted_ones_linger() {
    survives(json!({"invisible_ms": 2000, "pending_ms": 2500, "linger_ms": 1500}));
}

#[test]
fn three_calls_in_ten_are_throttled() {
    survives(json!({"seed": 1, "throttle_share": 0.3, "token_buckets": true}));
}

#[test]
fn long_throttling_does_not_use_up_the_retries() {
    let sandbox = ready();
    sandbox.line(APPLY).ok();
    sandbox.plan();
    let mut reads: BTreeSet<String> = sandbox.log().iter().map(|request| request.name()).collect();
    reads.retain(|read| read.starts_with("ec2:"));
    // The SDK's own quota is a hundred retries.
    assert!(reads.len() * 8 > 100);
    let throttle = |read| json!({"effect": "error", "action": read, "code": "RequestLimitExceeded", "times": 8});
    sandbox.faults(json!({"rules": Vec::from_iter(reads.iter().map(throttle))}));
    sandbox.assert_settled();
}

#[test]
fn pages_are_small_lists_shuffled_and_policies_reformatted() {
    survives(json!({"seed": 2, "page_size": 1, "shuffle": true, "reformat_policies": true}));
}

#[test]
fn a_crowd_and_a_neighbour_with_a_longer_name_are_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.crowd(5000);
    sandbox
        .line(&format!("{APPLY} -f -"))
        .stdin(private_cluster().replace(CLUSTER, &format!("{CLUSTER}.au")))
        .ok();
    let before = sandbox.snapshot();
    sandbox.load(&private_cluster());
    sandbox.apply();
    sandbox.line(DELETE).ok();
    assert_same(&before, &sandbox.snapshot());
}

#[test]
fn a_failed_nat_gateway_is_reported_and_replaced_by_the_next_run() {
    let sandbox = ready();
    sandbox.faults(json!({"failed_nat_gateways": 1}));
    assert_says(
        &sandbox.line(APPLY).fails().stderr,
        &[
            "cannot create nat-gateway",
            "is failed",
            "Not done",
            "create auto-scaling-group nodes",
        ],
    );
    sandbox.apply();
    assert_same(&CLEAN[0], &sandbox.anonymous_snapshot());
}

/// As AWS does when it may not use the volume's key.
#[test]
fn a_new_volume_that_aws_drops_is_not_taken_for_lost_data() {
    let sandbox = ready();
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "DescribeVolumes", "after": "CreateVolume"}]}));
    let mut apply = sandbox.line(APPLY).spawn();
    assert!(sandbox.hangs(&mut apply));
    sandbox.aws(
        "ec2",
        "DeleteVolume",
        json!({"VolumeId": sandbox.id_of("volume", "a.etcd-main")}),
    );
    sandbox.faults(json!({}));
    assert_says(
        &apply.wait().stderr,
        &["cannot create etcd-volume", "KMS key"],
    );
    sandbox.apply();
    assert_same(&CLEAN[0], &sandbox.anonymous_snapshot());
}

#[test]
fn a_denied_read_is_never_taken_for_absence() {
    let sandbox = Sandbox::with_local_state();
    sandbox.load(&private_cluster());
    sandbox.line(APPLY).ok();
    for (dry_run, command) in [("update cluster", APPLY), ("delete cluster", DELETE)] {
        sandbox.clear_log();
        sandbox.line(dry_run).ok();
        let reads: BTreeSet<(String, String)> = sandbox
            .log()
            .iter()
            .map(|request| (request.name(), request.iam_action.clone()))
            .collect();
        for (call, action) in reads {
            sandbox.faults(json!({"rules": [{"effect": "error", "action": call, "code": "AccessDenied", "status": 403}]}));
            assert_says(
                &sandbox.line(command).fails().stderr,
                &[&action, "AccessDenied"],
            );
            assert_eq!(sandbox.writes(), [""; 0], "{call}");
        }
        sandbox.faults(json!({}));
    }
}

#[test]
fn a_quota_error_fails_at_once_and_names_the_quota() {
    let sandbox = ready();
    sandbox.faults(json!({"rules": [{"effect": "error", "action": "CreateVpc", "code": "VpcLimitExceeded", "message": "The maximum number of VPCs has been reached."}]}));
    let stderr = sandbox.line(APPLY).fails().stderr;
    assert_says(
        &stderr,
        &[
            "cannot create vpc demo.example.com: ec2:CreateVpc: VpcLimitExceeded: The maximum number of VPCs has been reached.",
            "quota of VPCs per region",
        ],
    );
    assert_eq!(
        sandbox
            .writes()
            .iter()
            .filter(|write| *write == "ec2:CreateVpc")
            .count(),
        1
    );
    sandbox.delete_all();
}

#[test]
fn something_misnamed_in_the_spec_is_not_waited_for() {
    let sandbox = ready();
    sandbox.change(
        "cluster",
        &[&format!(
            "spec.externalPolicies.node=arn:aws:iam::{}:policy/misspelt",
            sandbox.account
        )],
    );
    assert_says(
        &sandbox.line(APPLY).fails().stderr,
        &[
            "cannot create iam-role nodes",
            "iam:AttachRolePolicy",
            "misspelt",
        ],
    );
    assert_eq!(
        sandbox
            .writes()
            .iter()
            .filter(|write| *write == "iam:AttachRolePolicy")
            .count(),
        1
    );
}

#[test]
fn a_role_of_our_name_that_is_not_ours_is_never_taken_over() {
    let sandbox = ready();
    let trust = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}]});
    sandbox.aws("iam", "CreateRole", json!({"RoleName": format!("nodes.{CLUSTER}"), "AssumeRolePolicyDocument": trust.to_string()}));
    let theirs = sandbox.snapshot()["role"].take();
    assert_says(
        &sandbox.line(APPLY).fails().stderr,
        &["iam-role nodes.demo.example.com", "never takes over"],
    );
    sandbox.line(DELETE).ok();
    assert_same(&theirs, &sandbox.snapshot()["role"]);
}

#[test]
fn a_hung_connection_times_out_and_is_tried_again() {
    let sandbox = ready();
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "DescribeRouteTables"}]}));
    assert_says(
        &sandbox.line("update cluster").ok().stdout,
        &["+ route-table"],
    );
    assert!(sandbox.log().iter().any(|request| request.fault.is_some()));
}

#[test]
fn errors_that_aws_gives_in_passing_leak_nothing() {
    let once =
        |action, code| json!({"effect": "error", "action": action, "code": code, "times": 1});
    survives(json!({"rules": [
        once("ReleaseAddress", "InvalidNetworkInterfaceID.NotFound"),
        once("RevokeSecurityGroupIngress", "InvalidSecurityGroupRuleId.NotFound"),
        once("DescribeVpcAttribute", "InvalidVpcID.NotFound"),
        once("CreateAutoScalingGroup", "ServiceLinkedRoleFailure"),
    ]}));
}
