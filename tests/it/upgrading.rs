//! `upgrade cluster` and `reconcile cluster`.

use crate::fake_kube::{Cluster, assert_says};
use crate::rolling::{assert_rolled, terminations};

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
    assert_says(&upgrade("--yes").ok(), &["No upgrade required"]);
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
            "workers get 1.34.10 from an update",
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
