//! Labels and taints reach live nodes by a patch, where that is safe.

use serde_json::{Value, json};

use crate::fake_kube::{Cluster, WORKERS, assert_says};
use crate::rolling::reasons;
use crate::rolling_interrupted::kill_after;

const UPDATE: &str = "update cluster --yes";

fn edit(cluster: &Cluster, flags: &str) {
    cluster.kedger(&format!("edit ig {WORKERS} {flags}")).ok();
}

/// The value of the label on each worker.
fn labels(cluster: &Cluster, key: &str) -> Value {
    let workers = cluster.workers().into_iter();
    workers
        .map(|it| cluster.api().node(&it.node_name)["metadata"]["labels"][key].clone())
        .collect()
}

#[track_caller]
fn assert_settled(cluster: &Cluster) {
    cluster.kedger("update cluster --detailed-exitcode").ok();
    assert_eq!(reasons(cluster), []);
}

#[test]
fn they_are_added_changed_and_taken_back_beside_those_of_others() {
    let cluster = Cluster::with_workers(2);
    let node = cluster.workers().remove(0).node_name;
    let theirs = json!({"key": "theirs", "effect": "NoSchedule"});
    cluster.api().node(&node)["metadata"]["labels"]["owner"] = "them".into();
    cluster.api().node(&node)["spec"]["taints"] = json!([theirs]);

    edit(
        &cluster,
        "--set spec.nodeLabels.team=shop --set spec.taints=spot=yes:NoSchedule",
    );
    assert_says(
        &cluster.kedger("update cluster --save-plan plan.json").ok(),
        &[
            "2 of 2 instances will be patched, without a roll\n+     label team=shop\n+     taint spot=yes:NoSchedule\n",
            "No instance needs to be rolled.",
        ],
    );
    assert_eq!(cluster.api().writes, [""; 0]);
    cluster.kedger(&format!("{UPDATE} --plan plan.json")).ok();
    assert_eq!(labels(&cluster, "team"), json!(["shop", "shop"]));
    let ours = json!({"key": "spot", "value": "yes", "effect": "NoSchedule"});
    assert_eq!(
        cluster.api().node(&node)["spec"]["taints"],
        json!([theirs, ours])
    );
    assert_settled(&cluster);

    edit(&cluster, "--set spec.nodeLabels.team=web");
    let plan = cluster.kedger(&format!("{UPDATE} -o json")).ok().json();
    assert_eq!(
        plan["nodes"][0]["patchedWith"],
        json!(["- label team=shop", "+ label team=web"])
    );

    edit(&cluster, "--unset spec.nodeLabels.team --unset spec.taints");
    cluster.kedger(UPDATE).ok();
    assert_eq!(labels(&cluster, "team"), json!([null, null]));
    assert_eq!(labels(&cluster, "owner"), json!(["them", null]));
    assert_eq!(cluster.api().node(&node)["spec"]["taints"], json!([theirs]));
    assert_settled(&cluster);
}

#[test]
fn what_is_not_safe_to_patch_is_rolled() {
    let cluster = Cluster::with_workers(1);
    let manifest = cluster.kedger("get all -o yaml").ok().stdout;
    cluster.sandbox.write("first.yaml", manifest);
    let script = "spec.additionalUserData=[{name: a.sh, type: text/x-shellscript, content: date}]";
    for (also, flags, why) in [
        (
            "spec.taints=a:NoExecute",
            "",
            "would evict pods from every node",
        ),
        ("spec.machineType=m6i.xlarge", "", "machineType"),
        ("spec.kubelet.maxPods=50", "", "kubelet"),
        (script, "", "additionalUserData"),
        (
            "spec.maxSize=2",
            "--cloudonly",
            "--cloudonly does without the API",
        ),
    ] {
        let line = format!("edit ig {WORKERS} --set spec.nodeLabels.gpu=yes --set");
        cluster.kedger(&line).args([also]).ok();
        let plan = cluster
            .kedger(&format!("update cluster {flags}"))
            .ok()
            .stdout;
        assert_says(&plan, &["1 of 1 instance must be rolled", why]);
        assert!(!plan.contains("will be patched"), "{plan}");
        cluster.kedger("replace -f first.yaml").ok();
    }
}

#[test]
fn a_patch_outlasts_kills_and_an_absent_api_and_its_loss_is_noticed() {
    let cluster = Cluster::with_workers(2);
    let workers = cluster.workers();
    edit(&cluster, "--set spec.nodeLabels.team=shop");
    cluster.api().is_down = true;
    assert_says(
        &cluster.kedger(UPDATE).fails(),
        &["cannot patch", "rolling-update"],
    );
    cluster.api().is_down = false;
    let pending = cluster.kedger("update cluster --detailed-exitcode").fails();
    assert_says(&pending, &["exit code: 2", "2 nodes to patch"]);
    assert_eq!(reasons(&cluster).len(), 2);

    kill_after(&cluster, UPDATE, "shop");
    edit(&cluster, "--unset spec.nodeLabels.team");
    cluster.kedger(UPDATE).ok();
    assert_eq!(labels(&cluster, "team"), json!([null, null]));
    edit(&cluster, "--set spec.nodeLabels.team=shop");
    kill_after(&cluster, UPDATE, "ec2:CreateTags");
    cluster.kedger(UPDATE).ok();
    assert_eq!(labels(&cluster, "team"), json!(["shop", "shop"]));
    assert_settled(&cluster);

    cluster.api().join(&workers[0]);
    assert_says(
        &cluster.kedger("validate cluster").ok(),
        &["has lost the labels and taints"],
    );
    edit(&cluster, "--set spec.nodeLabels.team=web");
    assert_says(
        &cluster.kedger(UPDATE).ok(),
        &["is not patched and must be rolled"],
    );
    assert_eq!(labels(&cluster, "team"), json!([null, "web"]));
    cluster.kedger("update cluster --detailed-exitcode").ok();
    assert_eq!(
        Vec::from_iter(reasons(&cluster).into_iter().map(|(id, _)| id)),
        [&*workers[0].id]
    );
}
