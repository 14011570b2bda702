//! A state that is damaged, and replaced by a copy from its history.

use std::fs;
use std::path::PathBuf;

use super::*;

const STATE: &str = "state/_kedger/clusters/demo.example.com.json";

/// Revision 1 was never applied, and revision 2 was, with a queue.
fn applied_after_an_edit() -> Sandbox {
    let sandbox = Sandbox::with_local_state();
    sandbox.load(&example("minimal"));
    sandbox.change("cluster", &["spec.nodeTerminationHandler.enabled=true"]);
    sandbox.apply();
    sandbox
}

fn in_history(sandbox: &Sandbox, revision: u32) -> PathBuf {
    let folder = sandbox.home().join("state/_kedger/history").join(CLUSTER);
    let of_id = fs::read_dir(folder).unwrap().next().unwrap().unwrap();
    of_id.path().join(format!("{revision}.json"))
}

fn put_back(sandbox: &Sandbox, revision: u32) {
    sandbox.write(STATE, "{");
    sandbox.refuses(DELETE, &["is damaged", "_kedger/history/"]);
    sandbox.write(STATE, fs::read(in_history(sandbox, revision)).unwrap());
}

#[track_caller]
fn assert_deletes_everything(sandbox: &Sandbox, refusal: &str) {
    let other = Sandbox::with_local_state();
    let elsewhere = sandbox
        .line(DELETE)
        .env("AWS_ACCESS_KEY_ID", format!("SANDBOX{}", other.account));
    assert_says(&elsewhere.fails().stderr, &[refusal]);

    sandbox.line(DELETE).ok();
    assert_eq!(sandbox.snapshot(), json!({}));
    let history = sandbox.home().join("state/_kedger/history").join(CLUSTER);
    let mut folders = fs::read_dir(history).into_iter().flatten();
    assert!(folders.all(|it| fs::read_dir(it.unwrap().path()).unwrap().count() == 0));
}

#[test]
fn a_revision_from_before_the_apply_still_knows_the_account_and_all_that_was_made() {
    let sandbox = applied_after_an_edit();
    put_back(&sandbox, 1);
    assert_deletes_everything(&sandbox, &format!("is in account {}", sandbox.account));
}

#[test]
fn an_applied_revision_learns_what_later_ones_made_and_becomes_the_newest() {
    let sandbox = Sandbox::with_local_state();
    sandbox.load(&example("minimal"));
    sandbox.apply();
    sandbox.change("cluster", &["spec.nodeTerminationHandler.enabled=true"]);
    sandbox.apply();
    put_back(&sandbox, 1);
    assert!(changes(&sandbox.plan()).contains(&"delete queue demo-example-com-nth".to_owned()));

    sandbox.change("ig nodes", &["spec.maxSize=5"]);
    let history = sandbox.line("get history -o json").ok().json();
    let summaries = history
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(&it["summary"]));
    assert_eq!(
        Vec::from_iter(summaries)[1..],
        [
            "changed Cluster/demo.example.com",
            "put back revision 1",
            "changed InstanceGroup/nodes"
        ]
    );
    assert_deletes_everything(&sandbox, "is in account");
}

/// As in a store that the first release wrote.
#[test]
fn where_history_never_heard_of_the_apply_aws_is_asked() {
    let sandbox = applied_after_an_edit();
    fs::remove_file(in_history(&sandbox, 2)).unwrap();
    put_back(&sandbox, 1);
    assert_deletes_everything(&sandbox, "does not say where the cluster was applied");
}

#[test]
fn the_last_possible_revision_is_read_and_deleted_but_not_followed() {
    let sandbox = Sandbox::with_local_state();
    sandbox.load(&example("minimal"));
    let state = fs::read_to_string(sandbox.home().join(STATE)).unwrap();
    let last = format!("\"revision\": {}", u64::MAX);
    sandbox.write(STATE, state.replace("\"revision\": 1", &last));
    for limit in [0, 3] {
        sandbox.line(&format!("get history --limit {limit}")).ok();
    }
    sandbox.refuses(
        "edit ig nodes --set spec.maxSize=5",
        &["no revision can follow"],
    );
    sandbox.line(DELETE).ok();
    sandbox.line("get all").fails();
}

/// As in a store that the first release wrote.
#[test]
fn a_queue_that_only_the_lost_revision_had_is_deleted() {
    let sandbox = Sandbox::with_local_state();
    sandbox.load(&example("minimal"));
    sandbox.apply();
    sandbox.change("cluster", &["spec.nodeTerminationHandler.enabled=true"]);
    sandbox.apply();
    fs::remove_file(in_history(&sandbox, 2)).unwrap();
    put_back(&sandbox, 1);
    assert_deletes_everything(&sandbox, "is in account");
}

#[test]
fn a_copy_knows_that_a_volume_is_lost() {
    let sandbox = applied_after_an_edit();
    let volume = sandbox.id_of("volume", "a.etcd-main");
    sandbox.aws("ec2", "DeleteVolume", json!({"VolumeId": volume}));
    put_back(&sandbox, 2);
    sandbox.refuses(APPLY, &["etcd's data is missing", &volume]);
}
