//! Rolls that are killed, undone, robbed of their lock, or overtaken by events.

use serde_json::{Value, json};

use crate::fake_kube::api::pod;
use crate::fake_kube::{Cluster, WORKERS, assert_says};
use crate::rolling::{BIGGER, assert_rolled, ids};
use crate::sandbox::{CLUSTER, Running};

const ROLL: &str = "rolling-update cluster --yes";
const ABORT: &str = "rolling-update cluster --abort --yes";

/// Starts the command, and lets it hang just after this write to AWS (`service:Action`) or to the API.
#[track_caller]
fn stuck_after(cluster: &Cluster, command: &str, write: &'static str) -> Running {
    let is_aws = write.contains(':');
    match is_aws {
        true => cluster
            .sandbox
            .faults(json!({"rules": [{"effect": "hang_after", "action": write}]})),
        false => cluster.api().hang_after = Some(write),
    }
    let mut running = cluster.kedger(command).spawn();
    let reached = match is_aws {
        true => cluster.sandbox.hangs(&mut running),
        false => running.wait_until(|| cluster.api().hang_after.is_none()),
    };
    assert!(reached, "it never got to {write}\n{}", running.kill());
    running
}

#[track_caller]
pub fn kill_after(cluster: &Cluster, command: &str, write: &'static str) {
    stuck_after(cluster, command, write).kill();
    cluster.sandbox.faults(json!({}));
    cluster.kedger("unlock cluster --yes").ok();
}

#[test]
fn a_rerun_after_a_kill_at_each_step_finishes_the_job() {
    let cluster = Cluster::with_workers(3);
    let old = cluster.workers();
    cluster.change_workers(&[BIGGER]);
    for write in [
        "ec2:CreateTags",
        "autoscaling:DetachInstances",
        "PreferNoSchedule",
        "unschedulable",
        "/eviction",
        "ec2:TerminateInstances",
        "DELETE",
    ] {
        kill_after(&cluster, ROLL, write);
        assert!(cluster.workers().len() <= 4, "too many after {write}");
    }
    cluster.kedger(ROLL).ok();
    assert_rolled(&cluster, &old, 3);
    assert_eq!(cluster.api().fewest_workers, Some(3));
    assert_eq!(cluster.api().nodes.len(), 4);
    assert_eq!(cluster.sizes(), [3; 4]);
}

#[test]
fn a_forced_roll_is_finished_without_the_flag_and_one_kill_leaves_no_node_behind() {
    let cluster = Cluster::with_workers(2);
    let old = cluster.workers();
    kill_after(
        &cluster,
        &format!("{ROLL} --force --role node"),
        "ec2:TerminateInstances",
    );
    kill_after(&cluster, ROLL, "ec2:TerminateInstances");
    assert_says(&cluster.kedger(ROLL).ok(), &["No rolling-update required."]);
    assert_rolled(&cluster, &old, 2);
    assert_eq!(cluster.api().nodes.len(), 3);
}

