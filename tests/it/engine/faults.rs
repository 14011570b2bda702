//! An AWS that is slow, throttled, eventually consistent or unhelpful.

use super::scenarios::{FEATURED, PLAIN, Scenario, edit, private_cluster};
use super::*;
use crate::sandbox::Request;

/// Creates, edits and deletes under these faults, each time with the result of a clean run.
fn survives(scenario: &Scenario, faults: Value) -> Vec<Request> {
    let (sandbox, clean) = (scenario.ready(), scenario.clean());
    for (command, clean) in [(APPLY, &clean.created), (&edit(), &clean.edited)] {
        sandbox.faults(faults.clone());
        sandbox.line(command).ok();
        sandbox.assert_settled();
        // An apply does not wait for instances to boot.
        let is_pending = |instance: &Value| instance["State"]["Name"] == "pending";
        while sandbox.resources("instance").iter().any(is_pending) {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        assert_same(clean, &sandbox.anonymous_snapshot());
    }
    sandbox.faults(faults);
    scenario.delete(&sandbox);
    sandbox.log()
}

/// `among` are writes that the scenario must make.
fn survives_lost_replies(scenario: &Scenario, among: &str) {
    let writes = &scenario.clean().writes;
    for write in among.split(' ') {
        assert!(writes.contains(write), "{write} is not among {writes:?}");
    }
    let objects = ["*/clusters/*", "*/config/keys", "*lock*"]
        .map(|key| json!({"effect": "lose_reply", "action": "PutObject", "key": key}));
    let calls = writes
        .iter()
        .map(|action| json!({"effect": "lose_reply", "action": action}));
    let rules = Vec::from_iter(objects.into_iter().chain(calls));
    for delay in [0, 1500] {
        let log = survives(
            scenario,
            json!({"rules": rules, "invisible_ms": delay, "pending_ms": delay}),
        );
        let lost = log.iter().filter(|request| request.fault.is_some());
        assert_eq!(*writes, lost.map(Request::name).collect());
    }
}

#[test]
fn the_reply_to_each_write_of_a_network_is_lost_once() {
    survives_lost_replies(
        &PLAIN,
        "ec2:CreateVpc ec2:CreateInternetGateway ec2:AllocateAddress",
    );
}

#[test]
fn the_reply_to_each_write_of_the_features_is_lost_once() {
    survives_lost_replies(
        &FEATURED,
        "ec2:ModifyVolume ec2:ReplaceRoute ec2:ImportKeyPair autoscaling:DetachLoadBalancers autoscaling:DetachLoadBalancerTargetGroups autoscaling:PutLifecycleHook autoscaling:DeleteWarmPool route53:ChangeResourceRecordSets iam:CreateOpenIDConnectProvider sqs:CreateQueue events:PutRule s3:CreateBucket",
    );
}

#[test]
fn a_lost_reply_and_then_more_throttling_than_the_sdk_bears_makes_no_twin() {
    let sandbox = PLAIN.ready();
    let rules = ["CreateVolume", "CreateRouteTable"].map(|action| [
        json!({"effect": "lose_reply", "action": action}),
        json!({"effect": "error", "action": action, "code": "RequestLimitExceeded", "times": 30}),
    ]);
    sandbox.faults(json!({"rules": rules.concat()}));
    sandbox.apply();
    assert_same(&PLAIN.clean().created, &sandbox.anonymous_snapshot());
}

#[test]
fn a_volume_that_is_busy_with_another_change_is_not_reported_as_updated() {
    let sandbox = applied("minimal");
    sandbox.aws(
        "ec2",
        "ModifyVolume",
        json!({"VolumeId": sandbox.id_of("volume", "a.etcd-main"), "Size": 25}),
    );
    sandbox.change(
        "cluster",
        &["spec.etcdClusters[0].etcdMembers[0].volumeSize=30"],
    );
    sandbox.faults(json!({"pending_ms": 600_000}));
    assert_says(
        &sandbox.line(APPLY).fails().stderr,
        &["cannot update etcd-volume", "still under way"],
    );
}

#[test]
fn a_create_that_fails_inside_aws_is_tried_again() {
    let rules = ["CreateVpc", "CreateInternetGateway", "AllocateAddress"].map(|action| json!({"effect": "error", "action": action, "code": "InternalError", "status": 500, "times": 1}));
    survives(&PLAIN, json!({"rules": rules}));
}

#[test]
fn new_things_are_invisible_then_pending_and_deleted_ones_linger() {
    for scenario in [&PLAIN, &FEATURED] {
        let log = survives(
            scenario,
            json!({"invisible_ms": 2000, "pending_ms": 2500, "linger_ms": 1500}),
        );
        assert!(
            log.iter()
                .any(|request| request.write && request.error.is_some())
        );
    }
}

#[test]
fn three_calls_in_ten_are_throttled() {
    for scenario in [&PLAIN, &FEATURED] {
        let log = survives(
            scenario,
            json!({"seed": 1, "throttle_share": 0.3, "token_buckets": true}),
        );
        let throttled = log
            .iter()
            .filter(|request| request.error.as_deref() == Some("RequestLimitExceeded"));
        assert!(throttled.count() > 50);
    }
}

#[test]
fn long_throttling_does_not_use_up_the_retries() {
    let sandbox = PLAIN.ready();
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
    for scenario in [&PLAIN, &FEATURED] {
        let log = survives(
            scenario,
            json!({"seed": 2, "page_size": 1, "shuffle": true, "reformat_policies": true}),
        );
        assert!(
            log.iter()
                .any(|request| request.params["NextToken"].is_string())
        );
    }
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
    let sandbox = PLAIN.ready();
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
    assert_same(&PLAIN.clean().created, &sandbox.anonymous_snapshot());
    PLAIN.delete(&sandbox);
}

/// As AWS does when it may not use the volume's key.
#[test]
fn a_new_volume_that_aws_drops_is_not_taken_for_lost_data() {
    let sandbox = PLAIN.ready();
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
    assert_same(&PLAIN.clean().created, &sandbox.anonymous_snapshot());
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
fn a_read_that_keeps_failing_is_never_taken_for_absence() {
    let sandbox = PLAIN.ready();
    sandbox.line(APPLY).ok();
    sandbox.faults(json!({"rules": [{"effect": "error", "action": "DescribeNatGateways"}]}));
    sandbox.refuses(APPLY, &["ec2:DescribeNatGateways", "InternalError"]);
}

#[test]
fn a_delete_tries_every_kind_of_read_before_its_first_write() {
    for scenario in [&PLAIN, &FEATURED] {
        let sandbox = scenario.ready();
        sandbox.line(APPLY).ok();
        let [previewed, made] = ["delete cluster", DELETE].map(|command| {
            sandbox.clear_log();
            sandbox.line(command).ok();
            let reads = sandbox.log().into_iter().filter(|request| !request.write);
            BTreeSet::from_iter(reads.map(|request| request.iam_action))
        });
        assert_eq!(previewed, made);
    }
}

#[test]
fn a_quota_error_fails_at_once_and_names_the_quota() {
    let sandbox = PLAIN.ready();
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
    let sandbox = PLAIN.ready();
    sandbox.change(
        "cluster",
        &[&format!(
            "spec.externalPolicies.node=arn:aws:iam::{}:policy/misspelt",
            sandbox.account
        )],
    );
    let unchecked = json!({"effect": "error", "action": "GetPolicy", "code": "AccessDenied"});
    sandbox.faults(json!({"rules": [unchecked]}));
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
    let sandbox = PLAIN.ready();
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
    let sandbox = PLAIN.ready();
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "DescribeRouteTables"}]}));
    assert_says(
        &sandbox.line("update cluster").ok().stdout,
        &["+ route-table"],
    );
    assert!(sandbox.log().iter().any(|request| request.fault.is_some()));
}

