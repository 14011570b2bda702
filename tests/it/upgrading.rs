//! `upgrade cluster` and `reconcile cluster`.

use serde_json::json;

use crate::fake_kube::{Cluster, WORKERS, assert_says};
use crate::rolling::{BIGGER, assert_rolled, terminations};

fn versions(cluster: &Cluster, role: &str) -> Vec<String> {
    let instances = cluster.instances(role).into_iter();
    instances
        .map(|instance| instance.tags["kedger.io/kubernetes-version"].clone())
        .collect()
}

#[test]
fn an_upgrade_goes_one_minor_at_a_time_and_the_control_plane_leads() {
    let cluster = Cluster::create(&[
        "--zones",
        "eu-west-1a",
        "--node-count",
        "1",
        "--kubernetes-version",
        "1.33.13",
    ]);
    let upgrade = |flags: &str| cluster.kedger(&format!("upgrade cluster {flags}"));
    cluster.sandbox.clear_log();
    assert_says(
        &upgrade("--yes --kubernetes-version 1.35").fails(),
        &["cannot skip from 1.33.13"],
    );
    assert_says(
        &upgrade("--yes --kubernetes-version v1.32.13").fails(),
        &["cannot go back from 1.33.13"],
    );
    assert_says(
        &upgrade("--kubernetes-version latest").fails(),
        &["such as 1.35"],
    );
    assert_says(
        &upgrade("").ok(),
        &["1.33.13  1.34.10", "Must specify --yes"],
    );
    assert_eq!(cluster.sandbox.writes(), [""; 0]);

    upgrade("--yes").ok();
    assert_says(
        &upgrade("--yes").ok(),
        &["The spec has 1.34.10, and the cluster still 1.33.13"],
    );
    cluster.sandbox.clear_log();
    assert_says(
        &cluster.kedger("reconcile cluster").ok(),
        &["1.34.10", "--yes"],
    );
    assert_eq!(cluster.sandbox.writes(), [""; 0]);

    cluster.change_workers(&["spec.maxSize=2"]);
    cluster.scale_workers(2);
    assert_eq!(versions(&cluster, "node"), ["1.33.13"; 2]);
    assert_says(
        &upgrade("--kubernetes-version 1.35").fails(),
        &["cannot skip from 1.33.13"],
    );

    let without_a_leader = cluster
        .kedger("rolling-update cluster --yes --validation-timeout 1s")
        .fails();
    assert_says(
        &without_a_leader,
        &[
            "etcd took no backup",
            "--skip-backup",
            "Kubernetes version 1.33.13 -> 1.34.10",
        ],
    );
    assert_eq!(terminations(&cluster), [""; 0]);

    let (member, old) = (
        cluster.instances("control-plane").remove(0),
        cluster.workers(),
    );
    cluster.backing_up("reconcile cluster --yes");
    assert_eq!(terminations(&cluster)[0], member.id);
    assert_eq!(versions(&cluster, "control-plane"), ["1.34.10"]);
    assert_eq!(versions(&cluster, "node"), ["1.34.10"; 2]);
    assert_rolled(&cluster, &old, 2);
    cluster.kedger("update cluster --detailed-exitcode").ok();
}

#[test]
fn an_edited_spec_cannot_skip_or_go_back_either() {
    let cluster = Cluster::create(&["--zones", "eu-west-1a", "--kubernetes-version", "1.34.10"]);
    for (assignment, refusal) in [
        ("kubernetesVersion=1.36.3", "Kubernetes cannot skip"),
        ("kubernetesVersion=1.33.13", "Kubernetes cannot go back"),
        ("etcdClusters[0].version=3.5.21", "etcd cannot go back"),
    ] {
        cluster
            .kedger(&format!("edit cluster --set spec.{assignment}"))
            .ok();
        cluster.sandbox.clear_log();
        assert_says(
            &cluster.kedger("reconcile cluster --yes").fails(),
            &[refusal],
        );
        let writes = cluster.sandbox.writes();
        assert!(
            writes.iter().all(|write| write.starts_with("s3:")),
            "{writes:?}"
        );
        cluster
            .kedger("edit cluster --set spec.kubernetesVersion=1.34.10")
            .ok();
    }
}

#[test]
fn etcd_leaves_a_minor_only_from_a_patch_that_is_ready() {
    let old = "spec.etcdClusters[0].version=3.6.10";
    let cluster = Cluster::create(&["--zones", "eu-west-1a", "--set", old]);
    let to = |version: &str| {
        let edit = format!("edit cluster --set spec.etcdClusters[0].version={version}");
        cluster.kedger(&edit).ok();
        cluster.sandbox.kedger(&["update", "cluster"])
    };
    assert_says(&to("3.7.3").fails(), &["from 3.6.10 to 3.7.3", "3.6.11"]);
    to("3.6.11").ok();
}