#[test]
fn abort_undoes_our_marks_and_surge_and_nobody_elses_even_if_it_is_killed() {
    let cluster = Cluster::with_workers(3);
    let old = cluster.workers();
    cluster.change_workers(&[
        BIGGER,
        "spec.rollingUpdate={maxSurge: 2, maxUnavailable: 1}",
    ]);
    let theirs = json!({"key": "dedicated", "value": "shop", "effect": "NoSchedule"});
    for (index, worker) in old.iter().enumerate() {
        let mut api = cluster.api();
        api.pin_pod(&worker.node_name);
        let node = api.node(&worker.node_name);
        node["spec"]["taints"] = json!([theirs]);
        if index > 0 {
            node["spec"]["unschedulable"] = true.into();
            node["metadata"]["labels"]["node.kubernetes.io/exclude-from-external-load-balancers"] =
                "".into();
        }
    }
    let marks = || {
        let nodes = cluster.api().nodes.clone().into_values();
        let marks = |node: Value| {
            json!([
                node["spec"],
                node["metadata"]["labels"],
                node["metadata"]["annotations"]
            ])
        };
        Vec::from_iter(nodes.map(marks))
    };
    let before = marks();
    cluster
        .kedger(&format!("{ROLL} --drain-timeout 3s"))
        .fails();
    assert_eq!(cluster.workers().len(), 5);
    assert_says(
        &cluster.kedger("rolling-update cluster --abort").ok(),
        &["uncordon", "return to its group", "--yes"],
    );

    kill_after(&cluster, ABORT, "autoscaling:UpdateAutoScalingGroup");
    kill_after(&cluster, ABORT, "autoscaling:AttachInstances");
    assert_says(
        &cluster.kedger(ROLL).fails(),
        &["undoing the surge", "--abort"],
    );
    kill_after(
        &cluster,
        ABORT,
        "autoscaling:TerminateInstanceInAutoScalingGroup",
    );
    cluster.kedger(ABORT).ok();
    assert_eq!(cluster.workers(), old);
    assert_eq!(cluster.sizes(), [3; 4]);
    assert_eq!(marks(), before);
    assert_eq!(cluster.api().undrained, [""; 0]);
    assert_says(
        &cluster.kedger(ABORT).ok(),
        &["There is no unfinished rolling update."],
    );
}

#[test]
fn an_instance_that_vanishes_and_a_group_that_grows_are_normal() {
    let cluster = Cluster::with_workers(2);
    let old = cluster.workers();
    cluster.change_workers(&[BIGGER, "spec.maxSize=5", "spec.rollingUpdate.maxSurge=6"]);
    // The reply to the tag is held back until the instance has gone, so the detach finds it missing.
    let running = stuck_after(&cluster, ROLL, "ec2:CreateTags");
    let tagged = cluster
        .workers()
        .into_iter()
        .find(|worker| worker.tags.contains_key("kops.k8s.io/detached-from-asg"));
    let tagged = tagged.unwrap();
    cluster
        .api()
        .pods
        .retain(|pod| pod["spec"]["nodeName"] != tagged.node_name);
    cluster.sandbox.aws(
        "ec2",
        "TerminateInstances",
        json!({"InstanceIds": [tagged.id]}),
    );
    cluster.scale_workers(4);
    cluster.sandbox.faults(json!({}));
    assert_says(
        &running.wait(),
        &["exit code: 0", &format!("{} to settle", tagged.id)],
    );
    assert_rolled(&cluster, &old, 4);
    assert_eq!(cluster.sizes(), [2, 4, 5, 4]);
}

#[test]
fn a_second_roll_is_refused_and_one_that_loses_its_lock_stops() {
    let cluster = Cluster::with_workers(1);
    let old = cluster.workers();
    cluster.change_workers(&[BIGGER]);
    cluster.api().joins_fail = true;
    let mut running = cluster.kedger(ROLL).spawn();
    assert!(running.wait_until(|| {
        cluster
            .sandbox
            .writes()
            .contains(&"autoscaling:DetachInstances".to_owned())
    }));
    assert_says(&cluster.kedger(ROLL).fails(), &["rolling-update cluster"]);
    cluster.kedger("rolling-update cluster").ok();
    cluster.kedger("unlock cluster --yes").ok();
    assert_says(&running.wait(), &["exit code: 1", "lock"]);
    assert!(ids(&cluster.workers()).contains(&&*old[0].id));
}

#[test]
fn a_group_is_not_drained_while_its_successor_is_coming_up() {
    let cluster = Cluster::with_workers(1);
    let old = cluster.workers();
    cluster
        .kedger("create ig successor --subnet eu-west-1a --edit=false")
        .ok();
    cluster.kedger("update cluster --yes").ok();
    cluster.api().follow(&cluster.sandbox);
    let mut new = cluster.workers();
    new.retain(|worker| !old.contains(worker));
    cluster.api().set_ready(&new[0].node_name, false);
    let looks_before = cluster.api().node_listings;

    let mut running = cluster
        .kedger(&format!("delete ig {WORKERS} --yes"))
        .spawn();
    assert!(running.wait_until(|| cluster.api().node_listings >= looks_before + 3));
    assert_eq!(cluster.api().writes, [""; 0]);
    cluster.api().set_ready(&new[0].node_name, true);
    assert_says(
        &running.wait(),
        &["exit code: 0", "before the drain: successor has"],
    );
    assert_eq!(cluster.workers(), new);
}