#[test]
fn a_hung_write_times_out_and_is_made_once() {
    let sandbox = PLAIN.ready();
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "CreateVpc"}]}));
    sandbox.apply();
    assert!(sandbox.log().iter().any(|request| request.fault.is_some()));
    assert_same(&PLAIN.clean().created, &sandbox.anonymous_snapshot());
}

#[test]
fn the_state_bucket_can_be_in_another_region() {
    let mut sandbox = Sandbox::in_region("us-west-2");
    sandbox.region = crate::sandbox::REGION.to_owned();
    sandbox.load(&example("minimal"));
    sandbox.apply();
    let template = sandbox.ours("launch-template", "nodes").1;
    assert_says(
        &text(&template["LaunchTemplateData"]["UserData"]),
        &["us-west-2"],
    );
    sandbox.delete_all();
}

#[test]
fn errors_that_aws_gives_in_passing_leak_nothing() {
    let once =
        |action, code| json!({"effect": "error", "action": action, "code": code, "times": 1});
    survives(
        &PLAIN,
        json!({"rules": [
            once("ReleaseAddress", "InvalidNetworkInterfaceID.NotFound"),
            once("RevokeSecurityGroupIngress", "InvalidSecurityGroupRuleId.NotFound"),
            once("DescribeVpcAttribute", "InvalidVpcID.NotFound"),
            once("CreateAutoScalingGroup", "ServiceLinkedRoleFailure"),
        ]}),
    );
}
