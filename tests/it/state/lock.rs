//! The lock, between real applies.

use super::*;
use crate::sandbox::{Running, STATE_BUCKET};

const LOCK_KEY: &str = "_kedger/locks/demo.example.com.json";

/// An apply by `ana` that holds the lock and waits for AWS.
fn stuck_apply(sandbox: &Sandbox) -> Running {
    sandbox.faults(json!({"rules": [{"effect": "hang", "action": "DescribeVpcs"}]}));
    let mut apply = kedger(sandbox, "update cluster --yes")
        .env("KEDGER_AUTHOR", "ana")
        .spawn();
    assert!(sandbox.hangs(&mut apply));
    apply
}

fn is_locked(sandbox: &Sandbox) -> bool {
    kedger(sandbox, "unlock cluster")
        .ok()
        .stdout
        .contains("locked by")
}

#[test]
fn a_second_apply_is_refused_but_not_a_dry_run_or_an_edit() {
    in_each_store(|sandbox| {
        let _first = stuck_apply(sandbox);
        for line in ["update cluster --yes", "delete cluster --yes"] {
            let refused = kedger(sandbox, line).fails();
            assert_says(
                &refused,
                &[
                    "is locked by ana for `update cluster`",
                    "kedger unlock cluster",
                ],
            );
        }
        assert_eq!(sandbox.resources("vpc").len(), 0);
        kedger(sandbox, "update cluster").ok();
        kedger(sandbox, "edit ig nodes --set spec.maxSize=5").ok();
        assert!(is_locked(sandbox));
    });
}

#[test]
fn a_killed_holders_lock_is_taken_over_on_the_same_machine() {
    let sandbox = stored(Sandbox::new());
    stuck_apply(&sandbox).kill();
    sandbox.faults(json!({}));
    assert!(is_locked(&sandbox));

    assert_says(
        &kedger(&sandbox, "update cluster --yes").ok(),
        &["took over the lock left by ana"],
    );
    assert!(!is_locked(&sandbox));
}

#[test]
fn a_holder_whose_lock_is_broken_stops() {
    let sandbox = stored(Sandbox::new());
    let apply = stuck_apply(&sandbox);
    kedger(&sandbox, "unlock cluster --yes").ok();

    let stopped = apply.wait();
    assert_eq!(stopped.code, Some(1));
    assert_says(&stopped, &["lost the lock"]);
    assert_eq!(sandbox.resources("vpc").len(), 0);
    assert_says(
        &kedger(&sandbox, "unlock cluster --yes").ok(),
        &["is not locked"],
    );
}

#[test]
fn an_unreadable_lock_blocks_until_it_is_broken() {
    let sandbox = stored(Sandbox::new());
    sandbox.aws(
        "s3",
        "PutObject",
        json!({"Bucket": STATE_BUCKET, "Key": LOCK_KEY, "Body": "{"}),
    );
    assert_says(
        &kedger(&sandbox, "delete cluster --yes").fails(),
        &["the lock is unreadable"],
    );
    kedger(&sandbox, "unlock cluster --yes").ok();
    kedger(&sandbox, "delete cluster --yes").ok();
}

#[test]
fn lost_replies_neither_lock_us_out_nor_leave_the_lock() {
    let sandbox = stored(Sandbox::new());
    let lose = |action, key| json!({"effect": "lose_reply", "action": action, "key": key});
    let rules = [
        lose("PutObject", LOCK_KEY),
        lose("PutObject", "_kedger/clusters/*"),
        lose("DeleteObject", LOCK_KEY),
    ];
    sandbox.faults(json!({"rules": rules}));
    let output = kedger(&sandbox, "update cluster --yes").ok();

    assert_eq!(
        sandbox
            .log()
            .iter()
            .filter(|request| request.fault.is_some())
            .count(),
        3
    );
    assert!(
        !output.stderr.contains("lock") && !is_locked(&sandbox),
        "{output}"
    );
}