fn upgraded_from_a_reviewed_plan() -> Cluster {
    let flags = [
        "--zones",
        "eu-west-1a",
        "--node-count",
        "2",
        "--kubernetes-version",
        "1.33.13",
    ];
    let cluster = Cluster::create(&flags);
    let manifest = cluster.kedger("get all -o yaml").ok().stdout;
    cluster
        .sandbox
        .write("cluster.yaml", manifest.replace("1.33.13", "1.34.10"));
    assert_says(
        &cluster
            .kedger("update cluster -f cluster.yaml --prune --save-plan plan.json")
            .ok(),
        &["nodes-eu-west-1a: 2 of 2 instances must be rolled"],
    );
    cluster
        .kedger("update cluster --plan plan.json -f cluster.yaml --yes")
        .ok();
    cluster
}

#[track_caller]
fn assert_nothing_says_it_is_done(cluster: &Cluster) {
    let plan = cluster.kedger("update cluster --detailed-exitcode").run();
    assert!(
        plan.code == Some(2) && !plan.stdout.contains("No changes"),
        "{plan}"
    );
    let roll = cluster.kedger("rolling-update cluster --role node").ok();
    assert!(!roll.stdout.contains("No rolling-update"), "{roll}");
    let rows = cluster.kedger("get instances -o json").ok().json();
    let workers = rows
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["roles"][0] == "node");
    assert_eq!(
        Vec::from_iter(workers.map(|row| &row["status"])),
        ["NeedsUpdate"; 2]
    );
}

#[test]
fn a_saved_plan_and_one_roll_finish_an_upgrade_and_apply_nothing_else() {
    let cluster = upgraded_from_a_reviewed_plan();
    assert_nothing_says_it_is_done(&cluster);
    let old = cluster.workers();
    cluster
        .kedger("rolling-update cluster --yes --role node")
        .ok();
    assert_eq!(cluster.workers(), old);

    cluster
        .kedger("edit cluster --set spec.sshAccess=[10.0.0.0/8]")
        .ok();
    let roll = cluster
        .backing_up("rolling-update cluster --yes -o json")
        .json();
    assert_says(&roll["update"]["changes"], &["launch-template", "1.34.10"]);
    assert_eq!(versions(&cluster, "control-plane"), ["1.34.10"]);
    assert_eq!(versions(&cluster, "node"), ["1.34.10"; 2]);
    assert_rolled(&cluster, &old, 2);
    assert_says(
        &cluster.kedger("update cluster").ok(),
        &["0 to create, 2 to update", "10.0.0.0/8"],
    );
    assert_says(
        &cluster
            .kedger("upgrade cluster --kubernetes-version 1.34")
            .ok(),
        &["No upgrade required"],
    );
}

#[test]
fn a_roll_that_is_killed_between_the_control_plane_and_the_workers_goes_on() {
    let cluster = upgraded_from_a_reviewed_plan();
    let rule = json!({"effect": "hang", "action": "CreateLaunchTemplateVersion"});
    cluster.sandbox.faults(json!({"rules": [rule]}));
    let mut roll = cluster
        .kedger("rolling-update cluster --yes --skip-backup")
        .spawn();
    assert!(cluster.sandbox.hangs(&mut roll), "{}", roll.kill());
    roll.kill();
    cluster.sandbox.faults(json!({}));
    assert_eq!(versions(&cluster, "control-plane"), ["1.34.10"]);
    assert_nothing_says_it_is_done(&cluster);

    let rule = json!({"effect": "error", "action": "DetachInstances", "code": "AccessDenied"});
    cluster.sandbox.faults(json!({"rules": [rule]}));
    cluster.kedger("rolling-update cluster --yes").fails();
    cluster.sandbox.faults(json!({}));
    assert_nothing_says_it_is_done(&cluster);

    cluster.kedger("rolling-update cluster --yes").ok();
    assert_eq!(versions(&cluster, "node"), ["1.34.10"; 2]);
    cluster.kedger("update cluster --detailed-exitcode").ok();
}

#[test]
fn a_roll_fails_where_finishing_the_upgrade_would_apply_an_unseen_edit() {
    let cluster = upgraded_from_a_reviewed_plan();
    let old = cluster.workers();
    cluster
        .kedger(&format!("edit ig {WORKERS} --set {BIGGER}"))
        .ok();
    assert_says(
        &cluster
            .kedger("rolling-update cluster --yes --skip-backup")
            .fails(),
        &[
            "the upgrade to 1.34.10 is unfinished",
            "never applied",
            "kedger reconcile",
        ],
    );
    assert_eq!(cluster.workers(), old);
}

#[test]
fn a_rollback_takes_an_upgrade_back_only_until_an_instance_runs_it() {
    let cluster = upgraded_from_a_reviewed_plan();
    let rollback = "rollback cluster --to-revision 1";
    cluster.kedger(&format!("{rollback} --dry-run")).ok();
    cluster
        .kedger("rolling-update cluster --yes --skip-backup --role control-plane")
        .ok();
    assert_says(
        &cluster.kedger(rollback).fails(),
        &[
            "revision 1 could not be applied",
            "cannot go back from 1.34.10",
            "kedger replace",
        ],
    );
    assert_says(&cluster.kedger("get cluster -o yaml").ok(), &["1.34.10"]);
}