#[test]
fn a_roll_does_not_finish_the_drains_of_a_group_that_was_being_deleted() {
    let cluster = Cluster::with_workers(3);
    let old = cluster.workers();
    kill_after(&cluster, &format!("delete ig {WORKERS} --yes"), "/eviction");
    assert_says(
        &cluster.kedger(ROLL).fails(),
        &[
            "removing instances of nodes-eu-west-1a was interrupted",
            "--abort",
        ],
    );
    cluster.kedger(ABORT).ok();
    assert_says(&cluster.kedger(ROLL).ok(), &["No rolling-update required."]);
    assert_eq!(cluster.workers(), old);
}

#[test]
fn an_instance_that_was_detached_by_hand_is_left_alone() {
    let cluster = Cluster::with_workers(2);
    let kept = cluster.workers().remove(0).id;
    let detach = json!({"AutoScalingGroupName": format!("{WORKERS}.{CLUSTER}"), "InstanceIds": [kept], "ShouldDecrementDesiredCapacity": false});
    cluster
        .sandbox
        .aws("autoscaling", "DetachInstances", detach);
    cluster.change_workers(&[BIGGER]);
    assert_says(&cluster.kedger(ROLL).ok(), &["Replaced 2 instances"]);
    assert!(ids(&cluster.workers()).contains(&&*kept));
}

#[test]
fn an_instance_that_aws_will_not_take_back_blocks_no_later_roll() {
    let cluster = Cluster::with_workers(1);
    let old = cluster.workers();
    cluster.change(
        "cluster",
        &["spec.subnets[1]={name: b, zone: eu-west-1b, type: Public}"],
    );
    cluster.change_workers(&[BIGGER]);
    kill_after(&cluster, ROLL, "autoscaling:DetachInstances");
    cluster.change_workers(&["spec.subnets=[b]"]);
    assert_says(
        &cluster.kedger(ABORT).fails(),
        &["stay detached", &old[0].id],
    );
    assert_eq!(cluster.sizes(), [1; 4]);
    cluster.kedger(ROLL).ok();
    assert_rolled(&cluster, &old, 1);
}

#[test]
fn abort_keeps_what_an_autoscaler_added_after_it_was_killed() {
    let cluster = Cluster::with_workers(1);
    cluster.change_workers(&[BIGGER, "spec.maxSize=9"]);
    kill_after(&cluster, ROLL, "autoscaling:DetachInstances");
    kill_after(&cluster, ABORT, "autoscaling:AttachInstances");
    cluster.scale_workers(6);
    cluster.kedger(ABORT).ok();
    assert_eq!(cluster.sizes(), [1, 5, 9, 5]);
}

#[test]
fn a_lost_reply_does_not_shrink_a_group_twice() {
    let cluster = Cluster::with_workers(3);
    let action = "TerminateInstanceInAutoScalingGroup";
    cluster
        .sandbox
        .faults(json!({"rules": [{"effect": "lose_reply", "action": action}]}));
    cluster.change_workers(&["spec.minSize=1", "spec.maxSize=2"]);
    assert_eq!(cluster.sizes(), [1, 2, 2, 2]);
    assert_eq!(
        cluster
            .sandbox
            .log()
            .iter()
            .filter(|call| call.action == action)
            .count(),
        1
    );
}

#[test]
fn a_pod_that_tolerates_the_cordon_does_not_hold_up_the_drain() {
    let cluster = Cluster::with_workers(1);
    let old = cluster.workers();
    let mut operator = pod("kube-system", "operator", &old[0].node_name);
    operator["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    cluster.api().pods.push(operator);
    cluster.change_workers(&[BIGGER]);
    cluster.kedger(&format!("{ROLL} --drain-timeout 60s")).ok();
    assert_rolled(&cluster, &old, 1);
}
