//! The lock, and an apply that is told to stop.

use super::scenarios::PLAIN;
use super::*;

#[test]
fn of_two_applies_one_is_refused_and_told_who_holds_the_lock() {
    let sandbox = PLAIN.ready();
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "CreateSubnet"}]}));
    let mut first = sandbox.line(APPLY).env("USER", "first-operator").spawn();
    assert!(sandbox.hangs(&mut first));
    for command in [APPLY, DELETE] {
        assert_says(
            &sandbox.line(command).fails().stderr,
            &["first-operator", "update cluster"],
        );
    }
    sandbox.line("update cluster").ok();
    sandbox.faults(json!({}));
    assert_eq!(first.wait().code, Some(0));
    assert_same(&PLAIN.clean().created, &sandbox.anonymous_snapshot());
}

#[test]
fn an_interrupt_frees_the_lock_and_says_what_is_left() {
    let sandbox = PLAIN.ready();
    sandbox.faults(json!({"pending_ms": 4000}));
    let mut apply = sandbox.line(APPLY).spawn();
    assert!(apply.wait_until(|| {
        sandbox
            .writes()
            .contains(&"ec2:CreateNatGateway".to_owned())
    }));
    apply.signal("INT");
    let output = apply.wait();
    assert_eq!(output.code, Some(1), "{output}");
    assert_says(
        &output.stderr,
        &[
            "interrupted",
            "Not done",
            "create nat-gateway",
            "create auto-scaling-group nodes",
        ],
    );
    assert!(!sandbox.is_locked());
    sandbox.faults(json!({}));
    sandbox.apply();
    assert_same(&PLAIN.clean().created, &sandbox.anonymous_snapshot());
}

#[test]
fn an_interrupt_lets_a_call_in_flight_end() {
    let sandbox = PLAIN.ready();
    sandbox.faults(json!({"latency_ms": 1000}));
    let mut apply = sandbox.line(APPLY).spawn();
    assert!(apply.wait_until(|| sandbox.writes().contains(&"ec2:AllocateAddress".to_owned())));
    apply.signal("INT");
    assert_says(
        &apply.wait().stderr,
        &["created elastic-ip", "interrupted", "create nat-gateway"],
    );
}

#[test]
fn an_interrupted_delete_keeps_the_state_and_says_what_is_left() {
    let sandbox = PLAIN.ready();
    sandbox.line(APPLY).ok();
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "DeleteLoadBalancer"}]}));
    let mut delete = sandbox.line(DELETE).spawn();
    assert!(sandbox.hangs(&mut delete));
    delete.signal("INT");
    sandbox.faults(json!({}));
    assert_says(
        &delete.wait().stderr,
        &["interrupted", "Not done", "delete vpc"],
    );
    assert!(!sandbox.is_locked());
    PLAIN.delete(&sandbox);
}

#[test]
fn an_apply_that_loses_its_lock_stops() {
    let sandbox = PLAIN.ready();
    sandbox.faults(json!({"pending_ms": 600_000}));
    let mut apply = sandbox.line(APPLY).spawn();
    assert!(apply.wait_until(|| {
        sandbox
            .writes()
            .contains(&"ec2:CreateNatGateway".to_owned())
    }));
    sandbox.line("unlock cluster --yes").ok();
    let output = apply.wait();
    assert_eq!(output.code, Some(1), "{output}");
    assert_says(&output.stderr, &["lock", "Not done"]);
}

#[test]
fn a_signal_between_the_plan_and_the_apply_stops_the_apply() {
    let sandbox = PLAIN.ready();
    sandbox.faults(
        json!({"rules": [{"effect": "hang", "action": "PutObject", "key": "*/clusters/*"}]}),
    );
    let mut apply = sandbox.line(APPLY).spawn();
    assert!(sandbox.hangs(&mut apply));
    apply.signal("TERM");
    sandbox.faults(json!({}));
    let output = apply.wait();
    assert_eq!(output.code, Some(1), "{output}");
    assert_says(&output.stderr, &["error: terminated", "create vpc"]);
    assert_eq!(
        BTreeSet::from_iter(sandbox.writes()),
        ["s3:PutObject", "s3:DeleteObject"]
            .map(str::to_owned)
            .into()
    );
    assert!(!sandbox.is_locked());
}

#[test]
fn a_second_signal_does_not_wait_for_a_call_that_hangs() {
    let sandbox = PLAIN.ready();
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "CreateSubnet"}]}));
    let mut apply = sandbox.line(APPLY).spawn();
    assert!(sandbox.hangs(&mut apply));
    apply.signal("INT");
    apply.signal("TERM");
    assert_says(
        &apply.wait().stderr,
        &["hint: run the same command again to finish"],
    );
    assert!(!sandbox.is_locked());
    sandbox.faults(json!({}));
    sandbox.apply();
    assert_same(&PLAIN.clean().created, &sandbox.anonymous_snapshot());
}

#[test]
fn a_second_signal_does_not_wait_for_a_state_store_that_hangs() {
    // One signal alone ends a read, and the second then finds the lock's release under way.
    for action in ["CreateSubnet", "DescribeVpcs"] {
        let sandbox = PLAIN.ready();
        sandbox.faults(json!({"rules": [{"effect": "hang_after", "action": action}]}));
        let mut apply = sandbox.line(APPLY).spawn();
        assert!(sandbox.hangs(&mut apply));
        let releases = || {
            let log = sandbox.log();
            log.iter()
                .filter(|call| call.action == "DeleteObject")
                .count()
        };
        apply.signal("INT");
        assert!(apply.wait_until(|| action == "CreateSubnet" || releases() > 0));
        apply.signal("TERM");
        let output = apply.wait();
        assert_eq!(output.code, Some(1), "{output}");
        assert_says(&output.stderr, &["the lock stays until", "does not answer"]);
        assert_eq!(releases(), 1, "it waited for an attempt to time out");
        sandbox.faults(json!({}));
        assert_says(&sandbox.line(APPLY).ok().stderr, &["took over the lock"]);
    }
}
