//! A kill after any write. A seeded sample runs by default, and every write with `KEDGER_SWEEP=all`.

use std::sync::Mutex;

use super::faults::{CLEAN, edit, ready};
use super::*;

const SAMPLE: usize = 4;
/// A rerun mostly waits for AWS to settle, so more can run than there are cores.
const AT_ONCE: usize = 4;

/// Runs `command` after `setup`, kills it after its Nth write, and then calls `recover`.
#[expect(
    clippy::print_stderr,
    reason = "a failure shows the write that led to it"
)]
fn sweep(seed: u64, setup: &[&str], command: &str, recover: impl Fn(&Sandbox) + Sync) {
    let prepared = || {
        let sandbox = ready();
        setup
            .iter()
            .for_each(|command| drop(sandbox.line(command).ok()));
        sandbox.clear_log();
        sandbox
    };
    let probe = prepared();
    probe.line(command).ok();
    let all = 1..=probe.writes().len();
    let chosen: Vec<usize> = match std::env::var("KEDGER_SWEEP").as_deref() {
        Ok("all") => all.collect(),
        _ => fastrand::Rng::with_seed(seed).choose_multiple(all, SAMPLE),
    };
    let queue = Mutex::new(chosen);
    let next = || queue.lock().unwrap().pop();
    let kill_after = |write: usize| {
        let sandbox = prepared();
        sandbox.faults(json!({"rules": [{"effect": "hang_after", "write": write}]}));
        let mut running = sandbox.line(command).spawn();
        assert!(
            sandbox.hangs(&mut running),
            "the command made fewer than {write} writes"
        );
        running.kill();
        sandbox.faults(json!({}));
        eprintln!(
            "killed after write {write}, {}",
            sandbox.writes()[write - 1]
        );
        recover(&sandbox);
    };
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| std::iter::from_fn(next).for_each(kill_after));
        }
    });
}

fn finishes(sandbox: &Sandbox, command: &str, clean: &Value) {
    sandbox.line(command).ok();
    sandbox.assert_settled();
    assert_same(clean, &sandbox.anonymous_snapshot());
    sandbox.delete_all();
}

#[test]
fn a_killed_create_is_finished_by_a_rerun() {
    sweep(1, &[], APPLY, |sandbox| finishes(sandbox, APPLY, &CLEAN[0]));
}

#[test]
fn a_killed_create_can_be_deleted() {
    sweep(2, &[], APPLY, Sandbox::delete_all);
}

#[test]
fn a_killed_update_is_finished_by_a_rerun() {
    sweep(3, &[APPLY], &edit(), |sandbox| {
        finishes(sandbox, &edit(), &CLEAN[1])
    });
}

#[test]
fn a_killed_delete_is_finished_by_a_rerun() {
    sweep(4, &[APPLY], DELETE, |sandbox| {
        let rerun = sandbox.line(DELETE).run();
        // After the very last writes, only the dead process's lock can be left.
        if rerun.code != Some(0) {
            assert_says(&rerun.stderr, &["not found"]);
            sandbox.line("unlock cluster --yes").ok();
        }
        assert_same(
            &Sandbox::new().anonymous_snapshot(),
            &sandbox.anonymous_snapshot(),
        );
    });
}

#[test]
fn a_rerun_waits_for_what_a_killed_run_made_to_be_listed() {
    let sandbox = ready();
    sandbox.faults(
        json!({"invisible_ms": 5000, "rules": [{"effect": "hang_after", "action": "CreateVpc"}]}),
    );
    let mut running = sandbox.line(APPLY).spawn();
    assert!(sandbox.hangs(&mut running));
    running.kill();
    sandbox.faults(json!({}));
    finishes(&sandbox, APPLY, &CLEAN[0]);
}
