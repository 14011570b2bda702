//! Specs on their way into, through and out of the state store.

mod applied;
mod as_saved;
mod check;
mod create;
mod directories;
mod edit;
mod files;
mod formats;
mod history;
mod lock;
mod schema;
mod store;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::sandbox::{Kedger, Output, Sandbox};

const CLUSTER_DOCUMENT: &str = include_str!("state/cluster.yaml");
const GROUP_DOCUMENTS: &str = include_str!("state/groups.yaml");

/// A whole cluster in one file, with comments.
fn manifest() -> String {
    format!("{CLUSTER_DOCUMENT}---\n{GROUP_DOCUMENTS}")
}

/// The manifest with one piece of text changed.
#[track_caller]
fn manifest_with(old: &str, new: &str) -> String {
    assert!(manifest().contains(old), "the manifest has no {old:?}");
    manifest().replacen(old, new, 1)
}

/// Runs a command line whose words are as a shell would split them.
fn kedger(sandbox: &Sandbox, line: &str) -> Kedger {
    sandbox.kedger(&[]).args(shlex::split(line).unwrap())
}

/// Stores [`manifest`].
fn stored(sandbox: Sandbox) -> Sandbox {
    kedger(&sandbox, "create -f -").stdin(manifest()).ok();
    sandbox.clear_log();
    sandbox
}

fn in_each_store(test: impl Fn(&Sandbox)) {
    test(&stored(Sandbox::with_local_state()));
    test(&stored(Sandbox::new()));
}

fn stored_text(sandbox: &Sandbox) -> String {
    kedger(sandbox, "get all -o yaml").ok().stdout
}

fn group_spec(sandbox: &Sandbox, name: &str) -> Value {
    kedger(sandbox, &format!("get ig {name} -o json"))
        .ok()
        .json()["spec"]
        .take()
}

fn revisions(sandbox: &Sandbox) -> usize {
    let history = kedger(sandbox, "get history -o json").ok().json();
    history.as_array().unwrap().len()
}

/// Runs a command whose editor is a shell script, in which `kedger` is the binary under test.
fn with_editor(sandbox: &Sandbox, line: &str, script: &str) -> Kedger {
    let binary = env!("CARGO_BIN_EXE_kedger");
    sandbox.write(
        "an editor.sh",
        format!("set -e\nkedger() {{ '{binary}' \"$@\"; }}\n{script}\n"),
    );
    let drafts = sandbox.home().join("drafts");
    fs::create_dir_all(&drafts).unwrap();
    kedger(sandbox, line)
        .env("EDITOR", "sh 'an editor.sh'")
        .env("TMPDIR", drafts)
}

/// What the edit commands have left behind.
fn drafts(sandbox: &Sandbox) -> Vec<String> {
    let entries = fs::read_dir(sandbox.home().join("drafts")).unwrap();
    let read = |path: std::path::PathBuf| {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0);
        String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
    };
    entries.map(|entry| read(entry.unwrap().path())).collect()
}

fn vpc(sandbox: &Sandbox, range: &str) -> String {
    let made = sandbox.aws("ec2", "CreateVpc", json!({"CidrBlock": range}));
    made["Vpc"]["VpcId"].as_str().unwrap().to_owned()
}

fn subnet(sandbox: &Sandbox, vpc: &str, zone: char, range: &str) -> String {
    let params =
        json!({"VpcId": vpc, "CidrBlock": range, "AvailabilityZone": format!("eu-west-1{zone}")});
    sandbox.aws("ec2", "CreateSubnet", params)["Subnet"]["SubnetId"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[track_caller]
fn assert_says(output: &Output, phrases: &[&str]) {
    for phrase in phrases {
        assert!(
            output.stderr.contains(phrase),
            "expected {phrase:?} in\n{output}"
        );
    }
}
